package placement

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/planner"
)

// regroupLimit is the longest that a pool and a queue wait for a gang that is failing over.
const regroupLimit = 30 * time.Second

// launch is a gang's attempt, while its members are gated and off the board. If it gets too few instances, its
// claims are given up one by one and the gang has no ticket until the last is, so what the first ones free would
// go to those behind it.
type launch struct {
	pool, queue string
	// away are the members that have neither applied again nor been ungated.
	away map[types.NamespacedName]v1alpha1.PodReference
	// until is zero while the launch may still succeed.
	until time.Time
}

// launching is told of a gated Pod whose claim has not been given up.
func (b *board) launching(spec *v1alpha1.NodeClaimSpec) {
	if spec.Gang == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	l := b.launches[spec.Gang.Launch]
	if l == nil {
		l = &launch{pool: spec.PoolRef, queue: spec.QueueRef, away: map[types.NamespacedName]v1alpha1.PodReference{}}
		b.launches[spec.Gang.Launch] = l
	}
	l.away[types.NamespacedName{Namespace: spec.PodRef.Namespace, Name: spec.PodRef.Name}] = spec.PodRef
}

// leaveLaunch is told of a Pod that applies again, which means that its launch has failed, or no longer asks.
func (b *board) leaveLaunch(key types.NamespacedName, failed bool) {
	for name, l := range b.launches {
		if _, away := l.away[key]; !away {
			continue
		}
		if failed && l.until.IsZero() {
			l.until = b.clock.Now().Add(regroupLimit)
		}
		if delete(l.away, key); len(l.away) == 0 {
			delete(b.launches, name)
			b.stir()
		}
	}
}

// holdForRegrouping leaves out the entries that could take a regrouping gang's turn, and returns when that ends at the latest.
func (b *board) holdForRegrouping(ctx context.Context, entries []entry) (_ []entry, resume time.Time) {
	for _, l := range b.launches {
		if l.until.IsZero() && b.givenUp(ctx, l) {
			l.until = b.clock.Now().Add(regroupLimit)
		}
		if !b.clock.Now().Before(l.until) {
			continue
		}
		resume = planner.Sooner(resume, l.until)
		entries = slices.DeleteFunc(entries, func(e entry) bool {
			return !e.members[0].alone && (e.ticket.Pool == l.pool || e.ticket.Queue != "" && e.ticket.Queue == l.queue)
		})
	}
	return entries, resume
}

// givenUp asks the cache, which knows of a revocation before the ledger can free anything.
func (b *board) givenUp(ctx context.Context, l *launch) bool {
	for _, pod := range l.away {
		// Asked before the claim is read: once the ledger has seen a claim, so has the cache.
		promised, claim := b.ledger.Promised(pod.UID), &v1alpha1.NodeClaim{}
		err := b.cache.Get(ctx, client.ObjectKey{Name: claims.NameOf(pod)}, claim, client.UnsafeDisableDeepCopy)
		if !promised && (err != nil || claims.Ending(claim)) {
			return true
		}
	}
	return false
}
