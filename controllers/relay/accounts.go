package relay

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/accountstore"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/gateway"
	"github.com/nebula/nebula/providers"
)

// account is open for as long as it has a claim, so that the gateway keeps no credentials which it does not need.
type account struct {
	*gateway.Account
	version string
	end     context.CancelFunc
	claims  sets.Set[string]
}

// close takes effect after the last connection that the account carries.
func (a *account) close() {
	go func() {
		a.Wait()
		a.end()
	}()
}

// join returns a claim's account under its latest settings.
func (r *Reconciler) join(ctx context.Context, claim *v1alpha1.NodeClaim) (*gateway.Account, error) {
	ref := claims.Account(claim)
	current := r.accounts[ref]
	config, version, err := accountstore.Read(ctx, r.Cache, r.Namespace, ref)
	if current != nil && (err != nil || version == current.version) {
		current.claims.Insert(claim.Name)
		return current.Account, nil //nolint:nilerr // The manager puts a deleted Secret back.
	} else if err != nil {
		return nil, err
	}
	config.InstallID, config.Log = r.InstallID, log.Log.WithName(ref.Provider)
	driver, _ := r.Registry.Driver(ref.Provider)
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	tunnels, err := driver.(providers.Tunneler).OpenTunnels(life, config)
	if err != nil {
		end()
		return nil, fmt.Errorf("opening account %s: %w", ref, err)
	}
	opened := &account{Account: &gateway.Account{Tunnels: tunnels}, version: version, end: end, claims: sets.New(claim.Name)}
	if current != nil {
		opened.claims = current.claims.Insert(claim.Name)
		current.close()
	}
	r.accounts[ref] = opened
	return opened.Account, nil
}

// leaveAccounts takes a claim out of every account but one, and closes any that it was the last of.
func (r *Reconciler) leaveAccounts(claim string, except providers.AccountRef) {
	for ref, a := range r.accounts {
		if ref != except && a.claims.Delete(claim).Len() == 0 {
			a.close()
			delete(r.accounts, ref)
		}
	}
}
