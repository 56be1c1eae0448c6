package placement

import (
	"context"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/planner"
)

// hearingLimit is how long a new leader's passes wait for Pods whose provider is slow to answer.
const hearingLimit = 30 * time.Second

// entry is a ticket and the applicants behind it.
type entry struct {
	ticket  *planner.Ticket
	members []*applicant
	// ranks are the members', if they are a gang.
	ranks []int32
}

// open tells the board which Pods to expect, and how to wake one.
func (b *board) open(waiting []types.NamespacedName, wake func(types.NamespacedName)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.started, b.wake, b.unheard = b.clock.Now(), wake, make(map[types.NamespacedName]bool, len(waiting))
	for _, key := range waiting {
		b.unheard[key] = true
		wake(key) // even if it is deleted before the Pods' watch begins
	}
}

// run makes a pass whenever something has changed, and otherwise nothing at all.
func (b *board) run(ctx context.Context) {
	timer := b.clock.NewTimer(hearingLimit)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-b.stirred:
		case <-timer.C():
		}
		began := b.clock.Now()
		if next := b.pass(ctx); !next.IsZero() {
			timer.Reset(next.Sub(b.clock.Now()))
		}
		// A stream of changes to a long line must leave the reconciles their share of the lock.
		b.clock.Sleep(b.clock.Since(began))
	}
}

// pass judges every applicant that has no grant, and returns when time alone calls for another.
func (b *board) pass(ctx context.Context) time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	// Until the ledger and the line are whole, only those who take nothing from anyone can go.
	heardBy := b.started.Add(hearingLimit)
	whole := b.ledger.Ready() && (len(b.unheard) == 0 || !b.clock.Now().Before(heardBy))
	if whole {
		b.ledger.Counted()
	}

	var entries []entry
	gangs := map[gangKey][]*applicant{}
	for _, a := range b.applicants {
		switch {
		case a.grant != nil, a.sent != nil, !whole && !a.alone:
		case a.gang.Name == "":
			entries = append(entries, b.single(a))
		default:
			gangs[a.gangKey()] = append(gangs[a.gangKey()], a)
		}
	}
	for key, members := range gangs {
		entries = append(entries, b.muster(ctx, key, members)...)
	}
	entries, resume := b.holdForRegrouping(ctx, entries)
	next := planner.Sooner(b.judge(ctx, entries, b.wake), resume)
	if !whole && b.clock.Now().Before(heardBy) {
		return planner.Sooner(next, heardBy)
	}
	return next
}

func (b *board) single(a *applicant) entry {
	if a.ticket == nil {
		a.ticket = newTicket([]*applicant{a}, planner.Request{History: a.history})
	}
	return entry{ticket: a.ticket, members: []*applicant{a}}
}

// judge gives each entry its verdict, wakes the Pods whose answer has changed, and returns the first time to retry.
func (b *board) judge(ctx context.Context, entries []entry, wake func(types.NamespacedName)) (next time.Time) {
	if len(entries) == 0 {
		return next
	}
	state := planner.State{Pools: map[string]planner.Pool{}, Queues: map[string]planner.Queue{}, Market: b.market, Blocks: b.memory.blocklist()}
	tickets := make([]*planner.Ticket, len(entries))
	for i, e := range entries {
		tickets[i] = e.ticket
		e.ticket.Standing = e.members[0].standing
		b.read(ctx, &state, e.ticket)
	}
	for i, verdict := range b.ledger.Admit(state, tickets) {
		e := entries[i]
		next = planner.Sooner(next, verdict.RetryAt)
		grants := e.grants(verdict.Choices)
		for member, a := range e.members {
			if a.standing = verdict.Standing; grants == nil {
				b.tell(a, verdict.Wait, wake)
				continue
			}
			a.grant, a.wait = &grants[member], planner.Wait{}
			wake(a.key)
		}
	}
	return next
}

func (b *board) tell(a *applicant, wait planner.Wait, wake func(types.NamespacedName)) {
	if wait.Reason != a.wait.Reason || wait.Message != a.wait.Message {
		a.wait = wait
		wake(a.key)
	}
}

// read adds a ticket's pool and queue as they are now. If one has gone, its Pods are about to hear of it.
func (b *board) read(ctx context.Context, state *planner.State, t *planner.Ticket) {
	if _, known := state.Pools[t.Pool]; !known {
		if pool := (&v1alpha1.NodePool{}); b.cache.Get(ctx, client.ObjectKey{Name: t.Pool}, pool, client.UnsafeDisableDeepCopy) == nil {
			state.Pools[t.Pool] = planner.Pool{Spec: &pool.Spec}
		}
	}
	if _, known := state.Queues[t.Queue]; !known && t.Queue != "" {
		if queue := (&v1alpha1.Queue{}); b.cache.Get(ctx, client.ObjectKey{Name: t.Queue}, queue, client.UnsafeDisableDeepCopy) == nil {
			state.Queues[t.Queue] = planner.Queue{Spec: &queue.Spec}
		}
	}
}

func (e entry) grants(choices []planner.Choice) []grant {
	if choices == nil {
		return nil
	}
	launch := strings.ReplaceAll(string(uuid.NewUUID()), "-", "")
	grants, crew := make([]grant, len(choices)), make([]types.NamespacedName, len(choices))
	for i, a := range e.members {
		crew[i], grants[i] = a.key, grant{Choice: choices[i], launch: launch, crew: crew}
		if e.ticket.Gang {
			grants[i].seat = &v1alpha1.GangSeat{
				Name: a.gang.Name, Launch: launch, Members: int32(len(choices)), Size: a.gang.Size, Rank: e.ranks[i],
			}
		}
	}
	return grants
}
