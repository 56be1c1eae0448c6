// Package queue reports what a Queue holds, what waits in it and what it has spent.
package queue

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/lanes"
	"github.com/nebula/nebula/internal/ledger"
)

// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=queues,verbs=get;list;watch
// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=queues/status,verbs=update

// Reconciler writes Queue status.
type Reconciler struct {
	Client client.Client
	Ledger *ledger.Ledger
	// Delay gathers a burst of changes into one write.
	Delay time.Duration
}

// SetupWithManager registers the controller.
func (r *Reconciler) SetupWithManager(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).Named("queue").
		For(&v1alpha1.Queue{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WatchesRawSource(r.Ledger.Source(ledger.Queue, r.Delay)).
		Complete(r)
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	if r.Ledger.Await(ctx) != nil {
		return ctrl.Result{}, nil //nolint:nilerr // The manager is stopping.
	}
	key, queue := ledger.Key{Kind: ledger.Queue, Name: req.Name}, &v1alpha1.Queue{}
	if err := r.Client.Get(ctx, req.NamespacedName, queue); apierrors.IsNotFound(err) {
		r.Ledger.Deleted(key)
		return ctrl.Result{}, nil
	} else if err != nil {
		return ctrl.Result{}, err
	}
	status, before := &queue.Status, queue.Status.DeepCopy()

	statement := r.Ledger.Statement(key, queue.UID, queue.Spec.Budget, status.Cost)
	status.Allocated, status.Cost = statement.Used.Size().List(), statement.Cost
	status.Pending, status.Running = ptr.Deref(statement.Waiting, status.Pending), 0
	for _, held := range statement.Held {
		status.Running += held
	}
	meta.SetStatusCondition(&status.Conditions, readiness(queue))
	statement.SetCondition(&status.Conditions, queue.Generation)

	if !equality.Semantic.DeepEqual(before, status) {
		if err := r.Client.Status().Update(ctx, queue); err != nil {
			return lanes.Retry(client.IgnoreNotFound(err))
		}
	}
	r.Ledger.Saved(statement)
	return ctrl.Result{RequeueAfter: statement.Next}, nil
}

func readiness(queue *v1alpha1.Queue) metav1.Condition {
	ready := metav1.Condition{
		Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, Reason: string(queue.Spec.State),
		Message: "the queue admits Pods", ObservedGeneration: queue.Generation,
	}
	if queue.Spec.State == v1alpha1.QueueClosed {
		ready.Status, ready.Message = metav1.ConditionFalse, "new Pods wait until the queue is opened"
	}
	return ready
}
