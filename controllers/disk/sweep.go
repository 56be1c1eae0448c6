package disk

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/disks"
	"github.com/nebula/nebula/internal/lanes"
	"github.com/nebula/nebula/providers"
)

// idleSweeps is how many intervals pass between two sweeps of an account that has nothing to do with disks.
const idleSweeps = 10

// sweeper compares each account's volumes with the Disks. It deletes those that failed launches left,
// reports those that no Disk knows of, and notices a lost one that is back. A request names an account.
type sweeper struct {
	*Reconciler
	lanes *lanes.Runner
	// reported holds the DiskRef of each orphan that has been logged.
	reported sync.Map
}

func (s *sweeper) setup(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).Named("disksweep").
		WatchesRawSource(s.lanes).
		Watches(&v1alpha1.Disk{}, handler.Funcs{
			UpdateFunc: func(_ context.Context, e event.UpdateEvent, queue lanes.Queue) {
				if before := e.ObjectOld.(*v1alpha1.Disk); disks.Key(before) != disks.Key(e.ObjectNew.(*v1alpha1.Disk)) {
					queue.Add(lanes.RequestFor(disks.Account(before)))
				}
			},
		}).
		WatchesRawSource(lanes.EveryAccount(s.Registry)).
		Complete(s)
}

func (s *sweeper) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	account, _ := s.Registry.Account(lanes.AccountOf(req))
	if keeper, ok := account.Provider.(providers.DiskKeeper); ok && !s.lanes.Busy(req) {
		s.lanes.Go(ctx, req, account.Ref.String(), func(ctx context.Context) (time.Duration, error) { return s.sweep(ctx, account.Ref, keeper) })
	}
	return ctrl.Result{}, nil
}

func (s *sweeper) sweep(ctx context.Context, account providers.AccountRef, keeper providers.DiskKeeper) (time.Duration, error) {
	// Read before the cloud is, so that a Disk is found again only on a list that is newer than its loss.
	var cached v1alpha1.DiskList
	if err := s.Client.List(ctx, &cached); err != nil {
		return 0, err
	}
	volumes, listErr := keeper.ListDisks(ctx)
	used := slices.ContainsFunc(cached.Items, func(disk v1alpha1.Disk) bool { return disks.Account(&disk) == account })
	if !used && len(volumes) == 0 && (listErr == nil || errors.Is(listErr, providers.ErrCredentials)) {
		return idleSweeps * s.SweepInterval, nil // an account need not be allowed disks
	}
	if listErr != nil {
		log.FromContext(ctx).Error(listErr, "sweeping only the volumes that could be listed")
	}
	late, err := s.sortOrphans(ctx, account, disks.Orphans(volumes, cached.Items))
	err = errors.Join(err, s.findLost(ctx, volumes, cached.Items))
	deleteErr := deleteAll(ctx, keeper, append(late, disks.Discarded(volumes, cached.Items...)...))
	if errors.Is(deleteErr, providers.ErrThrottled) {
		return min(pollInterval, s.SweepInterval), err
	}
	return s.SweepInterval, errors.Join(err, deleteErr)
}

// sortOrphans returns the volumes that were made too late for a Disk that was deleted. It only reports the others:
// a record can be lost, to a restore or with its finalizer, and files cannot be got back.
func (s *sweeper) sortOrphans(ctx context.Context, account providers.AccountRef, suspects []providers.DiskRef) ([]providers.DiskRef, error) {
	suspects = slices.DeleteFunc(suspects, func(volume providers.DiskRef) bool {
		_, reported := s.reported.Load(volume)
		return reported
	})
	if len(suspects) == 0 {
		return nil, nil
	}
	var live v1alpha1.DiskList
	if err := s.Live.List(ctx, &live); err != nil {
		return nil, err
	}
	suspects = disks.Orphans(suspects, live.Items)
	// Read last, since a Disk has its tombstone before it goes.
	late, err := s.buried(ctx, suspects)
	if err != nil {
		return nil, err
	}
	for _, orphan := range slices.DeleteFunc(suspects, late.Has) {
		s.reported.Store(orphan, true)
		log.FromContext(ctx).Info("keeping a volume that no Disk knows of; it is billed until you delete it at the provider",
			"account", account, "region", orphan.Region, "key", orphan.Key)
	}
	return late.UnsortedList(), nil
}

// findLost gives a Lost Disk back its volume, which an administrator may have restored under the same key.
func (s *sweeper) findLost(ctx context.Context, volumes []providers.DiskRef, all []v1alpha1.Disk) error {
	var errs []error
	for i := range all {
		disk := &all[i]
		if disk.Status.Phase == v1alpha1.DiskLost && slices.Contains(volumes, providers.DiskRef{Key: disks.Key(disk), Region: disk.Status.Region}) {
			errs = append(errs, s.save(ctx, disk, func(status *v1alpha1.DiskStatus) { status.Phase, status.Message = v1alpha1.DiskBound, "" }))
		}
	}
	return errors.Join(errs...)
}
