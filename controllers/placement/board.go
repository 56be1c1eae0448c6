package placement

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/ledger"
	"github.com/nebula/nebula/internal/planner"
)

// freshlyVetted is how long a look at a Pod's references is good for spending on.
const freshlyVetted = 2 * time.Second

// board holds the Pods that wait for their turn. It is rebuilt from the Pods after a restart.
type board struct {
	cache  client.Reader
	ledger *ledger.Ledger
	market *market
	memory *memory
	clock  clock.Clock
	// stirred asks for a pass. Asking takes no lock, so a provider may do it under its own.
	stirred chan struct{}

	mu         sync.Mutex
	started    time.Time
	wake       func(types.NamespacedName)
	applicants map[types.NamespacedName]*applicant
	// unheard are the Pods that were waiting when this leader began, and have not applied yet.
	// Until they have, it is not known whose turn it is.
	unheard map[types.NamespacedName]bool
	// launches is by the name that their claims share.
	launches map[string]*launch
}

func (b *board) stir() {
	select {
	case b.stirred <- struct{}{}:
	default:
	}
}

// apply enters a Pod, or renews its entry, and returns its grant or why it has none. A refused claim's holding
// is given back in the same step, so that nobody who is behind the Pod gets it. It reports false if that cannot be done yet.
func (b *board) apply(ctx context.Context, a *applicant, claim *v1alpha1.NodeClaim) (*grant, planner.Wait, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if claim != nil && claim.Refused() && !a.lingering && !b.ledger.Vacate(claim) {
		return nil, planner.Wait{}, false
	}
	b.hear(a.key)
	b.leaveLaunch(a.key, true)

	if earlier := b.applicants[a.key]; a.same(earlier) {
		if !a.vetted.IsZero() {
			earlier.vetted = a.vetted
		}
		if a.succeeded != earlier.succeeded {
			earlier.succeeded = a.succeeded
			b.stir()
		}
		freed := earlier.lingering && !a.lingering
		switch earlier.lingering, a = a.lingering, earlier; {
		case freed && a.grant == nil:
			b.stir()
		case freed && b.clear(a.grant):
			b.wakeAll(a.grant.crew)
		}
	} else {
		b.drop(a.key)
		b.applicants[a.key] = a
		if a.created.Before(b.started) {
			a.standing.Since = a.created // when an earlier leader began to keep capacity for it is not known
		}
		if a.alone {
			b.judge(ctx, []entry{b.single(a)}, func(types.NamespacedName) {})
		}
		if a.grant == nil {
			b.stir()
		}
	}

	if a.grant != nil && b.clear(a.grant) {
		return a.grant, planner.Wait{}, true
	}
	return nil, a.wait, true
}

// clear reports whether nothing keeps any of a grant's claims from being written.
func (b *board) clear(g *grant) bool {
	for _, key := range g.crew {
		if a := b.applicants[key]; a != nil && a.lingering {
			return false
		}
	}
	return true
}

func (b *board) wakeAll(keys []types.NamespacedName) {
	for _, key := range keys {
		b.wake(key)
	}
}

// vetted reports whether a Pod's references need no look now: it is only waiting, or had one a moment ago.
func (b *board) vetted(a *applicant) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	earlier := b.applicants[a.key]
	return a.same(earlier) && (earlier.grant == nil || b.clock.Since(earlier.vetted) < freshlyVetted)
}

// markSent records that a Pod's granted attempt has been written.
func (b *board) markSent(key types.NamespacedName, spec *v1alpha1.NodeClaimSpec) {
	b.launching(spec)
	b.mu.Lock()
	defer b.mu.Unlock()
	if a := b.applicants[key]; a != nil {
		a.sent = spec
	}
}

// sent returns what markSent was given, until the Pod's entry is removed.
func (b *board) sent(key types.NamespacedName, uid types.UID) *v1alpha1.NodeClaimSpec {
	b.mu.Lock()
	defer b.mu.Unlock()
	if a := b.applicants[key]; a != nil && a.UID == uid {
		return a.sent
	}
	return nil
}

// fulfilled removes a Pod whose claim has been seen. The ledger sees it too, which ends the promise.
func (b *board) fulfilled(key types.NamespacedName) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if a := b.applicants[key]; a != nil && a.sent != nil {
		delete(b.applicants, key)
	}
	b.hear(key)
	b.drop(key)
}

// withdraw removes a Pod that no longer asks.
func (b *board) withdraw(key types.NamespacedName) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.hear(key)
	b.leaveLaunch(key, false)
	b.drop(key)
}

func (b *board) drop(key types.NamespacedName) {
	a := b.applicants[key]
	if a == nil {
		return
	}
	delete(b.applicants, key)
	b.stir()
	if a.grant == nil {
		return
	}
	b.ledger.Withdraw(a.UID)
	// What a gang has been granted is of no use without all of it.
	for _, member := range a.grant.crew {
		if other := b.applicants[member]; other != nil && other.sent == nil && other.grant != nil && other.grant.launch == a.grant.launch {
			other.grant = nil
			b.ledger.Withdraw(other.UID)
		}
	}
}

// heard stops the board from waiting for a Pod.
func (b *board) heard(key types.NamespacedName) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.hear(key)
}

func (b *board) hear(key types.NamespacedName) {
	if b.unheard[key] {
		delete(b.unheard, key)
		b.stir()
	}
}
