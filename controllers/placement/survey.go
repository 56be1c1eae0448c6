package placement

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/planner"
	"github.com/nebula/nebula/internal/room"
	"github.com/nebula/nebula/providers"
)

// Accelerators returns the GPU types that a provider may have, once its offers are known.
func (r *Reconciler) Accelerators(ctx context.Context, provider string) ([]string, error) {
	err := wait.PollUntilContextCancel(ctx, findingOut, true, func(context.Context) (bool, error) {
		if provider == v1alpha1.ProviderLocal {
			return r.market.nodes.Room() != nil, r.market.useNodes()
		}
		return r.Registry.Health(provider).Checked, nil
	})
	if err != nil {
		return nil, err
	}
	var types []string
	if provider == v1alpha1.ProviderLocal {
		types = r.market.nodes.Room().Accelerators(providers.UsualAccelerators)
	}
	for _, account := range r.Registry.Active(provider) {
		types = append(types, acceleratorsOf(account.Provider)...)
	}
	slices.Sort(types)
	return slices.Compact(types), nil
}

func acceleratorsOf(provider providers.Provider) []string {
	switch provider := provider.(type) {
	case providers.Cataloger:
		return provider.Accelerators()
	case room.Reporter:
		if nodes := provider.Room(); nodes != nil {
			return nodes.Accelerators(providers.UsualAccelerators)
		}
	}
	return providers.UsualAccelerators
}

// Survey returns the offers that a pool admits for some needs.
func (r *Reconciler) Survey(pool *v1alpha1.NodePoolSpec, needs providers.Needs) []planner.Rival {
	return planner.Survey(planner.Input{
		Request: planner.Request{Pods: []planner.Pod{{Needs: needs}}},
		Pool:    pool, Market: r.market, Blocks: r.memory.blocklist(), Now: r.Clock.Now(), Budgeted: pool.Budget != nil,
	})
}
