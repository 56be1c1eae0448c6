//go:build e2e && !nomachines

package members

import (
	"testing"

	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/tests/cluster"
)

func TestWhenAMemberDiesTheRestAreStoppedAndTheJobStartsANewGang(t *testing.T) {
	t.Parallel()
	for _, pool := range []string{onMembers, localFirst} {
		t.Run(pool, func(t *testing.T) {
			u := newUser(t)
			job := u.retryingGang(pool)
			u.apply(job)
			first := u.awaitGang(job)

			u.touch(first[1], "crash")
			crashed := u.awaitFailure(first[1])
			u.Expect(crashed.Status.ContainerStatuses).To(ConsistOf(HaveField("State.Terminated.ExitCode", int32(3))))
			u.Expect(cluster.Condition(crashed, corev1.DisruptionTarget)).To(BeZero())
			for _, pod := range []*corev1.Pod{first[0], first[2]} {
				stopped := u.awaitFailure(pod)
				u.Expect(cluster.Condition(stopped, corev1.DisruptionTarget)).To(And(
					HaveField("Status", corev1.ConditionTrue), HaveField("Message", ContainSubstring(crashed.Name))))
				// On a real node, the Pod's own reason is the kubelet's to give.
				u.Expect([]string{stopped.Status.Reason, cluster.Condition(stopped, corev1.DisruptionTarget).Reason}).
					To(ContainElement(v1alpha1.PodReasonGangMemberFailed))
			}

			u.finish(job, u.awaitGang(job))
			u.Expect(home.everHad(func(pod metav1.ObjectMeta) bool { return pod.Namespace == u.namespace })).To(HaveLen(6))
			u.Expect(u.must("get", "job", job.Name, "--output=jsonpath={.status.failed}")).To(Equal("1"), "only the crash counts")
		})
	}
}

// retryingGang has three Pods, and is not charged a retry for one that Nebula stops.
func (u *user) retryingGang(pool string) *batchv1.Job {
	job := home.Gang(u.meta("train"), pool, 3)
	// A limit for the whole Job would double the pause before the replacements for each Pod that was stopped.
	job.Spec.BackoffLimitPerIndex = new(int32(1))
	job.Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
		Action:          batchv1.PodFailurePolicyActionIgnore,
		OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}},
	}}}
	return job
}

// awaitFailure reads the watch's record, because a Pod that is stopped on a real node is deleted.
func (u *user) awaitFailure(pod *corev1.Pod) *corev1.Pod {
	u.t.Helper()
	same := func(other metav1.ObjectMeta) bool { return other.UID == pod.UID }
	u.Eventually(home.everHad).WithArguments(same).Should(ConsistOf(HaveField("Status.Phase", corev1.PodFailed)))
	return home.everHad(same)[0]
}
