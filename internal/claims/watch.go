package claims

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nebula/nebula/api/v1alpha1"
)

// WatchPods returns a handler that enqueues what a Pod's cached claim calls for. No event is lost on a Pod
// whose claim is not cached yet, provided that the controller watches claims too.
func WatchPods(cache client.Reader, requests func(*v1alpha1.NodeClaim) []reconcile.Request) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, pod client.Object) []reconcile.Request {
		claim, _ := ForPod(ctx, cache, pod, client.UnsafeDisableDeepCopy) // the only error is a cache that is stopping
		if claim == nil {
			return nil
		}
		return requests(claim)
	})
}

// Itself is for WatchPods. It asks for the claim, if that is one of a controller's own.
func Itself(own func(*v1alpha1.NodeClaim) bool) func(*v1alpha1.NodeClaim) []reconcile.Request {
	return func(claim *v1alpha1.NodeClaim) []reconcile.Request {
		if !own(claim) {
			return nil
		}
		return []reconcile.Request{{NamespacedName: Key(claim)}}
	}
}

// WatchCrews returns a handler that enqueues every member of a gang when its crew has reached a stage.
func WatchCrews(cache client.Reader, reached func(Crew) bool, key func(*v1alpha1.NodeClaim) client.ObjectKey) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, obj client.Object) []reconcile.Request {
		crew, err := CrewOf(ctx, cache, obj.(*v1alpha1.NodeClaim))
		if err != nil || len(crew) == 0 || !reached(crew) {
			return nil // the only error is a cache that is stopping
		}
		requests := make([]reconcile.Request, len(crew))
		for i := range crew {
			requests[i].NamespacedName = key(&crew[i])
		}
		return requests
	})
}
