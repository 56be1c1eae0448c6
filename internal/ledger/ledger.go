// Package ledger is the leader's account of what each pool and queue holds and has spent.
//
// It is rebuilt from the NodeClaims, and from the totals in the pools' and queues' status. Limits are
// exact because capacity is booked here before a claim is written, and given back only when its
// instance is confirmed gone. Spend is not lost because a claim stays until its cost has been saved.
package ledger

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/planner"
)

// Kind is NodePool or Queue.
type Kind string

// The kinds that have a book.
const (
	Pool  Kind = "NodePool"
	Queue Kind = "Queue"
)

// Key names a pool or a queue.
type Key struct {
	Kind Kind
	Name string
}

func (k Key) String() string { return string(k.Kind) + " " + k.Name }

// Listener receives the ledger's news. Its functions may be nil. They must not block or call the ledger.
type Listener struct {
	// Changed is called when what a pool or queue holds has changed.
	Changed func(Key)
	// Ended is called when a claim's instance is gone, and again when its cost has been saved.
	Ended func(claim string, pod types.NamespacedName)
}

// Options are what a Ledger needs.
type Options struct {
	Cache cache.Cache
	Live  client.Reader
	Clock clock.PassiveClock
	// Leading returns an error unless the API server says that this process is still the leader.
	Leading func(context.Context) error
	// SaveInterval is how often totals are saved while only time passes.
	SaveInterval time.Duration
	// Journal keeps each namespace's spend for the next leader. It may be nil.
	Journal *Journal
}

// Ledger is safe for concurrent use.
type Ledger struct {
	Options
	ready chan struct{}

	mu sync.Mutex
	// holdings has each claim's under the claim's UID, and each promise under its Pod's.
	holdings map[types.UID]*planner.Holding
	entries  map[types.UID]*entry
	books    map[Key]*book
	tenants  map[tenant]*meter
	shares   shares
	waiting  map[types.NamespacedName]string
	// counted means that waiting is complete.
	counted   bool
	listeners []Listener
	// version is the highest resource version of any claim that has been seen.
	version string
}

// book is one pool or queue.
type book struct {
	uid types.UID
	planner.Tally
	meter
	// held counts the instances that are held, by provider, and waiting the Pods that have none.
	held    map[string]int32
	waiting int32
	// inherited is how far an earlier leader had counted.
	inherited time.Time
	// unsettled are the ended claims whose cost is not saved yet.
	unsettled map[*entry]bool
}

// New returns a ledger that is empty until it is started.
func New(o Options) *Ledger {
	return &Ledger{
		Options: o, ready: make(chan struct{}), holdings: map[types.UID]*planner.Holding{}, entries: map[types.UID]*entry{},
		books: map[Key]*book{}, tenants: map[tenant]*meter{}, waiting: map[types.NamespacedName]string{},
		shares: shares{meters: map[tenant]*meter{}, unsaved: make(chan struct{}, 1)},
	}
}

// Ready reports whether the ledger has every claim that an earlier leader may have launched.
// Every book is announced when it becomes so.
func (l *Ledger) Ready() bool {
	select {
	case <-l.ready:
		return true
	default:
		return false
	}
}

// Listen subscribes for the life of the ledger.
func (l *Ledger) Listen(listener Listener) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.listeners = append(l.listeners, listener)
}

func (l *Ledger) announce(key Key) {
	for _, listener := range l.listeners {
		if listener.Changed != nil {
			listener.Changed(key)
		}
	}
}

func (l *Ledger) book(key Key) *book {
	if l.books[key] == nil {
		l.books[key] = &book{Tally: planner.Tally{Placed: map[string]int{}}, held: map[string]int32{}, unsettled: map[*entry]bool{}}
	}
	return l.books[key]
}

// keysOf includes the queue with no name, by which the Pods that have none get their fair share.
func keysOf(pool, queue string) [2]Key { return [2]Key{{Pool, pool}, {Queue, queue}} }

// hold replaces the holding under a UID. Nil removes it.
func (l *Ledger) hold(uid types.UID, next *planner.Holding) {
	previous := l.holdings[uid]
	if previous == next || previous != nil && next != nil && *previous == *next {
		return
	}
	if delete(l.holdings, uid); previous != nil {
		for _, key := range keysOf(previous.Pool, previous.Queue) {
			b := l.book(key)
			b.Used = b.Used.Minus(previous.Usage)
			b.Placed[previous.Target.Provider]--
			l.announce(key)
		}
	}
	if next != nil {
		l.holdings[uid] = next
		for _, key := range keysOf(next.Pool, next.Queue) {
			b := l.book(key)
			b.Used = b.Used.Plus(next.Usage)
			b.Placed[next.Target.Provider]++
			l.announce(key)
		}
	}
}

// Admit runs planner.Admit on what is held at this moment, and promises each Pod what it is granted.
// The state's pools and queues need only their specs. A promise lasts until its claim is seen, or it is withdrawn.
func (l *Ledger) Admit(state planner.State, tickets []*planner.Ticket) []planner.Verdict {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fill(&state)
	verdicts := planner.Admit(state, tickets)
	for i, verdict := range verdicts {
		for member := range verdict.Holdings {
			l.hold(tickets[i].Pods[member].UID, &verdict.Holdings[member])
		}
	}
	return verdicts
}

// Snapshot completes a state as Admit would, with copies, so that a plan can take its time and book nothing.
func (l *Ledger) Snapshot(state *planner.State) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fill(state)
	state.Holdings = maps.Clone(state.Holdings)
}

func (l *Ledger) fill(state *planner.State) {
	state.Now, state.Holdings = l.Clock.Now(), l.holdings
	tally := func(key Key, budget *v1alpha1.Budget) planner.Tally {
		b := cmp.Or(l.books[key], &book{})
		tally := planner.Tally{Used: b.Used, Placed: maps.Clone(b.Placed)}
		tally.ExhaustedUntil, _ = b.outlook(budget, state.Now)
		return tally
	}
	for name, pool := range state.Pools {
		state.Pools[name] = planner.Pool{Spec: pool.Spec, Tally: tally(Key{Pool, name}, pool.Spec.Budget)}
	}
	for name, queue := range state.Queues {
		state.Queues[name] = planner.Queue{Spec: queue.Spec, Tally: tally(Key{Queue, name}, queue.Spec.Budget)}
	}
	state.Queues[""] = planner.Queue{Tally: tally(Key{Queue, ""}, nil)}
}

// Promised reports whether a Pod has a promise whose claim has not been seen.
func (l *Ledger) Promised(pod types.UID) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.holdings[pod] != nil
}

// Withdraw takes a Pod's promise back. Should its claim appear all the same, Permit checks it.
func (l *Ledger) Withdraw(pod types.UID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hold(pod, nil)
}

// SetWaiting says in which queue a Pod waits, or with no name that it waits in none.
func (l *Ledger) SetWaiting(pod types.NamespacedName, queue string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	previous := l.waiting[pod]
	if previous == queue {
		return
	}
	if delete(l.waiting, pod); previous != "" {
		l.book(Key{Queue, previous}).waiting--
		l.announce(Key{Queue, previous})
	}
	if queue != "" {
		l.waiting[pod] = queue
		l.book(Key{Queue, queue}).waiting++
		l.announce(Key{Queue, queue})
	}
}

// Counted says that SetWaiting has been called for every Pod that was waiting when this leader began.
func (l *Ledger) Counted() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.counted {
		l.counted = true
		l.announceAll()
	}
}

func (l *Ledger) announceAll() {
	l.announce(Key{}) // for those who listen though there are no books
	for key := range l.books {
		l.announce(key)
	}
}
