// Package spend stops the Pods whose budget is spent, and keeps each claim's own estimate current.
package spend

import (
	"context"
	"errors"
	"strings"
	"time"

	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/lanes"
	"github.com/nebula/nebula/internal/ledger"
	"github.com/nebula/nebula/internal/planner"
)

// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=nodeclaims/status,verbs=update

// burstDelay gathers a burst of claims into one look at their budget.
const burstDelay = 100 * time.Millisecond

// Enforcer carries out onExhaustion: Stop, for the budgets of one kind. Hold is the planner's work.
type Enforcer struct {
	Kind   ledger.Kind
	Client client.Client
	Ledger *ledger.Ledger
	Clock  clock.PassiveClock
}

// SetupWithManager registers the controller.
func (e *Enforcer) SetupWithManager(mgr ctrl.Manager) error {
	owner, _, _ := e.owner()
	return ctrl.NewControllerManagedBy(mgr).Named(strings.ToLower(string(e.Kind))+"-budget").
		For(owner, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WatchesRawSource(e.Ledger.Source(e.Kind, burstDelay)).
		Complete(e)
}

// owner returns an empty object of the kind, where its budget will be once it is read, and how to find its claims.
func (e *Enforcer) owner() (client.Object, **v1alpha1.Budget, claims.Index) {
	if e.Kind == ledger.Queue {
		queue := &v1alpha1.Queue{}
		return queue, &queue.Spec.Budget, claims.ByQueue
	}
	pool := &v1alpha1.NodePool{}
	return pool, &pool.Spec.Budget, claims.ByPool
}

// Reconcile implements reconcile.Reconciler.
func (e *Enforcer) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	owner, found, index := e.owner()
	if err := e.Client.Get(ctx, req.NamespacedName, owner); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	key, budget := ledger.Key{Kind: e.Kind, Name: req.Name}, *found
	if budget == nil || budget.OnExhaustion != v1alpha1.BudgetStop || !e.Ledger.Ready() {
		return ctrl.Result{}, nil
	}
	until, again := e.Ledger.Outlook(key, owner.GetUID(), budget)
	if until.IsZero() {
		return ctrl.Result{RequeueAfter: max(again.Sub(e.Clock.Now()), time.Millisecond)}, nil
	}

	spending, err := index.List(ctx, e.Client, req.Name)
	errs := []error{err}
	why := v1alpha1.Revocation{Reason: v1alpha1.BudgetExhausted, Message: planner.SpentMessage(key.String(), budget, until)}
	for i := range spending {
		// An instance with no known price is not known to be free.
		if claim := &spending[i]; claims.Price(claim) != 0 && !claim.Refused() && claim.Status.Phase != v1alpha1.ClaimTerminated {
			errs = append(errs, e.revoke(ctx, claim, why))
		}
	}
	return lanes.Retry(errors.Join(errs...))
}

// revoke also marks a claim whose Pod is stopping already, since a spent budget shortens the grace period.
func (e *Enforcer) revoke(ctx context.Context, claim *v1alpha1.NodeClaim, why v1alpha1.Revocation) error {
	if !claims.Ending(claim) || claim.Status.Phase != v1alpha1.ClaimBound || claims.RevokedFor(claim, why.Reason) {
		return claims.Revoke(ctx, e.Client, claim, why)
	}
	return claims.Edit(ctx, e.Client, claim, func(claim *v1alpha1.NodeClaim) { claim.Status.Revocation = &why })
}
