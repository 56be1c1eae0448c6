package pod_test

import (
	"context"
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/tests/testenv"
	podwebhook "github.com/nebula/nebula/webhooks/pod"
)

func TestAdmission(t *testing.T) {
	c := startCluster(t)
	for name, test := range map[string]func(*testing.T, *cluster){
		"an opted-in Pod is gated and outlasts our outage": testMutation,
		"a GPU type alone counts against quota":            testGPUCount,
		"a gang that may run locally waits for its Secret": testLocalGang,
		"other Pods are left alone":                        testOtherPods,
		"a Pod that could never run is refused":            testRefusals,
		"a Pod that can run is admitted":                   testWarnings,
		"the cache is trusted only to say yes":             testStaleCache,
	} {
		t.Run(name, func(t *testing.T) { test(t, c) })
	}
}

func forever(key string, effect corev1.TaintEffect) corev1.Toleration {
	return corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect}
}

func testLocalGang(t *testing.T, c *cluster) {
	g := NewWithT(t)
	c.pool(t, "local-first", "providers: [{name: local}, {name: plain}]")
	member := func(pool string) *corev1.Pod {
		pod := newPod(t, pool, "initContainers: [{name: init, image: busybox}]", "")
		pod.Labels[v1alpha1.LabelGang], pod.Annotations = "train", map[string]string{v1alpha1.AnnotationGangSize: "2"}
		return pod
	}
	g.Expect(c.admit(t, member("pool"))).Error().To(MatchError(ContainSubstring("feature Gang is not supported by plain")))

	pod, err := c.admit(t, member("local-first"))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(pod.Spec.Containers[0].EnvFrom).To(And(ConsistOf(Satisfy(podspec.IsGangSecret)), Equal(pod.Spec.InitContainers[0].EnvFrom)))
	again := member("local-first")
	pod.Spec.DeepCopyInto(&again.Spec)
	g.Expect(c.admit(t, again)).To(HaveField("Spec", Equal(pod.Spec)))
}

func testMutation(t *testing.T, c *cluster) {
	g := NewWithT(t)
	pod, err := c.admit(t, newPod(t, "pool", "schedulingGates: [{name: queue}]", ""))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(c.warnings).To(BeEmpty())
	g.Expect(pod.Spec.Volumes).To(HaveLen(1), "the automatic token")
	g.Expect(pod.Spec.SchedulingGates).To(Equal([]corev1.PodSchedulingGate{{Name: "queue"}, {Name: v1alpha1.SchedulingGate}}))
	g.Expect(pod.Spec.Containers[0].Resources).To(BeZero())
	g.Expect(pod.Spec.Tolerations).To(ConsistOf(
		forever(v1alpha1.LabelProvider, corev1.TaintEffectNoSchedule),
		forever(corev1.TaintNodeNotReady, corev1.TaintEffectNoExecute),
		forever(corev1.TaintNodeUnreachable, corev1.TaintEffectNoExecute),
		forever(corev1.TaintNodeNetworkUnavailable, corev1.TaintEffectNoSchedule),
	))

	again := newPod(t, "pool", "", "")
	pod.Spec.DeepCopyInto(&again.Spec)
	g.Expect(c.admit(t, again)).To(HaveField("Spec", Equal(pod.Spec)))

	pod, err = c.admit(t, newPod(t, "pool", `tolerations: [{operator: Exists, effect: NoExecute, tolerationSeconds: 5},
		{key: maintenance, operator: Exists, effect: NoExecute, tolerationSeconds: 5}]`, ""))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(pod.Spec.Tolerations[0].TolerationSeconds).To(BeNil(), "it matches first")
	g.Expect(pod.Spec.Tolerations[1].TolerationSeconds).To(HaveValue(BeEquivalentTo(5)))
}

