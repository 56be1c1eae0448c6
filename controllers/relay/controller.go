// Package relay runs in each replica of the gateway, and keeps its routes in step with the NodeClaims. It reads
// nothing that a tenant can write, writes nothing, and does not need the manager to be running.
package relay

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/accountstore"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/gateway"
	"github.com/nebula/nebula/internal/lanes"
	"github.com/nebula/nebula/providers"
)

// +kubebuilder:rbac:groups="",resources=services,verbs=get;list;watch

// Reconciler has one worker. A request names a claim.
type Reconciler struct {
	Cache     client.Reader
	Gateway   *gateway.Gateway
	Registry  *providers.Registry
	Namespace string
	InstallID string

	accounts map[providers.AccountRef]*account
	tried    sync.Map
	ready    atomic.Bool
}

// SetupWithManager registers the controller.
func (r *Reconciler) SetupWithManager(mgr ctrl.Manager) error {
	r.accounts = map[providers.AccountRef]*account{}
	return ctrl.NewControllerManagedBy(mgr).Named("relay").
		For(&v1alpha1.NodeClaim{}).
		Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, secret client.Object) []ctrl.Request {
			if secret.GetLabels()[v1alpha1.LabelAccountOf] == "" && secret.GetName() != accountstore.InstallKeyName {
				return nil
			}
			requests, err := r.relayed(ctx)
			if err != nil {
				lanes.Report(ctx, err)
			}
			return requests
		})).
		Complete(r)
}

func (r *Reconciler) relayed(ctx context.Context) (requests []ctrl.Request, _ error) {
	var list v1alpha1.NodeClaimList
	err := r.Cache.List(ctx, &list, client.UnsafeDisableDeepCopy)
	for i := range list.Items {
		if claim := &list.Items[i]; r.relays(claim) {
			requests = append(requests, ctrl.Request{NamespacedName: claims.Key(claim)})
		}
	}
	return requests, err
}

// relays reports whether a claim has an instance that the gateway must reach. One that has lost its last route may still have connections.
func (r *Reconciler) relays(claim *v1alpha1.NodeClaim) bool {
	driver, _ := r.Registry.Driver(claim.Spec.Provider)
	_, reachable := driver.(providers.Tunneler)
	return reachable && claims.Held(claim) && claim.Status.Phase != v1alpha1.ClaimTerminated &&
		(claims.Relayed(claim) || r.Gateway.Has(claim.Name))
}

// Check fails until every claim that was there at the start has had its turn, so that no Service is sent to a closed port.
func (r *Reconciler) Check(req *http.Request) error {
	if r.ready.Load() {
		return nil
	}
	requests, err := r.relayed(req.Context())
	if err != nil {
		return err
	}
	for _, request := range requests {
		if _, tried := r.tried.Load(request); !tried {
			return errors.New("the routes are being opened")
		}
	}
	r.ready.Store(true)
	r.tried.Clear()
	return nil
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	if !r.ready.Load() {
		defer r.tried.Store(req, true)
	}
	claim := &v1alpha1.NodeClaim{}
	if err := r.Cache.Get(ctx, req.NamespacedName, claim); client.IgnoreNotFound(err) != nil {
		return ctrl.Result{}, err
	} else if err != nil || !r.relays(claim) {
		r.Gateway.Remove(req.Name)
		r.leaveAccounts(req.Name, providers.AccountRef{})
		return ctrl.Result{}, nil
	}
	account, err := r.join(ctx, claim)
	if err != nil {
		return ctrl.Result{}, err
	}
	target := gateway.Target{Pod: claims.PodKey(claim).String(), Ref: claims.Instance(r.InstallID, claim), Account: account, Routes: claim.Status.Routes}
	if len(claim.Spec.ClusterAccess) > 0 {
		target.Resolve = func(ctx context.Context, called netip.AddrPort) (string, error) {
			return resolve(ctx, r.Cache, claim, called)
		}
	}
	defer r.leaveAccounts(claim.Name, claims.Account(claim)) // a claim that is made again may have another
	return ctrl.Result{}, r.Gateway.Set(claim.Name, target)
}
