package placement

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/native"
	"github.com/nebula/nebula/internal/planner"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/internal/room"
	"github.com/nebula/nebula/providers"
)

// market is the open accounts and this cluster's real nodes, as the planner sees them.
type market struct {
	registry *providers.Registry
	nodes    *room.Tracker
	// useNodes starts to watch the real nodes and all their Pods, which a cluster that never lists local is spared.
	useNodes func() error
}

// newMarket returns a market that calls listed when it first knows the real nodes, and freed when they may have more room.
func newMarket(mgr manager.Manager, registry *providers.Registry, listed, freed func()) (*market, error) {
	core, err := corev1client.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	nodes, err := room.NewTracker(core.RESTClient(), func(pod *corev1.Pod) string {
		if !podspec.OptedIn(pod) && pod.Annotations[v1alpha1.AnnotationRegion] == "" {
			return ""
		}
		return client.ObjectKeyFromObject(pod).String()
	})
	first := sync.OnceFunc(listed)
	return &market{registry: registry, nodes: nodes, useNodes: sync.OnceValue(func() error {
		return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
			nodes.Run(ctx, func() {
				first()
				freed()
			})
			return nil
		}))
	})}, err
}

// Offers implements planner.Market.
func (m *market) Offers(provider string, needs providers.Needs) []planner.AccountOffers {
	if provider == v1alpha1.ProviderLocal {
		return []planner.AccountOffers{{Account: v1alpha1.ProviderLocal, Offers: []providers.Offer{native.Offer}, Room: m.nodes.Room()}}
	}
	var all []planner.AccountOffers
	for _, account := range m.registry.Active(provider) {
		offers := planner.AccountOffers{Account: account.Ref.ID, Offers: account.Offers(needs)}
		if reporter, ok := account.Provider.(room.Reporter); ok {
			offers.Room = reporter.Room()
		}
		all = append(all, offers)
	}
	return all
}

// bounded reports whether a pool has capacity that can be seen to run out, which Pods must then take in turn.
func (m *market) bounded(pool *v1alpha1.NodePool) bool {
	return native.In(pool) || slices.ContainsFunc(pool.Spec.Providers, func(entry v1alpha1.PoolProvider) bool {
		return slices.ContainsFunc(m.registry.Active(entry.Name), func(account providers.Account) bool {
			_, ok := account.Provider.(room.Reporter)
			return ok
		})
	})
}
