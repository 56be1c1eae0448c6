// Package virtualnode keeps one Node, and its Lease, for each provider that has an account.
package virtualnode

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/lanes"
	"github.com/nebula/nebula/providers"
)

// +kubebuilder:rbac:groups="",resources=nodes,verbs=list;watch;create
// +kubebuilder:rbac:groups="",resources=nodes,verbs=get;patch;delete,resourceNames=nebula-aws;nebula-fake;nebula-kubernetes;nebula-modal
// +kubebuilder:rbac:groups="",resources=nodes/status,verbs=patch,resourceNames=nebula-aws;nebula-fake;nebula-kubernetes;nebula-modal
// +kubebuilder:rbac:groups=coordination.k8s.io,resources=leases,verbs=create
// +kubebuilder:rbac:groups=coordination.k8s.io,resources=leases,verbs=get;update,resourceNames=nebula-aws;nebula-fake;nebula-kubernetes;nebula-modal

// renewInterval is a kubelet's: a quarter of the Lease's duration.
const renewInterval = 10 * time.Second

// Reconciler keeps the virtual nodes. A request names a provider.
type Reconciler struct {
	Cache client.Reader
	// Live is uncached, because a Node that loses its label also drops out of the cache.
	Live      client.Client
	Registry  *providers.Registry
	Clock     clock.Clock
	Namespace string
	// Address and Port are where the API server finds this replica's kubelet API.
	Address string
	Port    int32
}

// SetupWithManager registers the controller.
func (r *Reconciler) SetupWithManager(mgr ctrl.Manager) error {
	byLabel := func(label string) handler.EventHandler {
		return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []ctrl.Request {
			return r.request(obj.GetLabels()[label])
		})
	}
	return ctrl.NewControllerManagedBy(mgr).Named("virtualnode").
		Watches(&corev1.Node{}, byLabel(v1alpha1.LabelProvider)).
		Watches(&corev1.Secret{}, byLabel(v1alpha1.LabelAccountOf)).
		Watches(&v1alpha1.NodeClaim{}, handler.EnqueueRequestsFromMapFunc(r.unprotected)).
		Complete(r)
}

// unprotected asks for a claim's provider if its node has no finalizer yet. The finalizer's removal waits
// for the next heartbeat, so that Pods which come and go cost few writes.
func (r *Reconciler) unprotected(ctx context.Context, claim client.Object) []ctrl.Request {
	provider, node := claim.(*v1alpha1.NodeClaim).Spec.Provider, &corev1.Node{}
	err := r.Cache.Get(ctx, client.ObjectKey{Name: v1alpha1.VirtualNodeName(provider)}, node, client.UnsafeDisableDeepCopy)
	if err == nil && controllerutil.ContainsFinalizer(node, v1alpha1.NodeFinalizer) {
		return nil
	}
	return r.request(provider)
}

func (r *Reconciler) request(provider string) []ctrl.Request {
	if _, ok := r.Registry.Driver(provider); !ok {
		return nil
	}
	return []ctrl.Request{{NamespacedName: client.ObjectKey{Name: provider}}}
}

// Reconcile goes by stored accounts and claims rather than by the registry. Deleting a Node deletes its
// Pods, so a cloud that is unreachable when the manager starts must not cost a provider its node.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	provider := req.Name
	var accounts corev1.SecretList
	if err := r.Cache.List(ctx, &accounts, client.InNamespace(r.Namespace), client.MatchingLabels{v1alpha1.LabelAccountOf: provider}); err != nil {
		return ctrl.Result{}, err
	}
	open, err := claims.ByProvider.List(ctx, r.Cache, provider, client.Limit(1))
	if err != nil {
		return ctrl.Result{}, err
	}
	if len(accounts.Items)+len(open) == 0 {
		return ctrl.Result{}, r.removeNode(ctx, provider)
	}

	node, err := r.ensureNode(ctx, provider, len(open) > 0)
	if err == nil {
		err = r.renewLease(ctx, node)
	}
	if err != nil {
		// Not the controller's back-off, which grows past the time it takes a node to be declared dead.
		lanes.Report(ctx, fmt.Errorf("keeping node %s: %w", v1alpha1.VirtualNodeName(provider), err))
		return ctrl.Result{RequeueAfter: time.Second}, nil
	}
	return ctrl.Result{RequeueAfter: renewInterval}, nil
}
