package integration

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
)

// job creates one that no controller acts on, and returns the change that makes a Pod its own.
func (w *world) job(name string, spec batchv1.JobSpec) (*batchv1.Job, podChange) {
	w.t.Helper()
	spec.Template.Spec = newPod(w.name, w.name).Spec
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: w.name, Name: name}, Spec: spec}
	w.create(job)
	return job, func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(job, batchv1.SchemeGroupVersion.WithKind("Job"))}
	}
}

func TestTwoJobsOfOneTemplateEachMakeTheirOwnGang(t *testing.T) {
	w := parallel(t)
	_, monday := w.job("monday", batchv1.JobSpec{Parallelism: new(int32(2))})
	_, tuesday := w.job("tuesday", batchv1.JobSpec{Parallelism: new(int32(2))})
	first := []*corev1.Pod{w.pod(member("g", 0, 2), monday), w.pod(member("g", 1, 2), tuesday)}
	w.awaitAll(first, waitingFor(v1alpha1.ReasonWaitingForGang, "when 2 of its Pods exist"))

	w.awaitAll([]*corev1.Pod{first[0], w.pod(member("g", 1, 2), monday)}, beReady)
	w.Expect(w.now(first[1])).To(beGated())
	w.awaitAll([]*corev1.Pod{first[1], w.pod(member("g", 0, 2), tuesday)}, beReady)
}

func TestMemberThatSucceededIsNotWaitedForOnceItsPodIsDeleted(t *testing.T) {
	w := parallel(t)
	job, owned := w.job("train", batchv1.JobSpec{Parallelism: new(int32(3))})
	pod := func(index int) *corev1.Pod { return w.pod(member("g", index, 3), owned) }
	gang := []*corev1.Pod{pod(0), pod(1), pod(2)}
	w.awaitAll(gang, beReady)
	w.exit(gang[0], 0)
	w.awaitGone(claimOf(gang[0]))
	w.editStatus(job, func() { job.Status.Succeeded = 1 })
	w.delete(gang[0], client.GracePeriodSeconds(0))

	w.exit(gang[1], 1)
	w.await(gang[2], stoppedFor(gang[1])())
	w.awaitAll([]*corev1.Pod{pod(1), pod(2)}, beReady)
}

func TestReplacementHearsOfASuccessThatCameAfterIt(t *testing.T) {
	w := parallel(t)
	job, owned := w.job("train", batchv1.JobSpec{Parallelism: new(int32(2))})
	gang := []*corev1.Pod{w.pod(member("g", 0, 2), owned), w.pod(member("g", 1, 2), owned)}
	w.awaitAll(gang, beReady)
	w.exit(gang[0], 0)
	w.awaitGone(claimOf(gang[0]))
	// While the second member runs, its replacement cannot start on the strength of the first one's Pod.
	replacement := w.pod(member("g", 1, 2), owned)
	w.await(replacement, beWaiting(v1alpha1.ReasonWaitingForGang, "when 2 of its Pods exist"))

	w.editStatus(job, func() { job.Status.Succeeded = 1 })
	w.delete(gang[0], client.GracePeriodSeconds(0))
	w.exit(gang[1], 1)
	w.await(replacement, beReady())
}
