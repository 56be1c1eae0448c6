package ledger

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/planner"
	"github.com/nebula/nebula/internal/podstatus"
	"github.com/nebula/nebula/providers"
)

// entry is one claim. Only the watch makes and removes entries, so none outlives its claim.
type entry struct {
	name, version string
	pod           types.NamespacedName
	// promised is the attempt that this ledger had promised, if any.
	promised int32
	// lease is set once an instance is held.
	lease *lease
	// released means that the instance was terminated and is confirmed gone.
	released bool
	// owed counts the books in which its cost is not saved yet.
	owed int
}

// lease is the time for which an instance is held.
type lease struct {
	tenant
	provider string
	price    providers.Price
	ended    bool
}

func newer(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err != nil || order > 0
}

// watched takes in a claim from the watch.
func (l *Ledger) watched(claim *v1alpha1.NodeClaim) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.entries[claim.UID] == nil {
		l.entries[claim.UID] = &entry{name: claim.Name, pod: claims.PodKey(claim)}
	}
	if newer(claim.ResourceVersion, l.version) {
		l.version = claim.ResourceVersion
	}
	l.update(claim)
}

// removed takes in the last state of a claim that has left the watch.
func (l *Ledger) removed(claim *v1alpha1.NodeClaim) {
	l.watched(claim)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.end(claim.UID, l.Clock.Now())
	delete(l.entries, claim.UID)
}

// update brings a claim's entry up to date and returns it, or nil if the watch has not shown the claim yet.
func (l *Ledger) update(claim *v1alpha1.NodeClaim) *entry {
	e := l.entries[claim.UID]
	if e == nil || e.released || !newer(claim.ResourceVersion, e.version) {
		return e
	}
	e.version = claim.ResourceVersion
	holding := holdingOf(claim)
	if l.fulfils(claim) {
		e.promised = claim.Spec.Attempt
		l.hold(claim.UID, holding)
		l.hold(claim.Spec.PodRef.UID, nil)
	}
	if e.lease == nil && claims.Held(claim) {
		l.begin(e, claim)
	}
	switch {
	case claim.Status.Phase == v1alpha1.ClaimTerminated:
		_, until := claims.Billed(claim)
		l.end(claim.UID, until)
	case !claim.Refused():
		l.hold(claim.UID, holding)
	}
	// A refused claim keeps its holding until Vacate, so that its Pod does not lose its turn by failing over.
	return e
}

// fulfils reports whether a claim's current attempt is the one that its Pod was promised.
func (l *Ledger) fulfils(claim *v1alpha1.NodeClaim) bool {
	promise := l.holdings[claim.Spec.PodRef.UID]
	return promise != nil && promise.Target == claim.Spec.Target && !claim.Spec.AttemptTime.Time.Before(promise.Since.Truncate(time.Microsecond))
}

func holdingOf(claim *v1alpha1.NodeClaim) *planner.Holding {
	spec := &claim.Spec
	accelerator, _ := claims.Accelerator(claim)
	return &planner.Holding{
		Pool: spec.PoolRef, Queue: spec.QueueRef, Guest: claims.PodKey(claim).String(), Target: spec.Target, Accelerator: accelerator,
		Usage: planner.Charge(claims.Size(claim), spec.Provider, spec.SpareGPUs, claims.Price(claim)), Since: spec.AttemptTime.Time,
		Launching: spec.Gang != nil && !claims.Held(claim) && !claims.Ending(claim),
	}
}

// begin starts to count an instance's cost, from when it was first held or an earlier leader left off.
func (l *Ledger) begin(e *entry, claim *v1alpha1.NodeClaim) {
	spec, now := &claim.Spec, l.Clock.Now()
	e.lease = &lease{tenant: tenant{spec.PodRef.Namespace, spec.PoolRef, spec.QueueRef}, provider: spec.Provider}
	if price := claims.Price(claim); price != providers.PriceUnknown {
		e.lease.price = price
	}
	from, _ := claims.Billed(claim)
	for _, key := range keysOf(spec.PoolRef, spec.QueueRef) {
		b := l.book(key)
		b.held[spec.Provider]++
		b.adjust(e.lease.price, podstatus.Later(from, b.inherited), now)
		l.announce(key)
	}
	l.tenant(e.lease.tenant).adjust(e.lease.price, podstatus.Later(from, l.book(Key{Pool, spec.PoolRef}).inherited), now)
	l.shares.adjust(e.lease.tenant, e.lease.price, from, now)
}

// end gives back a claim's holding, and stops counting its cost.
func (l *Ledger) end(uid types.UID, at time.Time) {
	l.hold(uid, nil)
	e, now := l.entries[uid], l.Clock.Now()
	lease := e.lease
	if lease == nil || lease.ended {
		return
	}
	lease.ended = true
	for _, key := range keysOf(lease.pool, lease.queue) {
		b := l.book(key)
		b.held[lease.provider]--
		b.adjust(-lease.price, podstatus.Later(at, b.inherited), now)
		if lease.price > 0 && key.Name != "" {
			b.unsettled[e] = true
			e.owed++
		}
		l.announce(key)
	}
	l.tenant(lease.tenant).adjust(-lease.price, podstatus.Later(at, l.book(Key{Pool, lease.pool}).inherited), now)
	l.shares.adjust(lease.tenant, -lease.price, at, now)
	l.announceEnd(e)
}

func (l *Ledger) announceEnd(e *entry) {
	for _, listener := range l.listeners {
		if listener.Ended != nil {
			listener.Ended(e.name, e.pod)
		}
	}
}

// Vacate gives back what a refused claim held. It reports false if the watch has not shown the claim yet.
func (l *Ledger) Vacate(claim *v1alpha1.NodeClaim) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.update(claim)
	if e != nil && e.version == claim.ResourceVersion {
		l.hold(claim.UID, nil)
	}
	return e != nil
}

// Release records that a claim's instance was terminated and is confirmed gone. It reports false if
// the watch has not shown the claim yet.
func (l *Ledger) Release(claim *v1alpha1.NodeClaim) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.update(claim)
	if e != nil {
		e.released = true
		l.end(claim.UID, l.Clock.Now())
	}
	return e != nil
}

// Released reports whether Release was called for a claim. It may be nil.
func (l *Ledger) Released(claim *v1alpha1.NodeClaim) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return claim != nil && l.entries[claim.UID] != nil && l.entries[claim.UID].released
}

// Settled reports whether a claim that has no instance any more can go without any spend being forgotten.
func (l *Ledger) Settled(claim *v1alpha1.NodeClaim) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.update(claim)
	return !claims.Held(claim) || e != nil && e.owed == 0
}
