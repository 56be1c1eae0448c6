//go:build e2e

package e2e

import (
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/tests/cluster"
)

func TestAGPUPodFailsOverWithoutFailing(t *testing.T) {
	t.Parallel()
	u := onFake(t)
	pool := cluster.Pool(u.namespace, "fake", "sold-out", "us-east")
	u.create(pool)
	pod := withGPUs(newPod(u.namespace, "gpu", pool.Name, idle), "h100", "8")
	u.start(pod)

	u.Expect(pod.Spec.NodeName).To(Equal("nebula-fake"))
	u.Expect(pod.Annotations).To(HaveKeyWithValue(v1alpha1.AnnotationRegion, "us-east"))
	u.Expect(u.claims()).To(ConsistOf(And(
		HaveField("Spec.Accelerator", "H100:8"),
		HaveField("Status.Attempts", HaveExactElements(
			And(HaveField("Region", "sold-out"), HaveField("Result", v1alpha1.AttemptNoCapacity)),
			And(HaveField("Region", "us-east"), HaveField("Result", v1alpha1.AttemptHeld)),
		)),
	)))
	u.Eventually(phases.of).WithArguments(pod).Should(HaveExactElements(corev1.PodPending, corev1.PodRunning))
}

func TestNothingIsLaunchedUntilAMissingSecretExists(t *testing.T) {
	onEachProvider(t, func(u *tenant) {
		pod := u.pod("patient", `echo $TOKEN`)
		pod.Spec.Containers[0].Env = []corev1.EnvVar{fromSecret("TOKEN", "late", "token")}
		u.create(pod)
		u.awaitWaiting(pod, v1alpha1.ReasonMissingReference, "late")
		u.Expect(u.provider.Launched(u.namespace)).To(BeEmpty())

		u.create(&corev1.Secret{ObjectMeta: u.meta("late"), StringData: map[string]string{"token": "arrived"}})
		u.awaitEnd(pod, corev1.PodSucceeded)
		u.Expect(u.must("logs", pod.Name)).To(Equal("arrived\n"))
	})
}

func TestADaemonSetThatToleratesEverythingLaunchesNothing(t *testing.T) {
	onEachProvider(t, func(u *tenant) {
		agent := u.pod("agent", idle)
		agent.Labels = map[string]string{"app": "agent"}
		agent.Spec.RestartPolicy = corev1.RestartPolicyAlways
		agent.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		agent.Spec.NodeSelector = map[string]string{v1alpha1.LabelProvider: u.provider.name}
		// Longer than the test waits, so that only Nebula can complete the deletion.
		agent.Spec.TerminationGracePeriodSeconds = new(int64(3600))
		daemons := &appsv1.DaemonSet{ObjectMeta: u.meta("agent"), Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: agent.Labels}, Template: template(agent),
		}}
		u.create(daemons)
		u.Eventually(u.pods).Should(ConsistOf(And(
			HaveField("Spec.NodeName", v1alpha1.VirtualNodeName(u.provider.name)),
			HaveField("Status.Phase", corev1.PodPending),
			HaveField("Status.Reason", v1alpha1.ReasonNotManaged),
		)))
		u.Expect(u.claims()).To(BeEmpty())

		u.Expect(home.Remove(u.ctx, &u.pods()[0])).To(Succeed())
		u.Expect(home.Delete(u.ctx, daemons)).To(Succeed())
		u.Eventually(u.pods).Should(BeEmpty())
		u.Expect(u.provider.Launched(u.namespace)).To(BeEmpty())
	})
}
