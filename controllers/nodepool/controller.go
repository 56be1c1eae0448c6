// Package nodepool reports whether a NodePool's providers are registered, what it runs and what it has spent.
package nodepool

import (
	"context"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/lanes"
	"github.com/nebula/nebula/internal/ledger"
	"github.com/nebula/nebula/internal/text"
	"github.com/nebula/nebula/providers"
)

// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=nodepools,verbs=get;list;watch
// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=nodepools/status,verbs=update

// Reconciler writes NodePool status.
type Reconciler struct {
	Client   client.Client
	Registry *providers.Registry
	Ledger   *ledger.Ledger
	// Delay gathers a burst of claims into one write.
	Delay time.Duration
}

// SetupWithManager registers the controller.
func (r *Reconciler) SetupWithManager(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).Named("nodepool").
		For(&v1alpha1.NodePool{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WatchesRawSource(r.Ledger.Source(ledger.Pool, r.Delay)).
		WatchesRawSource(source.Func(func(ctx context.Context, queue lanes.Queue) error {
			r.Registry.Listen(providers.Listener{
				Changed: func(string) { r.enqueueAll(ctx, queue, 0) },
				Event: func(e providers.Event) {
					if e.Kind == providers.OffersChanged {
						r.enqueueAll(ctx, queue, r.Delay)
					}
				},
			})
			return nil
		})).
		Complete(r)
}

func (r *Reconciler) enqueueAll(ctx context.Context, queue lanes.Queue, delay time.Duration) {
	var pools v1alpha1.NodePoolList
	if err := r.Client.List(ctx, &pools); err != nil {
		log.FromContext(ctx).Error(err, "listing NodePools")
	}
	for _, pool := range pools.Items {
		queue.AddAfter(ctrl.Request{NamespacedName: client.ObjectKey{Name: pool.Name}}, delay)
	}
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	if r.Ledger.Await(ctx) != nil {
		return ctrl.Result{}, nil //nolint:nilerr // The manager is stopping.
	}
	key, pool := ledger.Key{Kind: ledger.Pool, Name: req.Name}, &v1alpha1.NodePool{}
	if err := r.Client.Get(ctx, req.NamespacedName, pool); apierrors.IsNotFound(err) {
		r.Ledger.Deleted(key)
		return ctrl.Result{}, nil
	} else if err != nil {
		return ctrl.Result{}, err
	}
	before := pool.Status.DeepCopy()

	statement := r.Ledger.Statement(key, pool.UID, pool.Spec.Budget, pool.Status.Cost)
	pool.Status.Placed, pool.Status.Cost = statement.Held, statement.Cost
	statement.SetCondition(&pool.Status.Conditions, pool.Generation)
	if ready, known := r.readiness(pool); known {
		meta.SetStatusCondition(&pool.Status.Conditions, ready)
		r.setBilling(pool)
	}

	if !equality.Semantic.DeepEqual(before, &pool.Status) {
		if err := r.Client.Status().Update(ctx, pool); err != nil {
			return lanes.Retry(client.IgnoreNotFound(err))
		}
	}
	r.Ledger.Saved(statement)
	return ctrl.Result{RequeueAfter: statement.Next}, nil
}

// readiness returns the Ready condition. It is unknown while a new leader is still checking credentials.
func (r *Reconciler) readiness(pool *v1alpha1.NodePool) (metav1.Condition, bool) {
	ready := metav1.Condition{
		Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonValid,
		Message: "every provider is registered", ObservedGeneration: pool.Generation,
	}
	var problems []string
	for _, entry := range pool.Spec.Providers {
		if entry.Name == v1alpha1.ProviderLocal {
			continue
		}
		health := r.Registry.Health(entry.Name)
		if !health.Checked {
			return metav1.Condition{}, false
		}
		if len(r.Registry.Active(entry.Name)) == 0 {
			ready.Status, ready.Reason = metav1.ConditionFalse, v1alpha1.ReasonUnknownProvider
			problems = append(problems, "provider "+entry.Name+" is not registered: "+health.Problem)
		} else if health.Problem != "" {
			problems = append(problems, "provider "+entry.Name+" is registered, but: "+health.Problem)
		}
	}
	if len(problems) > 0 {
		ready.Message = text.Message(strings.Join(problems, "; "))
	}
	return ready, true
}

// setBilling shows the spending limits that the pool's providers have run into.
func (r *Reconciler) setBilling(pool *v1alpha1.NodePool) {
	var limits []string
	for _, entry := range pool.Spec.Providers {
		for _, account := range r.Registry.Active(entry.Name) {
			if reporter, ok := account.Provider.(providers.BillingReporter); ok {
				if limit := reporter.BillingLimit(); limit != "" {
					limits = append(limits, entry.Name+": "+limit)
				}
			}
		}
	}
	if len(limits) == 0 {
		meta.RemoveStatusCondition(&pool.Status.Conditions, v1alpha1.ConditionBillingLimited)
		return
	}
	meta.SetStatusCondition(&pool.Status.Conditions, metav1.Condition{
		Type: v1alpha1.ConditionBillingLimited, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonSpendingLimit,
		Message: text.Message(strings.Join(limits, "; ")), ObservedGeneration: pool.Generation,
	})
}
