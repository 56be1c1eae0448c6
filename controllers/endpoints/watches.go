package endpoints

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/lanes"
)

const (
	workers = 8
	// indexPod finds the slices of a Pod.
	indexPod = "pod"
	// rememberedWarnings only bounds memory. One that is forgotten is said again.
	rememberedWarnings = 1024
	// eventLife is how long an API server keeps an event by default.
	eventLife = time.Hour
)

// SetupWithManager registers the controller. The manager's cache must hold only Nebula's own EndpointSlices.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager) error {
	r.ports, r.warned = &allocator{PortRange: r.Ports, cache: r.Client, live: r.Live}, utilcache.NewLRUExpireCache(rememberedWarnings)
	err := mgr.GetFieldIndexer().IndexField(ctx, &discoveryv1.EndpointSlice{}, indexPod, func(slice client.Object) []string {
		return []string{podOf(slice).Name}
	})
	if err != nil {
		return err
	}
	b := ctrl.NewControllerManagedBy(mgr).Named("endpoints").
		WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
		Watches(&discoveryv1.EndpointSlice{}, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, slice client.Object) []ctrl.Request {
			return []ctrl.Request{podOf(slice)}
		})).
		Watches(&v1alpha1.NodeClaim{}, handler.EnqueueRequestsFromMapFunc(r.claimChanged)).
		Watches(&corev1.Service{}, handler.EnqueueRequestsFromMapFunc(r.selectedBy)).
		WatchesRawSource(source.Kind[client.Object](r.Gateways, &corev1.Pod{}, handler.EnqueueRequestsFromMapFunc(r.routed)))
	return r.Pods.Watch(b, handler.EnqueueRequestsFromMapFunc(r.podChanged)).Complete(r)
}

func podOf(slice client.Object) ctrl.Request {
	owner := ptr.Deref(metav1.GetControllerOfNoCopy(slice), metav1.OwnerReference{})
	return ctrl.Request{NamespacedName: client.ObjectKey{Namespace: slice.GetNamespace(), Name: owner.Name}}
}

func (r *Reconciler) podChanged(ctx context.Context, pod client.Object) []ctrl.Request {
	claim, err := claims.ForPod(ctx, r.Client, pod, client.UnsafeDisableDeepCopy)
	if err == nil && !r.concerns(ctx, pod, claim) {
		return nil
	}
	return []ctrl.Request{{NamespacedName: client.ObjectKeyFromObject(pod)}}
}

func (r *Reconciler) claimChanged(ctx context.Context, obj client.Object) []ctrl.Request {
	claim := obj.(*v1alpha1.NodeClaim)
	if pod, err := r.Pods.Get(ctx, claims.PodKey(claim)); err == nil && (pod == nil || !r.concerns(ctx, pod, claim)) {
		return nil
	}
	return []ctrl.Request{{NamespacedName: claims.PodKey(claim)}}
}

// concerns reports whether a Pod, whose claim may be nil, has anything to do with the gateway. Most have not.
func (r *Reconciler) concerns(ctx context.Context, pod client.Object, claim *v1alpha1.NodeClaim) bool {
	if claim != nil && claims.Relayed(claim) {
		return true
	}
	services, err := r.servicesOf(ctx, pod)
	return err != nil || len(services) > 0
}

// selectedBy is asked about a Service both as it was and as it is.
func (r *Reconciler) selectedBy(ctx context.Context, obj client.Object) (requests []ctrl.Request) {
	service := obj.(*corev1.Service)
	if !hasSelector(service) {
		return nil
	}
	pods, err := r.Pods.List(ctx, client.InNamespace(service.Namespace), client.MatchingLabels(service.Spec.Selector))
	if err != nil {
		lanes.Report(ctx, err)
	}
	for i := range pods {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&pods[i])})
	}
	return requests
}

// routed returns every Pod that the gateway leads to.
func (r *Reconciler) routed(ctx context.Context, _ client.Object) (requests []ctrl.Request) {
	var list v1alpha1.NodeClaimList
	if err := r.Client.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		lanes.Report(ctx, err)
	}
	for i := range list.Items {
		if claim := &list.Items[i]; len(claim.Status.Routes) > 0 {
			requests = append(requests, ctrl.Request{NamespacedName: claims.PodKey(claim)})
		}
	}
	return requests
}
