package ledger

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/nebula/nebula/internal/lanes"
)

// Source enqueues the name of each pool, or each queue, a delay after its book changes. The delay gathers a burst.
func (l *Ledger) Source(kind Kind, delay time.Duration) source.Source {
	return source.Func(func(_ context.Context, queue lanes.Queue) error {
		l.Listen(Listener{Changed: func(key Key) {
			if key.Kind == kind && key.Name != "" {
				queue.AddAfter(reconcile.Request{NamespacedName: client.ObjectKey{Name: key.Name}}, delay)
			}
		}})
		return nil
	})
}

// Await waits until the ledger is Ready.
func (l *Ledger) Await(ctx context.Context) error {
	select {
	case <-l.ready:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
