package review

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/internal/text"
	"github.com/nebula/nebula/providers"
)

// maxOffers keeps an answer within one object.
const maxOffers = 2000

// offers lists what the pools in the view admit. The whole view also has what no pool does yet.
func (r *Reconciler) offers(ctx context.Context, v *view, spec *v1alpha1.ReviewSpec) (offers []v1alpha1.Offer, warnings []string, err error) {
	wanted := make([]providers.Needs, len(spec.Accelerators))
	for i, accelerator := range spec.Accelerators {
		if wanted[i], err = podspec.ParseAccelerator(accelerator); err != nil {
			return nil, nil, err
		}
	}
	pools := slices.DeleteFunc(slices.Clone(v.pools), func(p v1alpha1.NodePool) bool { return spec.NodePool != "" && p.Name != spec.NodePool })
	switch {
	case spec.NodePool != "" && len(pools) == 0:
		return nil, nil, fmt.Errorf("NodePool %s does not exist, or is not for this namespace", spec.NodePool)
	case spec.NodePool == "" && v.whole():
		pools = append(pools, r.poolOfEverything())
	case len(pools) == 0:
		warnings = append(warnings, "namespace "+v.namespace+" may use no NodePool; an administrator sees every provider's offers with --all-namespaces")
	}

	found := map[v1alpha1.Quote]v1alpha1.Offer{}
	for _, pool := range pools {
		for _, entry := range pool.Spec.Providers {
			if err := r.survey(ctx, found, &pool, entry, wanted); err != nil {
				return nil, nil, fmt.Errorf("provider %s has not listed its offers yet; try again: %w", entry.Name, err)
			}
			warning := "provider " + entry.Name + " is not registered; kubectl nebula doctor says why"
			if pool.Name != "" && entry.Name != v1alpha1.ProviderLocal && len(r.Registry.Active(entry.Name)) == 0 && !slices.Contains(warnings, warning) {
				warnings = append(warnings, warning)
			}
		}
	}
	offers = slices.SortedFunc(maps.Values(found), compareOffers)
	if spec.Cheapest {
		offers = cheapest(offers)
	}
	if len(offers) > maxOffers {
		offers, warnings = offers[:maxOffers], append(warnings, fmt.Sprintf("only the first %d offers are listed; name a GPU type or a pool", maxOffers))
	}
	return offers, warnings, nil
}

// poolOfEverything has no name, and admits every offer but those in regions that a pool must list.
func (r *Reconciler) poolOfEverything() (pool v1alpha1.NodePool) {
	pool.Spec.CapacityTypes = []v1alpha1.CapacityType{v1alpha1.CapacityOnDemand, v1alpha1.CapacitySpot}
	for _, name := range r.Registry.Names() {
		pool.Spec.Providers = append(pool.Spec.Providers, v1alpha1.PoolProvider{Name: name})
	}
	return pool
}

// survey adds one provider's offers to a pool. An offer is unavailable only if it is so to every pool.
func (r *Reconciler) survey(ctx context.Context, found map[v1alpha1.Quote]v1alpha1.Offer, pool *v1alpha1.NodePool, entry v1alpha1.PoolProvider, wanted []providers.Needs) error {
	types, err := r.Placement.Accelerators(ctx, entry.Name)
	if err != nil {
		return err
	}
	if len(wanted) == 0 {
		wanted = []providers.Needs{{}}
		for _, gpu := range types {
			wanted = append(wanted, providers.Needs{Accelerator: gpu, GPUs: 1})
		}
	}
	narrowed := pool.Spec
	narrowed.Providers = []v1alpha1.PoolProvider{entry}
	for _, needs := range wanted {
		for _, rival := range r.Placement.Survey(&narrowed, needs) {
			quote := rival.Quote(needs.GPUs)
			offer, seen := found[quote]
			switch {
			case seen && (pool.Name == "" || offer.Unavailable == "" && rival.Why != ""):
				continue
			case !seen, offer.Unavailable != "" && rival.Why == "":
				offer = v1alpha1.Offer{Quote: quote, Unavailable: text.Clip(rival.Why, 256)}
			}
			if pool.Name != "" && !slices.Contains(offer.NodePools, pool.Name) {
				offer.NodePools = append(offer.NodePools, pool.Name)
			}
			found[quote] = offer
		}
	}
	return nil
}

func compareOffers(a, b v1alpha1.Offer) int {
	price := func(o v1alpha1.Offer) providers.Price {
		price, _ := providers.ParsePrice(o.HourlyPrice) // unknown if it is empty
		return price
	}
	return cmp.Or(cmp.Compare(a.Accelerator, b.Accelerator), cmp.Compare(price(a), price(b)), cmp.Compare(a.Provider, b.Provider),
		cmp.Compare(a.Region, b.Region), cmp.Compare(a.InstanceType, b.InstanceType), cmp.Compare(a.CapacityType, b.CapacityType))
}

// cheapest keeps the first of each accelerator, provider and capacity type that can be taken, or else the first.
func cheapest(sorted []v1alpha1.Offer) []v1alpha1.Offer {
	best := map[v1alpha1.Quote]v1alpha1.Offer{}
	for _, offer := range sorted {
		class := v1alpha1.Quote{Accelerator: offer.Accelerator, Provider: offer.Provider, CapacityType: offer.CapacityType}
		if first, seen := best[class]; !seen || first.Unavailable != "" && offer.Unavailable == "" {
			best[class] = offer
		}
	}
	return slices.SortedFunc(maps.Values(best), compareOffers)
}
