package fake

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

// The regions.
const (
	RegionUS = "us-east"
	RegionEU = "eu-west"
	// RegionSoldOut refuses every launch, so that failover can be watched.
	RegionSoldOut = "sold-out"
)

// LaunchMessage is logged at each call of Launch, which the benchmarks time by it.
const LaunchMessage = "simulating a launch"

const (
	maxGPUs     = 8
	spotPercent = 40
	cent        = providers.Dollar / 100
)

type region struct {
	name, group  string
	pricePercent providers.Price
}

// The sold-out region is the cheapest, so that every strategy is tempted by it.
var regions = []region{
	{name: RegionSoldOut, pricePercent: 90},
	{name: RegionUS, group: "us", pricePercent: 100},
	{name: RegionEU, group: "eu", pricePercent: 110},
}

// prices are invented. They are for one GPU, or for a CPU-only instance.
var prices = map[string]providers.Price{
	"":          10 * cent,
	"T4":        50 * cent,
	"L4":        80 * cent,
	"A100-80GB": 250 * cent,
	"H100":      400 * cent,
}

func (p *provider) Offers(needs providers.Needs) []providers.Offer {
	price, ok := prices[needs.Accelerator]
	if !ok {
		return nil
	}
	shape := "cpu"
	if needs.Accelerator != "" {
		if needs.GPUs < 1 || needs.GPUs > maxGPUs {
			return nil
		}
		shape = fmt.Sprintf("%s-x%d", strings.ToLower(needs.Accelerator), needs.GPUs)
		price *= providers.Price(needs.GPUs)
	}
	offers := make([]providers.Offer, 0, 2*len(regions))
	for _, r := range regions {
		onDemand := providers.Offer{
			Region:       r.name,
			Group:        r.group,
			ByNameOnly:   r.name == RegionSoldOut,
			CapacityType: v1alpha1.CapacityOnDemand,
			InstanceType: shape,
			Price:        price * r.pricePercent / 100,
		}
		spot := onDemand
		spot.CapacityType, spot.Price = v1alpha1.CapacitySpot, onDemand.Price*spotPercent/100
		offers = append(offers, onDemand, spot)
	}
	return offers
}

func (p *provider) Launch(ctx context.Context, req providers.LaunchRequest) (providers.Instance, error) {
	name := req.Offer.Region
	p.log.Info(LaunchMessage, "claim", req.Key.Claim, "attempt", req.Key.Attempt, "region", name)
	if name == RegionSoldOut {
		return providers.Instance{}, fmt.Errorf("%w: region %s is always sold out", providers.ErrNoCapacity, name)
	}
	if !slices.ContainsFunc(regions, func(r region) bool { return r.name == name }) {
		return providers.Instance{}, fmt.Errorf("%w: there is no region %q; use %s or %s",
			providers.ErrInvalidRequest, name, RegionUS, RegionEU)
	}
	if err := p.lock(ctx); err != nil {
		return providers.Instance{}, err
	}
	defer p.mu.Unlock()
	if err := p.checkVolumes(name, req.Disks); err != nil {
		return providers.Instance{}, err
	}
	id := instanceID(req.Key)
	inst, ok := p.instances[id]
	if !ok {
		inst = &instance{ref: providers.Ref{Key: req.Key, Region: name, ID: id}}
		p.instances[id] = inst
		p.emit(providers.InstanceChanged, inst)
	}
	return inst.view(), nil
}

func (p *provider) Find(ctx context.Context, ref providers.Ref) (found providers.Instance, err error) {
	err = p.with(ctx, ref, func(inst *instance) error {
		found = inst.view()
		return nil
	})
	return found, err
}

func (p *provider) List(ctx context.Context) ([]providers.Instance, error) {
	if err := p.lock(ctx); err != nil {
		return nil, err
	}
	defer p.mu.Unlock()
	list := make([]providers.Instance, 0, len(p.instances))
	for _, inst := range p.instances {
		list = append(list, inst.view())
	}
	return list, nil
}

func (p *provider) Terminate(ctx context.Context, ref providers.Ref) error {
	err := p.with(ctx, ref, func(inst *instance) error {
		inst.stopTimer()
		delete(p.instances, inst.ref.ID)
		p.emit(providers.InstanceChanged, inst)
		p.emit(providers.WorkloadChanged, inst)
		return nil
	})
	if errors.Is(err, providers.ErrNotFound) {
		return nil
	}
	return err
}

func (i *instance) view() providers.Instance {
	return providers.Instance{Ref: i.ref, State: providers.Held}
}
