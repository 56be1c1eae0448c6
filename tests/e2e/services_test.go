//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/tests/cluster"
)

// server answers HTTP with its Pod's name, and echoes on port 7000. It is ready some time after it has started.
func (u *tenant) server(name string) *corev1.Pod {
	pod := u.pod(name, `mkdir -p /tmp/www; echo $NAME >/tmp/www/index.html; sleep 1; nc -ll -p 7000 -e cat & httpd -p 8080 -h /tmp/www; `+idle)
	pod.Labels["app"], pod.Spec.RestartPolicy = "server", corev1.RestartPolicyAlways
	main := &pod.Spec.Containers[0]
	main.Env = []corev1.EnvVar{{Name: "NAME", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}}}
	main.Ports = []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}}
	main.ReadinessProbe = &corev1.Probe{
		ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromString("http")}}, PeriodSeconds: 1, TimeoutSeconds: 30,
	}
	return pod
}

func (u *tenant) serverService(name string) *corev1.Service {
	service := &corev1.Service{ObjectMeta: u.meta(name), Spec: corev1.ServiceSpec{
		Selector: map[string]string{"app": "server"},
		Ports:    []corev1.ServicePort{{Name: "web", Port: 80, TargetPort: intstr.FromString("http")}, {Name: "echo", Port: 7000}},
	}}
	u.create(service)
	return service
}

// callInALoop starts a Pod that calls a Service from its first answer on, and returns a function for the answers so far.
func (u *tenant) callInALoop(service *corev1.Service) func() []string {
	caller := u.start(onRealNode(u.pod("caller", fmt.Sprintf(
		`call() { wget -qO- http://%s/ 2>&1; }; trap exit TERM; until call >/dev/null; do sleep 0.3; done; while :; do call || echo failed; sleep 0.1; done`,
		service.Spec.ClusterIP))))
	return func() []string {
		log, err := home.Clientset.CoreV1().Pods(u.namespace).GetLogs(caller.Name, &corev1.PodLogOptions{}).DoRaw(u.ctx)
		u.Expect(err).NotTo(HaveOccurred())
		return slices.Collect(strings.Lines(string(log)))
	}
}

// awaitServers returns a Deployment's Pods once there are so many, none of them excepted, and each has answered.
func (u *tenant) awaitServers(answers func() []string, count int, except ...corev1.Pod) (pods []corev1.Pod) {
	u.t.Helper()
	u.Eventually(func(g Gomega) {
		pods = slices.DeleteFunc(u.pods(), func(pod corev1.Pod) bool {
			return !strings.HasPrefix(pod.Name, "remote-") || slices.ContainsFunc(except, func(other corev1.Pod) bool { return other.UID == pod.UID })
		})
		g.Expect(pods).To(HaveLen(count))
		for _, pod := range pods {
			g.Expect(answers()).To(ContainElement(pod.Name + "\n"))
		}
	}).Should(Succeed())
	return pods
}

func TestNoRequestFailsWhileAServerScalesAndRolls(t *testing.T) {
	onEachProvider(t, func(u *tenant) {
		replica := u.server("")
		// A real server would sleep for some seconds. How many a starved machine needs is not for a test to guess.
		replica.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{
			Exec: &corev1.ExecAction{Command: []string{"sh", "-c", prelude + "await drained"}},
		}}
		replica.Spec.TerminationGracePeriodSeconds = new(int64(150))
		remote := &appsv1.Deployment{ObjectMeta: u.meta("remote"), Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: replica.Labels}, Template: template(replica),
			Strategy: appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromInt32(2))}},
		}}
		u.create(remote, onRealNode(u.server("local")))
		service := u.serverService("server")
		answers := u.callInALoop(service)
		u.awaitServers(answers, 1)

		u.patch(remote, `{"spec":{"replicas":2}}`)
		old := u.awaitServers(answers, 2)
		u.patch(remote, `{"spec":{"template":{"metadata":{"annotations":{"version":"2"}}}}}`)
		current := u.awaitServers(answers, 2, old...)
		u.drain(answers, old)
		u.patch(remote, `{"spec":{"replicas":0}}`)
		u.drain(answers, current)

		u.Expect(answers()).To(And(ContainElement("local\n"), HaveEach(MatchRegexp(`^(local|remote-\S+)\n$`))))
	})
}

// drain lets deleted Pods stop once they get no more calls.
func (u *tenant) drain(answers func() []string, pods []corev1.Pod) {
	u.t.Helper()
	u.Eventually(func(g Gomega) {
		var list discoveryv1.EndpointSliceList
		g.Expect(home.List(u.ctx, &list, client.InNamespace(u.namespace))).To(Succeed())
		all := answers()
		for _, pod := range pods {
			g.Expect(list.Items).To(ContainElement(HaveField("Endpoints", ContainElement(And(
				HaveField("TargetRef.UID", pod.UID), HaveField("Conditions.Terminating", HaveValue(BeTrue())))))))
			g.Expect(all[max(len(all)-30, 0):]).NotTo(ContainElement(pod.Name + "\n"))
		}
	}).Should(Succeed())
	for i := range pods {
		u.signal(&pods[i], "main", "drained")
	}
	for i := range pods {
		u.awaitGone(&pods[i])
	}
}

// TestSoakConnectionsOutliveTheManagerAndTheGatewaysRollout is serial, because it disturbs both.
func TestSoakConnectionsOutliveTheManagerAndTheGatewaysRollout(t *testing.T) {
	var checks []func(when string)
	var hangUps []func() error
	var u *tenant
	for _, provider := range providers {
		u = newTenant(t, provider)
		u := u
		u.create(u.server("remote-0"))
		service := u.serverService("server")
		answers := u.callInALoop(service)
		u.awaitServers(answers, 1)

		stream, echoed := u.kubectl("exec", "--stdin", "caller", "--", "nc", service.Spec.ClusterIP, "7000"), gbytes.NewBuffer()
		stream.Stdout = echoed
		input, err := stream.StdinPipe()
		u.Expect(err).NotTo(HaveOccurred())
		u.Expect(stream.Start()).To(Succeed())
		hangUps = append(hangUps, input.Close, stream.Wait)
		checks = append(checks, func(when string) {
			u.Expect(io.WriteString(input, when+"\n")).Error().NotTo(HaveOccurred())
			u.Eventually(echoed).Should(gbytes.Say(when), provider.name)
			u.Eventually(func() int { return len(answers()) }).Should(BeNumerically(">", len(answers())+10))
			u.Expect(answers()).To(HaveEach("remote-0\n"), "%s, %s", provider.name, when)
		})
	}
	check := func(when string) {
		for _, check := range checks {
			check(when)
		}
	}

	check("at first")
	u.scaleManager(0)
	check("with no manager")
	u.scaleManager(2)
	check("with a new manager")
	u.must("--namespace", cluster.Namespace, "rollout", "restart", "deployment/"+cluster.Gateway)
	u.must("--namespace", cluster.Namespace, "rollout", "status", "deployment/"+cluster.Gateway)
	check("with new gateways")
	for _, hangUp := range hangUps {
		u.Expect(hangUp()).To(Succeed())
	}
	u.Eventually(func() ([]corev1.Pod, error) {
		var gateways corev1.PodList
		err := home.List(u.ctx, &gateways, client.InNamespace(cluster.Namespace), client.MatchingLabels{"control-plane": "gateway"})
		return gateways.Items, err
	}).Should(HaveLen(2), "the old ones end with their last connections")
}
