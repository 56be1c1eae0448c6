package placement

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/planner"
	"github.com/nebula/nebula/internal/podspec"
)

// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=disks,verbs=get;list;watch

// checkDisks holds a Pod back until it can have its Disks, and pins it to where they live.
func (r *Reconciler) checkDisks(ctx context.Context, pod *corev1.Pod, a *applicant) (*hold, error) {
	for _, name := range podspec.Disks(pod) {
		disk := &v1alpha1.Disk{}
		err := r.Client.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: name}, disk)
		site, holder := planner.Site(disk.Status.DiskLocation), disk.Status.Holder
		switch {
		case a.gang.podGroup:
			return holdf(v1alpha1.ReasonInvalidPod, podspec.NoDisksInGangs), nil
		case apierrors.IsNotFound(err):
			return holdf(v1alpha1.ReasonDiskUnavailable, "Disk %s does not exist; the Pod starts when it does", name), nil
		case err != nil:
			return nil, err
		case disk.DeletionTimestamp != nil:
			return holdf(v1alpha1.ReasonDiskUnavailable, "Disk %s is being deleted", name), nil
		case disk.Status.Phase == v1alpha1.DiskLost:
			return holdf(v1alpha1.ReasonDiskUnavailable, "%s; restore the volume, or delete the Disk", disk.Status.Message), nil
		case holder != nil && holder.Claim != claims.Name(pod):
			return holdf(v1alpha1.ReasonDiskInUse, "Disk %s is in use until the instance of Pod %s is gone", name, holder.Pod), nil
		case !disk.Pinned():
		case a.Pin != nil && *a.Pin != site:
			return holdf(v1alpha1.ReasonDiskUnavailable, "Disk %s is in %s, and another of the Pod's in %s; no instance can have both", name, site, a.Pin), nil
		default:
			a.Pin = &site
		}
	}
	return nil, nil
}

// waitingForDisk returns the waiting Pods that mount a Disk.
func (r *Reconciler) waitingForDisk(ctx context.Context, disk client.Object) []types.NamespacedName {
	return slices.DeleteFunc(r.waitingPods(ctx, anyPod, client.InNamespace(disk.GetNamespace())), func(key types.NamespacedName) bool {
		pod := &corev1.Pod{}
		return r.Client.Get(ctx, key, pod, client.UnsafeDisableDeepCopy) == nil && !slices.Contains(podspec.Disks(pod), disk.GetName())
	})
}
