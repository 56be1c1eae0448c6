package disk

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/disks"
	"github.com/nebula/nebula/internal/lanes"
	"github.com/nebula/nebula/providers"
)

// discardPatience is how long a deleted Disk waits to be sure that failed launches left nothing. A dead
// account that it may never have used must not keep it, and its namespace, for ever.
const discardPatience = 5 * time.Minute

// destroy deletes the volumes of a Disk that is deleted and free, and then lets it go. No launch takes such a Disk.
// doubted is the last time that one may have been making it a volume.
func (r *Reconciler) destroy(ctx context.Context, disk *v1alpha1.Disk, doubted time.Time) (time.Duration, error) {
	err := r.deleteVolume(ctx, disk)
	if err == nil {
		if err = errors.Join(r.bury(ctx, disk), r.deleteLeftovers(ctx, disk, doubted)); r.Clock.Since(disk.DeletionTimestamp.Time) > discardPatience {
			err = nil // whatever turns up is the sweep's
		}
	}
	const failed = "deleting the volume: "
	switch {
	case err == nil:
		controllerutil.RemoveFinalizer(disk, v1alpha1.DiskFinalizer)
		return 0, client.IgnoreNotFound(r.Client.Update(ctx, disk))
	case errors.Is(err, providers.ErrThrottled):
		return lanes.Sooner(providers.RetryDelay(err), pollInterval), r.setMessage(ctx, disk, "waiting for the provider to confirm that the volume is gone")
	case strings.HasPrefix(disk.Status.Message, failed):
		// Each write brings another step at once, so an error that carries a request ID would defeat the back-off.
		return pollInterval, err
	}
	return pollInterval, errors.Join(err, r.setMessage(ctx, disk, failed+err.Error()))
}

func (r *Reconciler) deleteVolume(ctx context.Context, disk *v1alpha1.Disk) error {
	if disks.Key(disk) == "" {
		return nil
	}
	if err := r.registered(disk.Status.Provider); err != nil {
		return err
	}
	account, _ := r.Registry.Account(disks.Account(disk))
	keeper, open := account.Provider.(providers.DiskKeeper)
	if !open {
		return fmt.Errorf("account %s is not connected: %s", disks.Account(disk), r.Registry.Health(disk.Status.Provider).Problem)
	}
	return keeper.DeleteDisk(ctx, providers.DiskRef{Key: disks.Key(disk), Region: disk.Status.Region})
}

// deleteLeftovers looks in every account for what a Disk has discarded. Its tombstone does not last for ever.
func (r *Reconciler) deleteLeftovers(ctx context.Context, disk *v1alpha1.Disk, doubted time.Time) error {
	if disks.Discards(disk) <= 0 {
		return nil
	}
	var errs []error
	for _, provider := range r.Registry.Names() {
		errs = append(errs, r.registered(provider))
		for _, account := range r.Registry.Accounts(provider) {
			if keeper, ok := account.Provider.(providers.DiskKeeper); ok {
				if left := account.Capabilities.VisibilityDelay - r.Clock.Since(doubted); left > 0 {
					hidden := fmt.Errorf("%w: %s may not show a new volume yet", providers.ErrThrottled, provider)
					errs = append(errs, providers.RetryAfter(hidden, left))
					continue // the sweep deletes what shows meanwhile
				}
				volumes, err := keeper.ListDisks(ctx)
				if !disksForbidden(err) {
					errs = append(errs, err)
				}
				errs = append(errs, deleteAll(ctx, keeper, disks.Discarded(volumes, *disk)))
			}
		}
	}
	return errors.Join(errs...)
}

// disksForbidden tells an account that is not allowed disks, and so has none, from one whose key is refused altogether.
func disksForbidden(err error) bool {
	result, scope, _ := providers.Refusal(err)
	return result == v1alpha1.AttemptCredentials && scope == v1alpha1.ScopeClaim
}

// registered returns ErrThrottled until a new leader has tried to open a provider's accounts.
func (r *Reconciler) registered(provider string) error {
	if r.Registry.Health(provider).Checked {
		return nil
	}
	return providers.RetryAfter(fmt.Errorf("%w: %s is being registered", providers.ErrThrottled, provider), time.Second)
}

func deleteAll(ctx context.Context, keeper providers.DiskKeeper, volumes []providers.DiskRef) error {
	var errs []error
	for _, volume := range volumes {
		if err := keeper.DeleteDisk(ctx, volume); err != nil {
			errs = append(errs, fmt.Errorf("the empty volume %s: %w", volume.Key, err))
		}
	}
	return errors.Join(errs...)
}
