package review

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/ledger"
	"github.com/nebula/nebula/internal/planner"
)

const kindNamespace ledger.Kind = "Namespace"

// costs has a row for each pool and queue in the view, and each namespace that has spent. A tenant's rows
// count only its own Pods, since the total of a shared pool would give the others' away.
func (r *Reconciler) costs(v *view) []v1alpha1.Spend {
	sums, budgets := map[ledger.Key]ledger.Totals{}, map[ledger.Key]*v1alpha1.Budget{}
	for _, pool := range v.pools {
		budgets[ledger.Key{Kind: ledger.Pool, Name: pool.Name}] = pool.Spec.Budget
	}
	for _, queue := range v.queues {
		budgets[ledger.Key{Kind: ledger.Queue, Name: queue.Name}] = queue.Spec.Budget
	}
	if !v.whole() {
		sums[ledger.Key{Kind: kindNamespace, Name: v.namespace}] = ledger.Totals{}
	}
	shares, _ := r.Ledger.Shares()
	for _, share := range shares {
		for _, key := range []ledger.Key{{Kind: ledger.Pool, Name: share.Pool}, {Kind: ledger.Queue, Name: share.Queue}, {Kind: kindNamespace, Name: share.Namespace}} {
			if v.covers(share.Namespace) && key.Name != "" {
				sums[key] = sums[key].Plus(share.Totals)
			}
		}
	}
	for key := range budgets {
		if v.whole() {
			sums[key] = r.Ledger.Totals(key)
		} else if _, spent := sums[key]; !spent {
			sums[key] = ledger.Totals{}
		}
	}

	order := []ledger.Kind{ledger.Pool, ledger.Queue, kindNamespace}
	rows := make([]v1alpha1.Spend, 0, len(sums))
	for _, key := range slices.SortedFunc(maps.Keys(sums), func(a, b ledger.Key) int {
		return cmp.Or(slices.Index(order, a.Kind)-slices.Index(order, b.Kind), cmp.Compare(a.Name, b.Name))
	}) {
		sum := sums[key]
		day, week, month := sum.Spent[0], sum.Spent[1], sum.Spent[2]
		row := v1alpha1.Spend{Kind: string(key.Kind), Name: key.Name, Hourly: sum.Hourly.String(), Day: exact(day), Week: exact(week), Month: exact(month)}
		if budget := budgets[key]; budget != nil {
			row.Budget = planner.Amount(budget.Amount).String() + "/" + string(budget.Period)
		}
		rows = append(rows, row)
	}
	return rows
}

func exact(dollars float64) string { return strconv.FormatFloat(dollars, 'f', 6, 64) }
