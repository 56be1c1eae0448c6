package ledger

import (
	"math"
	"strconv"
	"time"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/planner"
	"github.com/nebula/nebula/internal/podstatus"
	"github.com/nebula/nebula/providers"
)

var periods = [...]v1alpha1.Period{v1alpha1.PeriodDay, v1alpha1.PeriodWeek, v1alpha1.PeriodMonth}

// meter adds up a cost that runs at a rate. It keeps a total for each kind of period, so that a
// budget can be added, or given another period, at any time.
type meter struct {
	rate    providers.Price
	through time.Time
	// spent is in dollars, in the periods that hold through. total is since this process began to count,
	// and shown the most of it that a metric has had.
	spent        [len(periods)]float64
	total, shown float64
}

// span returns the start and the end of the period that holds a moment.
func span(period v1alpha1.Period, at time.Time) (start, end time.Time) {
	year, month, day := at.UTC().Date()
	today := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	switch period {
	case v1alpha1.PeriodDay:
		return today, today.AddDate(0, 0, 1)
	case v1alpha1.PeriodWeek:
		monday := today.AddDate(0, 0, -(int(today.Weekday())+6)%7)
		return monday, monday.AddDate(0, 0, 7)
	default:
		first := today.AddDate(0, 0, 1-day)
		return first, first.AddDate(0, 1, 0)
	}
}

// advance counts up to now. A clock that has gone back counts nothing twice.
func (m *meter) advance(now time.Time) {
	if now = now.Round(0); !now.After(m.through) {
		return
	}
	from := m.through
	for i, period := range periods {
		if start, _ := span(period, now); from.Before(start) {
			m.spent[i] = 0
		}
	}
	m.through = now
	m.charge(m.rate, from)
}

// charge adds a price for the time from a moment until through.
func (m *meter) charge(price providers.Price, from time.Time) {
	if price == 0 || !from.Before(m.through) {
		return
	}
	m.total += price.For(m.through.Sub(from))
	for i, period := range periods {
		start, _ := span(period, m.through)
		m.spent[i] = max(m.spent[i]+price.For(m.through.Sub(podstatus.Later(from, start))), 0)
	}
}

// adjust changes the rate, as from a moment that may have passed.
func (m *meter) adjust(by providers.Price, from, now time.Time) {
	m.advance(now)
	m.rate += by
	m.charge(by, from)
}

func (m *meter) in(period v1alpha1.Period) float64 {
	for i := range periods {
		if periods[i] == period {
			return m.spent[i]
		}
	}
	return m.spent[len(periods)-1]
}

// outlook returns the end of the period if a budget is spent, and otherwise the sooner of that and
// when it will be at the present rate. Both are zero if there is no budget.
func (m *meter) outlook(budget *v1alpha1.Budget, now time.Time) (exhaustedUntil, again time.Time) {
	if budget == nil {
		return time.Time{}, time.Time{}
	}
	m.advance(now)
	_, end := span(budget.Period, now)
	left := planner.Amount(budget.Amount).For(time.Hour) - m.in(budget.Period)
	switch {
	case left <= 0:
		return end, time.Time{}
	case left < m.rate.For(end.Sub(now)):
		return time.Time{}, now.Add(time.Duration(math.Ceil(left / m.rate.For(time.Hour) * float64(time.Hour))))
	}
	return time.Time{}, end
}

// load goes on from totals that were saved.
func (m *meter) load(cost *v1alpha1.Cost) {
	for i, amount := range [...]string{cost.Day, cost.Week, cost.Month} {
		if dollars, err := strconv.ParseFloat(amount, 64); err == nil && dollars > 0 && !math.IsInf(dollars, 0) {
			m.spent[i] = dollars
		}
	}
	m.through = cost.Through.Time
}
