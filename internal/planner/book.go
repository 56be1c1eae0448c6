package planner

import (
	"maps"
	"strings"
	"time"

	"github.com/nebula/nebula/api/v1alpha1"
)

// book is a pool or a queue as a pass uses it up.
type book struct {
	Tally
	title       string
	limit, left Usage
	budget      *v1alpha1.Budget
	owns        func(*Holding) bool
	// kept means that some ticket is first in line here.
	kept bool
}

func newBook(title string, tally Tally, limit Usage, budget *v1alpha1.Budget, owns func(*Holding) bool) *book {
	placed := map[string]int{}
	maps.Copy(placed, tally.Placed)
	tally.Placed = placed
	return &book{Tally: tally, title: title, limit: limit, left: limit.Minus(tally.Used), budget: budget, owns: owns}
}

func (p *pass) pool(name string) *book {
	if p.pools[name] == nil {
		pool := p.Pools[name]
		p.pools[name] = newBook("NodePool "+name, pool.Tally, PoolLimit(pool.Spec), pool.Spec.Budget, func(h *Holding) bool { return h.Pool == name })
	}
	return p.pools[name]
}

// noQueue stands in for the queue of the Pods that name none.
var noQueue = &v1alpha1.QueueSpec{Weight: 1}

func (p *pass) queueSpec(name string) *v1alpha1.QueueSpec {
	if name == "" {
		return noQueue
	}
	return p.Queues[name].Spec
}

func (p *pass) queue(name string) *book {
	if p.queues[name] == nil {
		spec := p.queueSpec(name)
		p.queues[name] = newBook("Queue "+name, p.Queues[name].Tally, QueueLimit(spec), spec.Budget, func(h *Holding) bool { return h.Queue == name })
	}
	return p.queues[name]
}

func (b *book) exhausted() bool { return !b.ExhaustedUntil.IsZero() }

func (b *book) take(h Holding) {
	b.Used, b.left = b.Used.Plus(h.Usage), b.left.Minus(h.Usage)
	b.Placed[h.Target.Provider]++
}

func (b *book) short(reason string, d Dimension) Verdict {
	return waiting(reason, "the %s of %s is in use, or is being kept for work that is ahead", b.limit.describe(d), b.title)
}

func (b *book) spent(decision Decision) Verdict {
	verdict := waiting(v1alpha1.BudgetExhausted, "%s", SpentMessage(b.title, b.budget, b.ExhaustedUntil))
	verdict.RetryAt = Sooner(b.ExhaustedUntil, decision.RetryAt)
	return verdict
}

// SpentMessage says that the budget of something, such as "Queue research", is spent until a time.
func SpentMessage(title string, budget *v1alpha1.Budget, until time.Time) string {
	return title + " has spent its budget of $" + Amount(budget.Amount).String() + " for the " + strings.ToLower(string(budget.Period)) +
		", which ends at " + until.UTC().Format(time.RFC3339)
}