func testGPUCount(t *testing.T, c *cluster) {
	g := NewWithT(t)
	c.namespace(t, "limited", nil)
	const gpus = "requests." + v1alpha1.ResourceGPU
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: "limited", Name: "gpus"}}
	quota.Spec.Hard = corev1.ResourceList{gpus: resource.MustParse("1")}
	g.Expect(c.Create(t.Context(), quota)).To(Succeed())
	quota.Status = corev1.ResourceQuotaStatus{Hard: quota.Spec.Hard, Used: quota.Spec.Hard}
	g.Expect(c.Status().Update(t.Context(), quota)).To(Succeed())
	g.Eventually(func() error {
		pod := withGPU(newPod(t, "pool", "", ""))
		pod.Namespace = "limited"
		_, err := c.admit(t, pod)
		return err
	}, "1m").Should(MatchError(ContainSubstring("exceeded quota: gpus, requested: requests.nvidia.com/gpu=1")))

	pod, err := c.admit(t, withGPU(newPod(t, "pool", "", "resources: {limits: {nvidia.com/gpu: 8}}")))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(podspec.Needs(pod)).To(HaveField("GPUString()", "H100:8"))
}

func testOtherPods(t *testing.T, c *cluster) {
	g := NewWithT(t)
	optedOut := newPod(t, "", "", "")
	optedOut.Labels[v1alpha1.LabelEnabled] = "false"
	pods := []*corev1.Pod{optedOut}
	for _, namespace := range []string{"kube-system", "kube-public", "kube-node-lease", managerNamespace} {
		c.namespace(t, namespace, nil)
		pod := newPod(t, "", "", "")
		pod.Namespace = namespace
		pods = append(pods, pod)
	}
	for _, pod := range pods {
		g.Expect(c.admit(t, pod)).NotTo(Satisfy(podspec.Gated), pod.Namespace)
		g.Expect(pod.Spec.Tolerations).To(HaveEach(HaveField("TolerationSeconds", Not(BeNil()))), pod.Namespace)
	}
}

func testRefusals(t *testing.T, c *cluster) {
	g := NewWithT(t)
	c.pool(t, "private", "providers: [{name: plain}], namespaceSelector: {matchLabels: {team: ml}}")
	c.pool(t, "closed", "providers: [{name: plain}, {name: terminal}, {name: unknown}], egress: {mode: Blocked}")
	c.pool(t, "split", "providers: [{name: terminal}, {name: firewall}]")

	for _, tc := range []struct {
		pod  *corev1.Pod
		want []string
	}{
		{newPod(t, "", "", ""), []string{"metadata.labels[nebula.inftyai.com/nodepool]: Required value"}},
		{newPod(t, "Pool", "", ""), []string{"lower-case"}},
		{newPod(t, "pool", "", "resources: {limits: {nvidia.com/gpu: 2}}"), []string{"metadata.labels[nebula.inftyai.com/accelerator-type]: Required value"}},
		{withGPU(newPod(t, "pool", "", "resources: {limits: {nvidia.com/gpu: 0}}")), []string{"ask for at least one H100"}},
		{newPod(t, "pool", "nodeName: nebula-plain", ""), []string{"spec.nodeName: Forbidden: Nebula chooses the node"}},
		{newPod(t, "private", "", ""), []string{`namespace "team" does not match the namespaceSelector of NodePool "private"`}},
		{newPod(t, "closed", "", ""), []string{"spec.egress is not supported by plain or terminal"}},
		{newPod(t, "pool", "", "stdin: true"), []string{`spec.containers[0].stdin: Forbidden: no provider of NodePool "pool"`}},
		{
			newPod(t, "split", "dnsConfig: {searches: [a]}", "stdin: true"),
			[]string{"spec.dnsConfig", "CustomDNS is not supported by terminal", "spec.containers[0].stdin", "Stdin is not supported by firewall"},
		},
		{
			newPod(t, "", "nodeName: a, volumes: [{name: v, persistentVolumeClaim: {claimName: a}}]", ""),
			[]string{"nodepool]: Required", "spec.nodeName", "spec.volumes[0].persistentVolumeClaim"},
		},
	} {
		_, err := c.admit(t, tc.pod)
		g.Expect(err).To(Satisfy(apierrors.IsInvalid), tc.want[0])
		for _, want := range tc.want {
			g.Expect(err).To(MatchError(ContainSubstring(want)))
		}
	}
}

