package ledger

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/planner"
	"github.com/nebula/nebula/providers"
)

// Permit says whether a saved claim may be launched. Its errors are those of a provider's Launch.
//
// It keeps limits exact across a change of leader. A leader launches only if it still leads after the claim
// was saved, so the next one has that claim in its ledger. A claim that an old leader saved too late for
// that is launched by nobody until it has been checked against the limits here.
func (l *Ledger) Permit(ctx context.Context, claim *v1alpha1.NodeClaim) error {
	pool, queue := &v1alpha1.NodePool{}, &v1alpha1.Queue{}
	for name, obj := range map[*string]client.Object{&claim.Spec.PoolRef: pool, &claim.Spec.QueueRef: queue} {
		if err := l.Cache.Get(ctx, client.ObjectKey{Name: *name}, obj); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("%w: %w", providers.ErrThrottled, err)
		}
	}
	limits := [2]planner.Usage{planner.PoolLimit(&pool.Spec), planner.QueueLimit(&queue.Spec)}
	if limits == [2]planner.Usage{planner.Unlimited, planner.Unlimited} {
		return nil
	}
	if err := l.covers(claim, limits); err != nil {
		return err
	}
	if err := l.Leading(ctx); err != nil {
		return fmt.Errorf("%w: %w", providers.ErrThrottled, err)
	}
	return nil
}

func (l *Ledger) covers(claim *v1alpha1.NodeClaim, limits [2]planner.Usage) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.update(claim)
	if e != nil && e.promised == claim.Spec.Attempt {
		return nil
	}
	own := l.holdings[claim.UID]
	if own == nil || !l.Ready() {
		return providers.RetryAfter(fmt.Errorf("%w: the claim has not been counted against its limits yet", providers.ErrThrottled), 100*time.Millisecond)
	}
	for i, key := range keysOf(own.Pool, own.Queue) {
		if _, over := own.Usage.Exceeds(limits[i].Minus(l.book(key).Used).Plus(own.Usage)); over {
			return providers.WithScope(fmt.Errorf("%w: %s has no room for it any more", providers.ErrQuota, key), v1alpha1.ScopeClaim)
		}
	}
	return nil
}
