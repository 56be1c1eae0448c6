package ledger

import (
	"cmp"
	"slices"
	"time"

	"github.com/nebula/nebula/internal/podstatus"
	"github.com/nebula/nebula/providers"
)

// Totals are an hourly price, and the dollars spent in the present day, week and month.
type Totals struct {
	Hourly providers.Price       `json:"-"`
	Spent  [len(periods)]float64 `json:"spent"`
}

// Plus returns the sum.
func (t Totals) Plus(other Totals) Totals {
	t.Hourly += other.Hourly
	for i := range t.Spent {
		t.Spent[i] += other.Spent[i]
	}
	return t
}

// Share is what one namespace's Pods cost in one pool and queue.
type Share struct {
	Namespace string `json:"namespace"`
	Pool      string `json:"pool"`
	Queue     string `json:"queue,omitempty"`
	Totals
}

// shares divides spend by namespace. It is kept apart from the pools' status, which tenants may be allowed to read.
type shares struct {
	meters map[tenant]*meter
	// inherited is how far an earlier leader had counted.
	inherited time.Time
	// unsaved is full once an instance has ended. Until then its claim tells the next leader what it has cost.
	unsaved chan struct{}
}

func (s *shares) adjust(t tenant, by providers.Price, from, now time.Time) {
	if by == 0 {
		return
	}
	if s.meters[t] == nil {
		s.meters[t] = &meter{}
	}
	s.meters[t].adjust(by, podstatus.Later(from, s.inherited), now)
	if by < 0 {
		s.touch()
	}
}

func (s *shares) touch() {
	select {
	case s.unsaved <- struct{}{}:
	default:
	}
}

// Shares returns those that have cost something in the present periods, the dearest first, and the moment that they are for.
func (l *Ledger) Shares() (all []Share, through time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	through = l.Clock.Now()
	for t, m := range l.shares.meters {
		if m.advance(through); m.totals() == (Totals{}) {
			delete(l.shares.meters, t)
			continue
		}
		all = append(all, Share{Namespace: t.namespace, Pool: t.pool, Queue: t.queue, Totals: m.totals()})
	}
	slices.SortFunc(all, func(a, b Share) int { return cmp.Compare(b.Spent[len(periods)-1], a.Spent[len(periods)-1]) })
	return all, through
}

// Totals returns those of a whole pool or queue, which its budget goes by.
func (l *Ledger) Totals(key Key) Totals {
	l.mu.Lock()
	defer l.mu.Unlock()
	b := cmp.Or(l.books[key], &book{})
	b.advance(l.Clock.Now())
	return b.totals()
}

func (m *meter) totals() Totals { return Totals{Hourly: m.rate, Spent: m.spent} }

func (l *Ledger) inherit(p page) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.shares.inherited = p.Through
	for _, share := range p.Shares {
		l.shares.meters[tenant{share.Namespace, share.Pool, share.Queue}] = &meter{through: p.Through, spent: share.Spent}
	}
}
