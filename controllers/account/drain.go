package account

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/disks"
	"github.com/nebula/nebula/providers"
)

// draining reports whether a retired account is still open.
func (s *slot) draining() bool {
	for _, a := range s.accounts {
		if a.retired {
			return true
		}
	}
	return false
}

// empty reports whether an account has no claim or Disk, and no orphan that a sweep has yet to end.
func (s *slot) empty(ctx context.Context, a *account) (bool, error) {
	cached, err := claims.ByProvider.List(ctx, s.Cache, a.ref.Provider)
	uses := func(claim v1alpha1.NodeClaim) bool { return claims.Account(&claim) == a.ref }
	if err != nil || slices.ContainsFunc(cached, uses) {
		return false, err
	}
	var live v1alpha1.NodeClaimList
	if err := s.Live.List(ctx, &live); err != nil || slices.ContainsFunc(live.Items, uses) {
		return false, err
	}
	var stored v1alpha1.DiskList
	stores := func(disk v1alpha1.Disk) bool { return disks.Account(&disk) == a.ref }
	for _, reader := range []client.Reader{s.Cache, s.Live} {
		if err := reader.List(ctx, &stored); err != nil || slices.ContainsFunc(stored.Items, stores) {
			return false, err
		}
	}
	if a.provider == nil {
		return true, nil
	}
	// An account that no longer answers may have been deleted; with no claim, it is not worth keeping forever.
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	instances, _ := providers.ListReachable(ctx, a.provider)
	if keeper, ok := a.provider.(providers.DiskKeeper); ok {
		if volumes, _ := keeper.ListDisks(ctx); len(disks.Discarded(volumes, stored.Items...)) > 0 {
			return false, nil
		}
	}
	// Under another region's name, the same cluster may go on running claimed instances.
	claimed := sets.New[types.UID]()
	for _, claim := range live.Items {
		claimed.Insert(claim.UID)
	}
	return !slices.ContainsFunc(instances, func(i providers.Instance) bool { return !claimed.Has(i.Key.Claim) }), nil
}

func (s *slot) close(ctx context.Context, a *account) error {
	if cleaner, ok := a.provider.(providers.Cleaner); ok {
		// What it removes costs nothing, so a failure does not keep the credentials around.
		if err := cleaner.CleanUp(ctx); err != nil {
			log.FromContext(ctx).Error(err, "could not tidy up the account", "account", a.ref)
		}
	}
	if err := s.Live.Delete(ctx, a.secret(s.Namespace)); client.IgnoreNotFound(err) != nil {
		return err
	}
	if a.provider != nil {
		s.Registry.Remove(a.ref)
		a.stop()
	}
	delete(s.accounts, a.ref.ID)
	log.FromContext(ctx).Info("closed account", "account", a.ref)
	return nil
}
