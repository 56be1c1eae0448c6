package metrics

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

// noProvider is the provider of a Pod that was never placed.
const noProvider = "none"

var leader = gauge("nebula_leader", "1 on the replica that runs the controllers, and 0 on the others.")

// Fleet reports on Pods, claims and budgets. It keeps its counts as the cache's events arrive, so a scrape
// reads no Pod and no claim. Every replica publishes it, and the leader starts it.
type Fleet struct {
	cache    cache.Cache
	registry *providers.Registry
	// counting is set while the counts are complete and this replica leads.
	counting atomic.Bool

	mu     sync.Mutex
	pods   *podCounts
	claims *claimCounts
}

// NewFleet also sets the counters to zero: Prometheus sees no increase in a series that is born at one.
func NewFleet(objects cache.Cache, registry *providers.Registry, clock clock.PassiveClock) *Fleet {
	for _, provider := range registry.Names() {
		zeroSweeps(provider)
	}
	names := append(values{v1alpha1.ProviderLocal}, registry.Names()...)
	return &Fleet{cache: objects, registry: registry, pods: newPodCounts(names, clock), claims: newClaimCounts(names, clock)}
}

// Start implements manager.Runnable.
func (f *Fleet) Start(ctx context.Context) error {
	podsSynced, err := follow(ctx, f, &corev1.Pod{}, f.pods.change)
	if err != nil {
		return err
	}
	claimsSynced, err := follow(ctx, f, &v1alpha1.NodeClaim{}, f.claims.change)
	if err != nil {
		return err
	}
	f.counting.Store(toolscache.WaitForCacheSync(ctx.Done(), podsSynced, claimsSynced))
	<-ctx.Done()
	f.counting.Store(false)
	return nil
}

// follow calls change for each event of a kind. Before is nil for an object that is new to us, and after for one that is gone.
func follow[T client.Object](ctx context.Context, f *Fleet, kind T, change func(before, after T)) (toolscache.InformerSynced, error) {
	informer, err := f.cache.GetInformer(ctx, kind, cache.BlockUntilSynced(false))
	if err != nil {
		return nil, err
	}
	var none T
	apply := func(before, after T) {
		f.mu.Lock()
		defer f.mu.Unlock()
		change(before, after)
	}
	watch, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(obj any) { apply(none, obj.(T)) },
		UpdateFunc: func(oldObj, newObj any) {
			before, after := oldObj.(T), newObj.(T)
			if before.GetUID() != after.GetUID() { // after a gap in the watch
				apply(before, none)
				before = none
			}
			apply(before, after)
		},
		DeleteFunc: func(obj any) {
			if tombstone, ok := obj.(toolscache.DeletedFinalStateUnknown); ok {
				obj = tombstone.Obj
			}
			apply(obj.(T), none)
		},
	})
	if err != nil {
		return nil, err
	}
	return watch.HasSynced, nil
}

// Describe implements prometheus.Collector.
func (*Fleet) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{leader, podsWaiting, claimsByPhase, claimsDisconnected, oldestTerminating, budgetAmount, budgetSpent} {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (f *Fleet) Collect(out chan<- prometheus.Metric) {
	if !f.counting.Load() {
		out <- reading(leader, 0)
		return
	}
	out <- reading(leader, 1)
	collectBudgets(f.cache, out)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pods.collect(out)
	f.claims.collect(f.registry, out)
}
