package nodeclaim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/lanes"
	"github.com/nebula/nebula/internal/metrics"
	"github.com/nebula/nebula/providers"
)

// sweeper compares each account's instances with the claims. It ends the instances that no claim
// wants, and has a look taken at the claims whose instance is missing. A request names an account.
type sweeper struct {
	*Reconciler
	lanes *lanes.Runner
}

func (s *sweeper) setup(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).Named("sweep").
		WatchesRawSource(s.lanes).
		WatchesRawSource(lanes.EveryAccount(s.Registry)).
		Complete(s)
}

func (s *sweeper) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	account, ok := s.Registry.Account(lanes.AccountOf(req))
	if ok && !s.lanes.Busy(req) {
		s.lanes.Go(ctx, req, account.Ref.String(), func(ctx context.Context) (time.Duration, error) {
			return s.SweepInterval, s.sweep(ctx, account)
		})
	}
	return ctrl.Result{}, nil
}

func (s *sweeper) sweep(ctx context.Context, account providers.Account) (err error) {
	// An instance whose claim ends during the sweep looks like an orphan. Ending it again is harmless, but it raises no alarm.
	earlier, err := claims.ByProvider.List(ctx, s.Client, account.Ref.Provider)
	if err != nil {
		return err
	}
	// The cloud is listed first. A claim is saved before its launch, so every instance on this list
	// has its claim on any later list, however young it is.
	instances, listErr := account.ListReachable(ctx)
	defer func() { metrics.Swept(account.Ref.Provider, errors.Join(listErr, err)) }()
	if listErr != nil && len(instances) == 0 {
		return fmt.Errorf("listing instances: %w", listErr)
	}
	cached, err := claims.ByProvider.List(ctx, s.Client, account.Ref.Provider)
	if err != nil {
		return err
	}
	if listErr == nil {
		s.suspectMissing(account, instances, cached)
	} else {
		log.FromContext(ctx).Error(listErr, "sweeping only the regions that answer")
	}

	instances = s.orphans(instances, cached)
	if len(instances) == 0 {
		return nil
	}
	var live v1alpha1.NodeClaimList
	if err := s.Live.List(ctx, &live); err != nil {
		return err
	}
	instances = s.orphans(instances, live.Items)
	metrics.Orphaned(account.Ref.Provider, s.orphans(slices.Clone(instances), earlier))
	var errs []error
	for _, orphan := range instances {
		log.FromContext(ctx).Info("terminating an instance that no claim wants", "instance", orphan.ID, "region", orphan.Region)
		if err := account.Terminate(ctx, orphan.Ref); err != nil {
			errs = append(errs, fmt.Errorf("terminating orphan %s: %w", orphan.ID, err))
		}
	}
	return errors.Join(errs...)
}

// suspectMissing decides nothing: absence from a list only earns a claim a direct look-up.
func (s *sweeper) suspectMissing(account providers.Account, instances []providers.Instance, all []v1alpha1.NodeClaim) {
	held := make(map[providers.Key]bool, len(instances))
	for _, instance := range instances {
		held[instance.Key] = held[instance.Key] || instance.State == providers.Held
	}
	for i := range all {
		claim := &all[i]
		key := claims.Instance(s.InstallID, claim).Key
		if claim.Status.Phase == v1alpha1.ClaimBound && claims.Account(claim) == account.Ref && !held[key] {
			s.Registry.Notify(providers.Event{Kind: providers.InstanceChanged, Key: key})
		}
	}
}

// orphans returns this install's instances that no claim accounts for.
func (s *sweeper) orphans(instances []providers.Instance, all []v1alpha1.NodeClaim) []providers.Instance {
	byUID := make(map[types.UID]*v1alpha1.NodeClaim, len(all))
	for i := range all {
		byUID[all[i].UID] = &all[i]
	}
	return slices.DeleteFunc(instances, func(instance providers.Instance) bool {
		return instance.Key.Install != s.InstallID || wants(byUID[instance.Key.Claim], instance)
	})
}

// wants reports whether an instance is, or may turn out to be, the one of a claim's current attempt.
func wants(claim *v1alpha1.NodeClaim, instance providers.Instance) bool {
	return claim != nil && claim.Spec.Attempt == instance.Key.Attempt &&
		!claim.Refused() && claim.Status.Phase != v1alpha1.ClaimTerminated &&
		(claim.Status.InstanceID == "" || claim.Status.InstanceID == instance.ID)
}
