package nodeclaim

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/internal/podstatus"
)

// standing is all that the functions below read of a Pod.
type standing struct {
	uid                                          types.UID
	node                                         string
	optedIn, gated, renewing, finished, deleting bool
}

func standingOf(pod *corev1.Pod) standing {
	return standing{
		uid: pod.UID, node: pod.Spec.NodeName, optedIn: podspec.OptedIn(pod), gated: podspec.Gated(pod),
		renewing: podstatus.Renewing(pod), finished: podspec.Finished(pod), deleting: pod.DeletionTimestamp != nil,
	}
}

// needChanged leaves out the changes to a Pod that cannot concern its claim, such as its readiness.
var needChanged = predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
	return standingOf(e.ObjectOld.(*corev1.Pod)) != standingOf(e.ObjectNew.(*corev1.Pod))
}}

// needed reports whether a claim's Pod, which is nil if it is gone, can still use the instance.
func needed(claim *v1alpha1.NodeClaim, pod *corev1.Pod) bool {
	switch {
	case pod == nil, podspec.Finished(pod):
		return false
	case podstatus.Renewing(pod):
		return claim.DeletionTimestamp == nil && pod.Spec.NodeName == v1alpha1.VirtualNodeName(claim.Spec.Provider)
	case claims.Serves(claim, pod):
		// The workload is stopped, and its result recorded, before the instance goes. That normally
		// finishes the Pod; for a Pod that is itself going, deleting the claim says the same.
		return pod.DeletionTimestamp == nil || claim.DeletionTimestamp == nil
	case pod.Spec.NodeName != "", pod.DeletionTimestamp != nil, claim.DeletionTimestamp != nil, !podspec.OptedIn(pod):
		return false
	case podspec.Gated(pod):
		return claim.Status.Phase != v1alpha1.ClaimTerminated
	default:
		return claims.Held(claim) // on its way to the scheduler
	}
}

// revocationDue reports whether a revoked claim should now be deleted. Doing so under a running Pod
// would cost that Pod its grace period if it were deleted too.
func revocationDue(claim *v1alpha1.NodeClaim, pod *corev1.Pod) bool {
	if claim.Status.Revocation == nil || claim.DeletionTimestamp != nil || !controllerutil.ContainsFinalizer(claim, v1alpha1.TerminationFinalizer) {
		return false
	}
	return pod == nil || claim.Status.Phase != v1alpha1.ClaimBound || !claims.Serves(claim, pod) || podspec.Finished(pod) || podstatus.Renewing(pod)
}
