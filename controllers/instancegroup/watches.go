package instancegroup

import (
	"context"
	"path"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/nebula/nebula/api/v1alpha1"
)

const (
	indexInstance = "instance"
	workers       = 8
)

// SetupWithManager registers the controller.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager) error {
	err := mgr.GetFieldIndexer().IndexField(ctx, &corev1.Node{}, indexInstance, func(node client.Object) []string {
		return []string{path.Base(node.(*corev1.Node).Spec.ProviderID)}
	})
	if err != nil {
		return err
	}
	groups := func(match func(*v1alpha1.InstanceGroup, client.Object) bool) handler.EventHandler {
		return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, obj client.Object) (requests []ctrl.Request) {
			var list v1alpha1.InstanceGroupList
			_ = mgr.GetCache().List(ctx, &list) // each group is also polled
			for i := range list.Items {
				if match(&list.Items[i], obj) {
					requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&list.Items[i])})
				}
			}
			return requests
		})
	}
	// Each reconcile reads AWS, so neither a heartbeat nor our own status may cause one.
	return ctrl.NewControllerManagedBy(mgr).Named("instancegroup").
		For(&v1alpha1.InstanceGroup{}, builder.WithPredicates(predicate.Or(predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}))).
		Watches(&corev1.Node{}, groups(func(group *v1alpha1.InstanceGroup, node client.Object) bool {
			return group.Name == node.GetLabels()[v1alpha1.LabelInstanceGroup]
		}), builder.WithPredicates(predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
			was, now := e.ObjectOld.(*corev1.Node), e.ObjectNew.(*corev1.Node)
			return isReady(was) != isReady(now) || was.Spec.Unschedulable != now.Spec.Unschedulable || was.Spec.ProviderID != now.Spec.ProviderID
		}})).
		Watches(&corev1.Secret{}, groups(func(group *v1alpha1.InstanceGroup, _ client.Object) bool {
			return group.Status.CurrentState == v1alpha1.GroupError
		})).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: workers,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](min(r.Poll, time.Second), r.Resync),
		}).
		Complete(r)
}

// TrimNode is a cache transform that keeps only what the controller reads of a Node.
func TrimNode(obj any) (any, error) {
	node, ok := obj.(*corev1.Node)
	if !ok {
		return obj, nil
	}
	node.ManagedFields = nil
	node.Status = corev1.NodeStatus{Conditions: []corev1.NodeCondition{readiness(node)}}
	return node, nil
}
