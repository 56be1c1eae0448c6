// Package endpoints makes Services reach the Pods on instances. Each port of such a Pod gets a route in its
// NodeClaim, which the gateway opens, and each Service that selects the Pod gets an EndpointSlice that leads there.
// A Pod is thus one endpoint, like the local Pods beside it, and the cluster's own proxy does the balancing.
package endpoints

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/lanes"
	"github.com/nebula/nebula/internal/podcache"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/providers"
)

// +kubebuilder:rbac:groups="",resources=services,verbs=get;list;watch
// +kubebuilder:rbac:groups=discovery.k8s.io,resources=endpointslices,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=nodeclaims;nodeclaims/status,verbs=update

// Reconciler publishes Pods. A request names one.
type Reconciler struct {
	Client client.Client
	// Live is uncached. No port is taken for free on the cache's word.
	Live client.Reader
	Pods *podcache.Cache
	// Gateways holds the gateway's Pods.
	Gateways cache.Cache
	Registry *providers.Registry
	Recorder events.EventRecorder
	// Ports are those that routes may have.
	Ports PortRange

	ports  *allocator
	warned *utilcache.LRUExpireCache
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	pod, err := r.Pods.Get(ctx, req.NamespacedName)
	if err != nil {
		return ctrl.Result{}, err
	}
	var wanted []*discoveryv1.EndpointSlice
	if pod != nil {
		if wanted, err = r.slicesOf(ctx, pod); err != nil {
			return lanes.Retry(err)
		}
	}
	return lanes.Retry(r.publish(ctx, req.NamespacedName, wanted))
}

// slicesOf saves a Pod's routes, and only then returns the slices that rely on them.
func (r *Reconciler) slicesOf(ctx context.Context, pod *corev1.Pod) (wanted []*discoveryv1.EndpointSlice, _ error) {
	claim, err := claims.ForPod(ctx, r.Client, pod)
	if err != nil || !claims.Serves(claim, pod) || claim.Status.Phase != v1alpha1.ClaimBound || podspec.Finished(pod) {
		return nil, err
	}
	if driver, _ := r.Registry.Driver(claim.Spec.Provider); !reachable(driver) {
		return nil, nil
	}
	services, err := r.reaching(ctx, pod)
	if err != nil {
		return nil, err
	}
	routes, err := r.route(ctx, claim, pod, services)
	if err != nil || len(routes) == 0 {
		return nil, err
	}
	var gateways corev1.PodList
	if err := r.Gateways.List(ctx, &gateways, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	gateway := choose(gateways.Items, pod)
	for _, service := range services {
		if gateway == nil {
			r.warn(service, reasonNoGateway, "Nebula's Pods are out of reach until a Pod of the Deployment nebula-gateway is ready; see the Helm value gateway.enabled")
			continue
		}
		wanted = append(wanted, newSlices(service, pod, routes, gateway)...)
	}
	return wanted, nil
}

func reachable(driver providers.Driver) bool {
	_, ok := driver.(providers.Tunneler)
	return ok
}

// route gives the claim one route for each port that the Services want, and no other.
func (r *Reconciler) route(ctx context.Context, claim *v1alpha1.NodeClaim, pod *corev1.Pod, services []*corev1.Service) (routes []v1alpha1.Route, _ error) {
	for _, service := range services {
		for _, servicePort := range service.Spec.Ports {
			port, ok := targetPort(servicePort, pod)
			if _, routed := gatewayPort(routes, port); !ok || routed {
				continue
			}
			if len(routes) == v1alpha1.MaxRoutes {
				r.warn(service, reasonTooManyPorts, "Services reach at most %d ports of one of Nebula's Pods; the others are left out", v1alpha1.MaxRoutes)
				continue
			}
			gatewayPort, routed := gatewayPort(claim.Status.Routes, port)
			if !routed {
				var err error
				if gatewayPort, err = r.ports.take(ctx, claim, port); errors.Is(err, errNoPorts) {
					r.warn(service, reasonTooManyPorts, "%v", err)
					return nil, err
				} else if err != nil {
					return nil, err
				}
			}
			routes = append(routes, v1alpha1.Route{Port: port, GatewayPort: gatewayPort})
		}
	}
	slices.SortFunc(routes, func(a, b v1alpha1.Route) int { return cmp.Compare(a.Port, b.Port) })
	if len(routes)+len(claim.Spec.ClusterAccess) > 0 && claims.MarkRelayed(claim) {
		if err := r.Client.Update(ctx, claim); err != nil {
			return nil, client.IgnoreNotFound(err)
		}
	}
	if slices.Equal(routes, claim.Status.Routes) {
		return routes, nil
	}
	claim.Status.Routes = routes
	if err := r.Client.Status().Update(ctx, claim); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	r.ports.keepOnly(claim)
	return routes, nil
}

// publish makes a Pod's slices the wanted ones.
func (r *Reconciler) publish(ctx context.Context, pod client.ObjectKey, wanted []*discoveryv1.EndpointSlice) error {
	var existing discoveryv1.EndpointSliceList
	if err := r.Client.List(ctx, &existing, client.InNamespace(pod.Namespace), client.MatchingFields{indexPod: pod.Name}); err != nil {
		return err
	}
	var errs []error
	for i := range existing.Items {
		has := &existing.Items[i]
		at := slices.IndexFunc(wanted, func(want *discoveryv1.EndpointSlice) bool { return want.Name == has.Name })
		if at < 0 {
			errs = append(errs, client.IgnoreNotFound(r.Client.Delete(ctx, has)))
			continue
		}
		want := has.DeepCopy()
		want.Labels, want.Ports, want.Endpoints = wanted[at].Labels, wanted[at].Ports, wanted[at].Endpoints
		if wanted = slices.Delete(wanted, at, at+1); !equality.Semantic.DeepEqual(has, want) {
			errs = append(errs, client.IgnoreNotFound(r.Client.Update(ctx, want)))
		}
	}
	for _, want := range wanted {
		// One that exists is on its way to the cache.
		if err := r.Client.Create(ctx, want); !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
			errs = append(errs, client.IgnoreAlreadyExists(err))
		}
	}
	return errors.Join(errs...)
}
