//go:build e2e

package e2e

import (
	"net/http"
	"net/url"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/tests/clouds/modal"
	"github.com/nebula/nebula/tests/cluster"
)

func TestAModalDeploymentGetsWhatItAsksFor(t *testing.T) {
	t.Parallel()
	u := onModal(t)
	pool := cluster.Pool(u.namespace, "modal")
	pool.Spec.Egress = &v1alpha1.Egress{Mode: v1alpha1.EgressAllowlist, Targets: []string{"192.0.2.0/24", "example.com"}}
	pod := withGPUs(newPod(u.namespace, "", pool.Name, idle), "h100", "2")
	pod.Spec.RestartPolicy = corev1.RestartPolicyAlways
	pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("4"), corev1.ResourceMemory: resource.MustParse("1Gi"),
	}
	pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 8080}}
	web := &appsv1.Deployment{ObjectMeta: u.meta("web"), Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(3)), Selector: &metav1.LabelSelector{MatchLabels: pod.Labels}, Template: template(pod),
	}}
	u.create(pool, web)
	u.await(web, func(g Gomega) { g.Expect(web.Status.ReadyReplicas).To(BeEquivalentTo(3)) })

	u.Expect(u.sandboxes()).To(And(HaveLen(3), HaveEach(And(
		HaveField("Workspace", modal.DefaultToken.Workspace),
		HaveField("GPU", "H100"), HaveField("GPUs", BeEquivalentTo(2)),
		HaveField("MilliCPU", BeEquivalentTo(2000)), HaveField("MemoryMiB", BeEquivalentTo(1024)),
		HaveField("Timeout", 24*time.Hour), HaveField("OpenPorts", BeEmpty()),
		HaveField("Egress", modal.Egress{Access: "ALLOWLIST", CIDRs: []string{"192.0.2.0/24"}, Domains: []string{"example.com"}}),
	))))

	u.patch(web, `{"spec":{"replicas":1}}`)
	u.Eventually(u.pods).Should(HaveLen(1))
	u.Eventually(standIn.Running).WithArguments(u.namespace).Should(ConsistOf(instanceID(&u.pods()[0])))
}

func TestAModalSandboxShowsWhenItWillEnd(t *testing.T) {
	t.Parallel()
	u := onModal(t)
	sandbox := u.sandbox("dev")
	u.create(sandbox)
	u.awaitSandbox(sandbox, v1alpha1.SandboxReady)

	instance := u.sandboxes()[0]
	end := instance.Started.Add(instance.Timeout)
	u.Expect(sandbox.Status.ExpiryTime).NotTo(BeNil())
	u.Expect(sandbox.Status.ExpiryTime.Time).To(And(BeTemporally("<", end), BeTemporally("~", end, 2*time.Minute)))
}

func TestAPodThatMayRunOverADayIsNotPlacedOnModal(t *testing.T) {
	t.Parallel()
	u := onModal(t)
	pool := cluster.Pool(u.namespace, "modal")
	pool.Spec.Providers = append(pool.Spec.Providers, v1alpha1.PoolProvider{Name: "fake"})
	pod := newPod(u.namespace, "long", pool.Name, idle)
	pod.Spec.ActiveDeadlineSeconds = new(int64(25 * 3600))
	u.create(pool)
	u.Expect(u.start(pod).Spec.NodeName).To(Equal("nebula-fake"))
	u.Expect(u.sandboxes()).To(BeEmpty())
}

func TestAQueuedSandboxIsGoneBeforeTheNextOfferIsTried(t *testing.T) {
	t.Parallel()
	u := onModal(t)
	const patience = 3 * time.Second
	u.inject(modal.Faults{Queued: []string{"eu-north"}})
	pool := cluster.Pool(u.namespace, "modal", "eu-north", "us-east")
	pool.Spec.Failover.CapacityTimeout = &metav1.Duration{Duration: patience}
	u.create(pool)
	pod := u.start(withGPUs(newPod(u.namespace, "gpu", pool.Name, idle), "B200", "1"))

	sandboxes := u.sandboxes()
	u.Expect(sandboxes).To(HaveExactElements(
		And(HaveField("Regions", ConsistOf("eu-north")), HaveField("Status", modal.Terminated), HaveField("Started", BeZero())),
		And(HaveField("Regions", ConsistOf("us-east")), HaveField("ID", instanceID(pod))),
	))
	u.Expect(sandboxes[0].Ended).To(BeTemporally("<", sandboxes[1].Created))
	u.Expect(u.claims()).To(ConsistOf(HaveField("Status.Attempts", HaveExactElements(
		HaveField("Result", v1alpha1.AttemptNoCapacity), HaveField("Result", v1alpha1.AttemptHeld)))))
	u.Eventually(phases.of).WithArguments(pod).Should(HaveExactElements(corev1.PodPending, corev1.PodRunning))
}

