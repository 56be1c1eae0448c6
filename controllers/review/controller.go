// Package review answers the questions of kubectl nebula: what would run where, what can be rented, what has been
// spent, and what is wrong.
//
// A question is an object, so the API server authenticates its author and RBAC authorizes them. Its scope decides
// what the answer holds: a Review sees its own namespace, and a ClusterReview all of them.
package review

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/lanes"
	"github.com/nebula/nebula/internal/ledger"
	"github.com/nebula/nebula/internal/planner"
	"github.com/nebula/nebula/internal/text"
	"github.com/nebula/nebula/providers"
)

// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=reviews;clusterreviews,verbs=get;list;watch;delete
// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=reviews/status;clusterreviews/status,verbs=update

const (
	// lifetime is how long a review stays whose author does not delete it.
	lifetime = time.Minute
	// patience bounds the work on one review. It is less than the plugin waits.
	patience = 20 * time.Second
	workers  = 4
)

// Placement is the placement controller, which a review asks so that its answer is the real one.
type Placement interface {
	Preview(ctx context.Context, cached, live client.Client, pods []*corev1.Pod, plans []*v1alpha1.WorkloadPlan) error
	Accelerators(ctx context.Context, provider string) ([]string, error)
	Survey(pool *v1alpha1.NodePoolSpec, needs providers.Needs) []planner.Rival
}

// Admission is the Pod webhook.
type Admission interface {
	admission.Defaulter[*corev1.Pod]
	admission.Validator[*corev1.Pod]
}

// Reconciler answers reviews, and deletes those that are left behind.
type Reconciler struct {
	Client, Live client.Client
	Registry     *providers.Registry
	Ledger       *ledger.Ledger
	Placement    Placement
	// Admission returns a webhook that reads pools and queues through a client.
	Admission func(client.Reader) Admission
	// SandboxPod returns the Pod that would back a Sandbox, or else why there would be none.
	SandboxPod func(context.Context, client.Reader, *v1alpha1.Sandbox) (*corev1.Pod, *v1alpha1.Wait, error)
	Clock      clock.PassiveClock
	InstallID  string
}

// SetupWithManager registers a controller for each kind, so that no tenant keeps an administrator waiting.
func (r *Reconciler) SetupWithManager(mgr ctrl.Manager) (err error) {
	created := predicate.Funcs{
		UpdateFunc: func(e event.UpdateEvent) bool { return e.ObjectOld.GetUID() != e.ObjectNew.GetUID() },
		DeleteFunc: func(event.DeleteEvent) bool { return false },
	}
	for name, kind := range map[string]client.Object{"review": &v1alpha1.Review{}, "clusterreview": &v1alpha1.ClusterReview{}} {
		err = errors.Join(err, ctrl.NewControllerManagedBy(mgr).Named(name).
			WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
			// Only metadata is cached, since a tenant chooses how large the rest is.
			For(kind, builder.OnlyMetadata, builder.WithPredicates(created)).
			Complete(r))
	}
	return err
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	review, spec, status := v1alpha1.NewReview(req.Namespace)
	if err := r.Live.Get(ctx, req.NamespacedName, review); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if !status.Answered {
		*status = r.answer(ctx, req.Namespace, spec)
		if ctx.Err() != nil {
			return ctrl.Result{}, nil //nolint:nilerr // The next leader answers.
		}
		err := r.Live.Status().Update(ctx, review)
		if _, refused := errors.AsType[*apierrors.StatusError](err); refused && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			*status = failure(fmt.Errorf("the answer could not be stored; if it is too large, ask for less: %w", err))
			err = r.Live.Status().Update(ctx, review)
		}
		// Whatever its age, its author may still be waiting.
		return lanes.Requeue(lifetime, client.IgnoreNotFound(err))
	}
	if left := lifetime - r.Clock.Since(review.GetCreationTimestamp().Time); left > 0 {
		return ctrl.Result{RequeueAfter: left}, nil
	}
	return ctrl.Result{}, client.IgnoreNotFound(r.Live.Delete(ctx, review))
}

// answer is for one namespace, or with none for all.
func (r *Reconciler) answer(ctx context.Context, namespace string, spec *v1alpha1.ReviewSpec) (status v1alpha1.ReviewStatus) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := r.Ledger.Await(ctx)
	if err != nil {
		return failure(fmt.Errorf("the leader has not read every NodeClaim yet; try again: %w", err))
	}
	view, err := r.viewOf(ctx, namespace)
	if err != nil {
		return failure(err)
	}
	switch spec.Topic {
	case v1alpha1.TopicPlan:
		status.Workloads, err = r.plan(ctx, view, spec.Objects)
	case v1alpha1.TopicOffers:
		status.Offers, status.Warnings, err = r.offers(ctx, view, spec)
	case v1alpha1.TopicCost:
		status.Costs = r.costs(view)
	case v1alpha1.TopicHealth:
		status.Findings, err = r.health(ctx, view)
	}
	if err != nil {
		return failure(err)
	}
	status.Answered, status.NodePools = true, view.poolNames()
	return status
}

func failure(err error) v1alpha1.ReviewStatus {
	return v1alpha1.ReviewStatus{Answered: true, Error: text.Message(err.Error())}
}

func namespaceMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}}
}