func testWarnings(t *testing.T, c *cluster) {
	g := NewWithT(t)
	c.pool(t, "mixed", "providers: [{name: plain}, {name: terminal}], namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: team}}")
	c.pool(t, "guarded", "providers: [{name: plain}, {name: firewall}], egress: {mode: Blocked}")
	c.pool(t, "future", "providers: [{name: unknown}]")

	for pod, want := range map[*corev1.Pod][]string{
		newPod(t, "mixed", "", "stdin: true"): nil,
		newPod(t, "guarded", "", ""):          nil,
		newPod(t, "later", "", ""):            {`NodePool "later" does not exist; the Pod waits until it does`},
		newPod(t, "future", "", ""):           {`NodePool "future" names no provider that this version of Nebula has; the Pod waits until it does`},
		newPod(t, "pool", "subdomain: a", ""): {"spec.subdomain: the Pod has no address in this cluster, so its name does not resolve"},
	} {
		g.Expect(c.admit(t, pod)).To(Satisfy(podspec.Gated))
		g.Expect(c.warnings).To(Equal(want))
	}
}

// snapshot is a reader that knows one pool, and namespaces without their labels.
type snapshot struct {
	client.Reader
	pool *v1alpha1.NodePool
	err  error
}

func (s snapshot) Get(_ context.Context, _ client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	if pool, ok := object.(*v1alpha1.NodePool); ok && s.err == nil {
		s.pool.DeepCopyInto(pool)
	}
	return s.err
}

func testStaleCache(t *testing.T, c *cluster) {
	g := NewWithT(t)
	const spec = "providers: [{name: terminal}], namespaceSelector: {matchLabels: {fresh: label}}"
	c.namespace(t, "fresh", map[string]string{"fresh": "label"})
	c.pool(t, "fresh", spec)
	pod := newPod(t, "fresh", "", "stdin: true")
	pod.Namespace = "fresh"
	validate := func(cache, live client.Reader) (admission.Warnings, error) {
		return (&podwebhook.Webhook{Cache: cache, Live: live, Drivers: drivers}).ValidateCreate(t.Context(), pod)
	}

	down, outdated := snapshot{err: errors.New("down")}, snapshot{pool: newPool(t, "fresh", "providers: [{name: plain}]")}
	for name, cache := range map[string]snapshot{
		"no pool yet":      {err: apierrors.NewNotFound(corev1.Resource("nodepools"), "fresh")},
		"an old pool":      outdated,
		"an old namespace": {pool: newPool(t, "fresh", spec)},
		"not started":      down,
	} {
		g.Expect(validate(cache, c)).To(BeEmpty(), name)
	}
	g.Expect(validate(outdated, down)).To(ConsistOf(ContainSubstring("could not be checked")))
	g.Expect(validate(snapshot{pool: newPool(t, "fresh", "providers: [{name: terminal}]")}, nil)).To(BeEmpty(), "a yes needs no live read")
}

func TestThePatchKeepsFieldsFromANewerAPI(t *testing.T) {
	raw := `{"apiVersion": "v1", "kind": "Pod", "status": {},
		"metadata": {"namespace": "team", "labels": {"nebula.inftyai.com/enabled": "true", "nebula.inftyai.com/accelerator-type": "L4"}},
		"spec": {"future": 1, "containers": [{"name": "main", "future": 1, "resources": {"future": 1}}], "tolerations": [
			{"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300, "future": 1}]}}`
	response := admission.WithDefaulter[*corev1.Pod](testenv.Scheme(), &podwebhook.Webhook{}).Handle(t.Context(), admission.Request{
		AdmissionRequest: admissionv1.AdmissionRequest{Operation: admissionv1.Create, Object: runtime.RawExtension{Raw: []byte(raw)}},
	})
	var edits []string
	for _, patch := range response.Patches {
		edits = append(edits, patch.Operation+" "+patch.Path)
	}
	NewWithT(t).Expect(edits).To(ConsistOf(
		"add /spec/schedulingGates", "add /spec/containers/0/resources/limits",
		"remove /spec/tolerations/0/tolerationSeconds", "add /spec/tolerations/1", "add /spec/tolerations/2", "add /spec/tolerations/3",
	))
}
