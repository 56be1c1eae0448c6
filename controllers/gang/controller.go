// Package gang makes the claims of one launch of a gang succeed or fail together. It introduces the
// members to each other once all have an address, and revokes every claim as soon as one member fails.
// A request names a launch.
package gang

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/lanes"
	"github.com/nebula/nebula/internal/podcache"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/internal/podstatus"
)

// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=nodeclaims/status,verbs=update

const (
	workers = 4
	// writePatience is how long after its latest claim a launch may still lack others. Nothing is paid for meanwhile.
	writePatience = 5 * time.Second
)

// Reconciler keeps gangs whole.
type Reconciler struct {
	Client client.Client
	// Live is uncached. No Pod is taken for gone on the cache's word.
	Live  client.Reader
	Pods  *podcache.Cache
	Clock clock.PassiveClock

	started time.Time
	mu      sync.Mutex
	// vanished names, by launch, a Pod whose claim went without its finalizer being honoured.
	vanished map[string]string
}

// SetupWithManager registers the controller.
func (r *Reconciler) SetupWithManager(mgr ctrl.Manager) error {
	r.started, r.vanished = r.Clock.Now(), map[string]string{}
	b := ctrl.NewControllerManagedBy(mgr).Named("gang").
		WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
		Watches(&v1alpha1.NodeClaim{}, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []ctrl.Request {
			return launchOf(obj.(*v1alpha1.NodeClaim))
		})).
		Watches(&v1alpha1.NodeClaim{}, handler.Funcs{DeleteFunc: func(_ context.Context, e event.DeleteEvent, queue lanes.Queue) {
			if claim := e.Object.(*v1alpha1.NodeClaim); claim.Spec.Gang != nil && !claim.Status.Gang.Succeeded {
				r.mu.Lock()
				defer r.mu.Unlock()
				r.vanished[claim.Spec.Gang.Launch] = claim.Spec.PodRef.Name
				queue.Add(launchOf(claim)[0])
			}
		}})
	return r.Pods.Watch(b, claims.WatchPods(r.Client, launchOf)).Complete(r)
}

func launchOf(claim *v1alpha1.NodeClaim) []ctrl.Request {
	if seat := claim.Spec.Gang; seat != nil {
		return []ctrl.Request{{NamespacedName: client.ObjectKey{Name: seat.Launch}}}
	}
	return nil
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	crew, err := claims.ByLaunch.List(ctx, r.Client, req.Name)
	if err != nil {
		return ctrl.Result{}, err
	}
	r.mu.Lock()
	vanished := r.vanished[req.Name]
	if len(crew) == 0 {
		delete(r.vanished, req.Name)
	}
	r.mu.Unlock()
	if len(crew) == 0 {
		return ctrl.Result{}, nil
	}
	return lanes.Requeue(r.keep(ctx, crew, vanished))
}

func (r *Reconciler) keep(ctx context.Context, crew claims.Crew, vanished string) (time.Duration, error) {
	var (
		fault *v1alpha1.Revocation
		// unfinished are the members that a fault concerns.
		unfinished []*v1alpha1.NodeClaim
	)
	for i := range crew {
		claim := &crew[i]
		if claim.Status.Gang.Succeeded {
			continue
		}
		pod, err := r.Pods.Of(ctx, claim, r.Live)
		if err != nil {
			return 0, err
		}
		if pod != nil && pod.Status.Phase == corev1.PodSucceeded {
			// Written down, because the Pod may be deleted long before its instance is gone.
			return 0, claims.Edit(ctx, r.Client, claim, func(c *v1alpha1.NodeClaim) { c.Status.Gang.Succeeded = true })
		}
		unfinished = append(unfinished, claim)
		// What was first said of the launch stands, whatever it has caused since.
		if found := faultOf(claim, pod); found != nil && (fault == nil || found == claim.Status.Revocation) {
			fault = found
		}
	}
	if fault == nil && vanished != "" {
		fault = memberFailed(&crew[0], vanished, "lost its NodeClaim")
	}
	var patience time.Duration
	if fault == nil {
		if fault, patience = r.overdue(crew); fault != nil {
			if called, err := crew.CallOff(ctx, r.Client, *fault); called || err != nil {
				return 0, err // the others follow on its event
			}
		}
	}
	if fault == nil {
		return patience, r.introduce(ctx, crew)
	}
	var errs []error
	for _, claim := range unfinished {
		errs = append(errs, claims.Revoke(ctx, r.Client, claim, *fault))
	}
	return 0, errors.Join(errs...)
}