func TestASandboxThatModalEndsNeverReadsAsExitZero(t *testing.T) {
	t.Parallel()
	for _, how := range []modal.Status{modal.Preempted, modal.InternalFailure} {
		t.Run(string(how), func(t *testing.T) {
			t.Parallel()
			u := onModal(t)
			pod := u.start(withGPUs(u.pod("victim", idle), "T4", "1"))
			u.Expect(standIn.End(u.ctx, instanceID(pod), how)).To(Succeed())

			u.awaitEnd(pod, corev1.PodFailed)
			u.Expect(pod.Status.Reason).To(Equal(v1alpha1.PodReasonInstanceLost))
			u.Expect(pod.Status.ContainerStatuses).To(ConsistOf(exitedWith(137)))
			u.Expect(cluster.Condition(pod, corev1.DisruptionTarget).Status).To(Equal(corev1.ConditionTrue))
			u.awaitRelease()
			u.Expect(u.sandboxes()).To(HaveLen(1))
		})
	}
}

func TestAModalVolumeIsPrivateToANamespaceUnlessThePoolSharesIt(t *testing.T) {
	t.Parallel()
	ours, theirs := onModal(t), onModal(t)
	pool := cluster.Pool(ours.namespace, "modal")
	pool.Spec.SharedVolumes = []string{"public"}
	ours.create(pool)
	run := func(u *tenant, name, script string) string {
		pod := newPod(u.namespace, name, pool.Name, script)
		for _, volume := range []string{"private", "public"} {
			mount(pod, volume, corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{
				Driver: v1alpha1.ModalVolumeDriver, VolumeAttributes: map[string]string{v1alpha1.ModalVolumeAttribute: volume},
			}})
		}
		u.create(pod)
		u.awaitEnd(pod, corev1.PodSucceeded)
		return u.must("logs", name)
	}
	const list = "find /private /public -type f"
	run(ours, "writer", "touch /private/secret /public/weights")
	ours.Expect(run(ours, "reader", list)).To(Equal("/private/secret\n/public/weights\n"))
	theirs.Expect(run(theirs, "reader", list)).To(Equal("/public/weights\n"))
}

func TestTheConnectSecretOpensAPortToItsHolderOnly(t *testing.T) {
	t.Parallel()
	u := onModal(t)
	pod := u.pod("server", "echo welcome >/tmp/index.html; httpd -p 9000 -h /tmp; "+idle)
	pod.Annotations = map[string]string{v1alpha1.AnnotationConnectPort: "9000"}
	u.shell(u.start(pod), "await up")
	u.await(pod, func(g Gomega) { g.Expect(pod.Annotations).To(HaveKey(v1alpha1.AnnotationEndpoint)) })
	secret := &corev1.Secret{ObjectMeta: u.meta("server-connect")}
	u.await(secret, func(g Gomega) {
		g.Expect(string(secret.Data["url"])).To(Equal(pod.Annotations[v1alpha1.AnnotationEndpoint]))
	})

	// The URL is on the Pod network, which the test may not be.
	endpoint, err := url.Parse(string(secret.Data["url"]))
	u.Expect(err).NotTo(HaveOccurred())
	u.Expect(endpoint.Scheme).To(Equal("https"))
	port, err := strconv.ParseInt(endpoint.Port(), 10, 32)
	u.Expect(err).NotTo(HaveOccurred())
	endpoint.Host = u.forward(&standIn.Pod, int32(port))

	code, body := u.get(endpoint.String(), string(secret.Data["token"]))
	u.Expect(code).To(Equal(http.StatusOK))
	u.Expect(body).To(Equal("welcome\n"))
	code, _ = u.get(endpoint.String(), "")
	u.Expect(code).To(Equal(http.StatusUnauthorized))

	u.Expect(home.Remove(u.ctx, pod)).To(Succeed())
	u.awaitGone(secret)
}
