package ledger

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/lanes"
	"github.com/nebula/nebula/internal/planner"
	"github.com/nebula/nebula/providers"
)

// Statement is a pool's or a queue's book, for its status.
type Statement struct {
	Used planner.Usage
	// Held counts the instances by provider, and Waiting the Pods that have none. That is nil while a new leader counts.
	Held    map[string]int32
	Waiting *int32
	// Cost is the stored one, unless that is out of date enough to be worth a write.
	Cost *v1alpha1.Cost
	// Next is when time alone calls for another statement, or zero.
	Next time.Duration

	key       Key
	exhausted string
	settles   []*entry
}

// Statement returns the book of an object that has a budget or none, and a stored cost or none.
func (l *Ledger) Statement(key Key, uid types.UID, budget *v1alpha1.Budget, stored *v1alpha1.Cost) Statement {
	l.mu.Lock()
	defer l.mu.Unlock()
	b, now := l.bookOf(key, uid), l.Clock.Now()
	s := Statement{Used: b.Used, Held: maps.Clone(b.held), Cost: stored, key: key, settles: slices.Collect(maps.Keys(b.unsettled))}
	maps.DeleteFunc(s.Held, func(_ string, n int32) bool { return n == 0 })
	if l.counted {
		s.Waiting = new(b.waiting)
	}

	_, midnight := span(v1alpha1.PeriodDay, now)
	s.Next = midnight.Sub(now)
	until, again := b.outlook(budget, now)
	if !until.IsZero() {
		s.exhausted = planner.SpentMessage(key.String(), budget, until)
	} else if budget != nil {
		s.Next = min(s.Next, again.Sub(now))
	}

	current := b.cost(budget, providers.Price(b.Used[planner.Hourly]))
	if stored == nil || len(s.settles) > 0 || outdated(stored, current, budget, s.exhausted != "", l.SaveInterval) {
		s.Cost = current
	}
	if !sameTotals(s.Cost, current) || b.rate > 0 {
		s.Next = lanes.Sooner(s.Next, max(l.SaveInterval-now.Sub(s.Cost.Through.Time), l.SaveInterval/10))
	}
	return s
}

// bookOf returns an object's book, counted up to now. It does not inherit the spend of an earlier one of its name.
func (l *Ledger) bookOf(key Key, uid types.UID) *book {
	b := l.book(key)
	if b.advance(l.Clock.Now()); b.uid != "" && b.uid != uid {
		b.spent = meter{}.spent
	}
	b.uid = uid
	return b
}

func (m *meter) cost(budget *v1alpha1.Budget, hourly providers.Price) *v1alpha1.Cost {
	exact := func(dollars float64) string { return strconv.FormatFloat(dollars, 'f', 6, 64) }
	period := v1alpha1.PeriodMonth
	if budget != nil {
		period = budget.Period
	}
	// Rounded as it will be read back, so that outdated gives the same cents.
	spent, _ := strconv.ParseFloat(exact(m.in(period)), 64)
	return &v1alpha1.Cost{
		Hourly: hourly.String(), Spent: providers.Cents(spent), Through: metav1.NewMicroTime(m.through),
		Day: exact(m.spent[0]), Week: exact(m.spent[1]), Month: exact(m.spent[2]),
	}
}

func sameTotals(a, b *v1alpha1.Cost) bool {
	return a.Day == b.Day && a.Week == b.Week && a.Month == b.Month
}

// outdated reports whether a stored cost is wrong or at odds with the budget's state, rather than just a little behind.
func outdated(stored, current *v1alpha1.Cost, budget *v1alpha1.Budget, exhausted bool, interval time.Duration) bool {
	var then meter
	then.load(stored)
	if stored.Hourly != current.Hourly || stored.Spent != then.cost(budget, 0).Spent {
		return true
	}
	until, _ := then.outlook(budget, current.Through.Time)
	return !sameTotals(stored, current) && (exhausted == until.IsZero() || current.Through.Sub(stored.Through.Time) >= interval)
}

// SetCondition shows whether the budget is spent.
func (s Statement) SetCondition(conditions *[]metav1.Condition, generation int64) {
	if s.exhausted == "" {
		meta.RemoveStatusCondition(conditions, v1alpha1.BudgetExhausted)
		return
	}
	meta.SetStatusCondition(conditions, metav1.Condition{
		Type: v1alpha1.BudgetExhausted, Status: metav1.ConditionTrue, Reason: v1alpha1.BudgetExhausted, Message: s.exhausted, ObservedGeneration: generation,
	})
}

// Saved records that a statement's Cost is in its object's status, which lets the claims that it covers go.
func (l *Ledger) Saved(s Statement) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.settle(l.book(s.key), s.settles)
}

// Deleted forgets the spend of an object that does not exist, and lets its ended claims go.
func (l *Ledger) Deleted(key Key) {
	l.mu.Lock()
	defer l.mu.Unlock()
	b := l.book(key)
	l.settle(b, slices.Collect(maps.Keys(b.unsettled)))
	b.advance(l.Clock.Now())
	if b.uid, b.spent = "", (meter{}).spent; b.Used == (planner.Usage{}) && b.waiting == 0 {
		delete(l.books, key)
	}
}

func (l *Ledger) settle(b *book, entries []*entry) {
	for _, e := range entries {
		if b.unsettled[e] {
			delete(b.unsettled, e)
			if e.owed--; e.owed == 0 {
				l.announceEnd(e)
			}
		}
	}
}

// Outlook returns the end of the period if a budget is spent. Otherwise it returns when to ask again: when
// it will be at the present rate, or when the next period begins.
func (l *Ledger) Outlook(key Key, uid types.UID, budget *v1alpha1.Budget) (exhaustedUntil, again time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.bookOf(key, uid).outlook(budget, l.Clock.Now())
}
