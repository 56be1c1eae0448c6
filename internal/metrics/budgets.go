package metrics

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/planner"
)

var (
	budgetAmount = gauge("nebula_budget_dollars", "What a NodePool or Queue may spend in its budget's period, in US dollars.", "kind", "name")
	budgetSpent  = gauge("nebula_budget_spent_dollars", "What its status says that it has spent in that period, in US dollars.", "kind", "name")
)

func collectBudgets(cache client.Reader, out chan<- prometheus.Metric) {
	var (
		pools  v1alpha1.NodePoolList
		queues v1alpha1.QueueList
	)
	// A collector is given no context. The leader's cache is full, so this waits for nothing.
	ctx := context.Background()
	if err := errors.Join(cache.List(ctx, &pools, client.UnsafeDisableDeepCopy), cache.List(ctx, &queues, client.UnsafeDisableDeepCopy)); err != nil {
		out <- prometheus.NewInvalidMetric(budgetAmount, err)
		return
	}
	report := func(kind, name string, budget *v1alpha1.Budget, cost *v1alpha1.Cost) {
		if budget == nil || cost == nil {
			return
		}
		if spent, err := strconv.ParseFloat(cost.Spent, 64); err == nil {
			out <- reading(budgetAmount, planner.Amount(budget.Amount).For(time.Hour), kind, name)
			out <- reading(budgetSpent, spent, kind, name)
		}
	}
	for _, pool := range pools.Items {
		report("NodePool", pool.Name, pool.Spec.Budget, pool.Status.Cost)
	}
	for _, queue := range queues.Items {
		report("Queue", queue.Name, queue.Spec.Budget, queue.Status.Cost)
	}
}
