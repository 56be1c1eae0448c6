package placement

import (
	"context"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
)

// +kubebuilder:rbac:groups=batch,resources=jobs,verbs=get

// jobOf returns a Pod's Job, or an empty one. It is read only for a gang, or if some provider of the pool could be too short-lived.
func (r *Reconciler) jobOf(ctx context.Context, pod *corev1.Pod, a *applicant) (*batchv1.Job, error) {
	wanted := a.gang.Name != "" || slices.ContainsFunc(a.pool.Spec.Providers, func(entry v1alpha1.PoolProvider) bool {
		driver, ok := r.Registry.Driver(entry.Name)
		return ok && driver.Capabilities().MaxLifetime > 0
	})
	job, owner := &batchv1.Job{}, metav1.GetControllerOf(pod)
	if !wanted || owner == nil || owner.APIVersion != batchv1.SchemeGroupVersion.String() || owner.Kind != "Job" {
		return job, nil
	}
	return job, client.IgnoreNotFound(r.Live.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: owner.Name}, job))
}

// follow takes from a Job what its Pod's gang needs to know.
func (a *applicant) follow(job *batchv1.Job) {
	if a.gang.Name == "" || a.gang.podGroup {
		return
	}
	if ptr.Deref(job.Spec.Parallelism, 0) >= a.gang.Size {
		a.gang.job = a.owner
	}
	a.succeeded = int(job.Status.Succeeded) + len(ptr.Deref(job.Status.UncountedTerminatedPods, batchv1.UncountedTerminatedPods{}).Succeeded)
}
