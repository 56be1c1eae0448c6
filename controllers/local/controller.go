// Package local looks after the claims of provider local. Such a claim rents nothing: it keeps a Pod's
// room on a real node until the scheduler has bound it, and its share of a queue until it ends.
// The node's own kubelet runs the Pod.
package local

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/lanes"
	"github.com/nebula/nebula/internal/podspec"
)

// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=nodeclaims,verbs=get;list;watch;delete
// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=nodeclaims/status,verbs=update

const (
	workers = 8
	// unwatchedPoll is how often a Pod that has dropped its opt-in label, and so left the cache, is looked at.
	unwatchedPoll = 30 * time.Second
)

// Reconciler follows each local claim's Pod from its reservation to its end.
type Reconciler struct {
	Client client.Client
	// Live is uncached. No Pod is taken for gone on the cache's word.
	Live     client.Client
	Recorder events.EventRecorder
	Clock    clock.PassiveClock

	// unschedulable has, by claim name, when the scheduler was first seen to turn its Pod away.
	unschedulable sync.Map
}

// SetupWithManager registers the controller.
func (r *Reconciler) SetupWithManager(mgr ctrl.Manager) error {
	local := builder.WithPredicates(predicate.NewPredicateFuncs(func(obj client.Object) bool { return claims.Local(obj.(*v1alpha1.NodeClaim)) }))
	changed := func(crew claims.Crew) bool { return crew.Introduced() || crew.Disbanded() }
	return ctrl.NewControllerManagedBy(mgr).Named("local").
		WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
		For(&v1alpha1.NodeClaim{}, local).
		Watches(&v1alpha1.NodeClaim{}, claims.WatchCrews(r.Client, changed, claims.Key), local).
		Watches(&corev1.Pod{}, claims.WatchPods(r.Client, claims.Itself(claims.Local))).
		Complete(r)
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	claim := &v1alpha1.NodeClaim{}
	if err := r.Client.Get(ctx, req.NamespacedName, claim, client.UnsafeDisableDeepCopy); err != nil || !claims.Local(claim) {
		r.unschedulable.Delete(req.Name)
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	pod, err := claims.PodOf(ctx, claim, r.Client, r.Live)
	if err != nil {
		return ctrl.Result{}, err
	}
	after, err := r.follow(ctx, claim, pod)
	if pod != nil && !podspec.OptedIn(pod) {
		after = lanes.Sooner(after, unwatchedPoll)
	}
	return lanes.Requeue(after, client.IgnoreNotFound(err))
}

func (r *Reconciler) follow(ctx context.Context, claim *v1alpha1.NodeClaim, pod *corev1.Pod) (time.Duration, error) {
	switch {
	case pod == nil, podspec.Finished(pod):
		return 0, r.remove(ctx, claim)
	case podspec.Gated(pod) && (claims.Ending(claim) || pod.DeletionTimestamp != nil || !podspec.OptedIn(pod)):
		// The cache may not have seen it ungated yet.
		if live, err := claims.PodOf(ctx, claim, r.Live); err != nil || live != nil && !podspec.Gated(live) {
			return time.Second, err
		}
		return 0, r.remove(ctx, claim)
	case claim.Status.Revocation != nil:
		return 0, r.evict(ctx, pod, *claim.Status.Revocation)
	case !claims.Held(claim):
		return 0, r.hold(ctx, claim)
	case podspec.Gated(pod):
		return 0, nil
	case pod.Spec.NodeName == "":
		return r.awaitBinding(ctx, claim, pod)
	}
	if err := r.markPlaced(ctx, claim, pod); err != nil {
		return 0, err
	}
	return 0, r.joinGang(ctx, claim, pod)
}

// hold answers the attempt. The claim itself is the reservation, so there is nobody to ask.
func (r *Reconciler) hold(ctx context.Context, claim *v1alpha1.NodeClaim) error {
	return claims.Edit(ctx, r.Client, claim, func(c *v1alpha1.NodeClaim) {
		c.Status.Phase, c.Status.InstanceID, c.Status.HourlyPrice = v1alpha1.ClaimBound, c.Spec.InstanceType, c.Spec.HourlyPrice
		claims.Answer(c, v1alpha1.Attempt{Result: v1alpha1.AttemptHeld}, r.Clock.Now())
		claims.SetSpent(c, r.Clock.Now())
	})
}

func (r *Reconciler) remove(ctx context.Context, claim *v1alpha1.NodeClaim) error {
	if crew, err := claims.CrewOf(ctx, r.Client, claim); err != nil || !crew.Excuses(claim) {
		return err
	}
	return r.Client.Delete(ctx, claim, client.Preconditions{UID: &claim.UID})
}
