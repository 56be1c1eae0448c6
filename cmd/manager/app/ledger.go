package app

import (
	"context"
	"errors"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/internal/ledger"
	"github.com/nebula/nebula/internal/metrics"
	"github.com/nebula/nebula/internal/notebook"
	"github.com/nebula/nebula/internal/uninstall"
)

// addLedger starts the leader's ledger, and publishes its metrics.
func addLedger(ctx context.Context, mgr ctrl.Manager, live client.Client, o Options) (*ledger.Ledger, error) {
	leading, err := leadership(ctx, live, o)
	if err != nil {
		return nil, err
	}
	books := ledger.New(ledger.Options{
		Cache: mgr.GetCache(), Live: live, Clock: clock.RealClock{}, Leading: leading, SaveInterval: o.SpendInterval,
		Journal: &ledger.Journal{Notebook: notebook.Notebook{Client: live, Namespace: o.Namespace}, Pause: o.StatusDelay},
	})
	return books, errors.Join(metrics.Publish(books), mgr.Add(books))
}

// leadership returns a check that the Lease still has the holder that it has now, just after our election.
// A leader that was paused runs on for some seconds before it learns that it has been replaced.
func leadership(ctx context.Context, live client.Reader, o Options) (func(context.Context) error, error) {
	holder := func(ctx context.Context) (string, error) {
		if !o.LeaderElect {
			return "", nil
		}
		var lease coordinationv1.Lease
		if err := live.Get(ctx, client.ObjectKey{Namespace: o.Namespace, Name: uninstall.LeaderLease}, &lease); err != nil {
			return "", fmt.Errorf("reading the leader's Lease: %w", err)
		}
		return ptr.Deref(lease.Spec.HolderIdentity, ""), nil
	}
	self, err := holder(ctx)
	return func(ctx context.Context) error {
		current, err := holder(ctx)
		if err == nil && current != self {
			return errors.New("this manager is no longer the leader")
		}
		return err
	}, err
}