// faultOf returns why a member, whose Pod is nil if it is gone, can no longer do its part.
func faultOf(claim *v1alpha1.NodeClaim, pod *corev1.Pod) *v1alpha1.Revocation {
	name := claim.Spec.PodRef.Name
	switch why := claim.Status.Revocation; {
	case why != nil && why.Reason != v1alpha1.PodReasonLocalRoomLost:
		return why
	case why != nil:
		return memberFailed(claim, name, "lost its room on node "+claim.Spec.InstanceType)
	case claim.Refused():
		return &v1alpha1.Revocation{Reason: v1alpha1.RevokedGangIncomplete, Message: fmt.Sprintf("Pod %s of the gang was refused: %s", name, claim.Answer().Message)}
	case pod == nil, pod.DeletionTimestamp != nil:
		return memberFailed(claim, name, "was deleted")
	case podspec.Finished(pod):
		return memberFailed(claim, name, "failed")
	case claim.DeletionTimestamp != nil, claim.Status.Phase == v1alpha1.ClaimTerminated, claim.Status.Phase == v1alpha1.ClaimTerminating && claims.Held(claim):
		return memberFailed(claim, name, "lost its instance")
	}
	return nil
}

func memberFailed(claim *v1alpha1.NodeClaim, pod, how string) *v1alpha1.Revocation {
	return &v1alpha1.Revocation{Reason: v1alpha1.PodReasonGangMemberFailed, Message: fmt.Sprintf("Pod %s of gang %s %s", pod, claim.Spec.Gang.Name, how)}
}

// overdue returns why a launch has taken too long to get all its instances, or else how long it has left.
func (r *Reconciler) overdue(crew claims.Crew) (*v1alpha1.Revocation, time.Duration) {
	latest, introducing := r.started, false
	for i := range crew {
		latest, introducing = podstatus.Later(latest, crew[i].Spec.AttemptTime.Time), introducing || len(crew[i].Status.Gang.Peers) > 0
	}
	if introducing || crew.Bound() {
		return nil, 0
	}
	limit := crew[0].Spec.Failover.CapacityTimeout.Duration
	why := &v1alpha1.Revocation{Reason: v1alpha1.RevokedGangTimeout, Message: "the gang did not get all its instances within failover.capacityTimeout"}
	if !crew.Intact() {
		limit, why = writePatience, &v1alpha1.Revocation{Reason: v1alpha1.RevokedGangIncomplete, Message: "some Pods of the gang have no NodeClaim"}
	}
	if left := limit - r.Clock.Since(latest); left > 0 {
		return nil, left
	}
	return why, 0
}

// introduce gives every member all the addresses, once they are known.
func (r *Reconciler) introduce(ctx context.Context, crew claims.Crew) error {
	if !crew.Bound() || !crew.All(func(c *v1alpha1.NodeClaim) bool { return c.Status.Gang.Address != "" }) {
		return nil
	}
	peers := make([]string, crew[0].Spec.Gang.Size)
	for i := range crew {
		if rank := int(crew[i].Spec.Gang.Rank); rank < len(peers) {
			peers[rank] = crew[i].Status.Gang.Address
		}
	}
	var errs []error
	for i := range crew {
		if len(crew[i].Status.Gang.Peers) == 0 {
			errs = append(errs, claims.Edit(ctx, r.Client, &crew[i], func(c *v1alpha1.NodeClaim) { c.Status.Gang.Peers = peers }))
		}
	}
	return errors.Join(errs...)
}
