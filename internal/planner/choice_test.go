package planner

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

// byGPU is a Market of one provider, with a price for each type of GPU.
type byGPU map[string]providers.Price

func (m byGPU) Offers(provider string, needs providers.Needs) []AccountOffers {
	price, sold := m[needs.Accelerator]
	if !sold || provider != "a" {
		return nil
	}
	o := offer("us-1", onDemand, price)
	o.InstanceType = needs.Accelerator
	return []AccountOffers{{Offers: []providers.Offer{o}}}
}

func TestAlternativeGPUsAreRankedByTheStrategy(t *testing.T) {
	for name, test := range map[string]struct {
		strategy v1alpha1.Strategy
		market   byGPU
		want     string
	}{
		"in order, the Pod's own type":     {v1alpha1.StrategyOrdered, byGPU{"H100": 9, "A100": 5, "L4": 1}, "H100"},
		"in order, the first that is sold": {v1alpha1.StrategyOrdered, byGPU{"A100": 5, "L4": 1}, "A100"},
		"by price, the cheapest":           {v1alpha1.StrategyLowestPrice, byGPU{"H100": 9, "A100": 5, "L4": 6, "T4": 1}, "A100"},
		"at one price, the better":         {v1alpha1.StrategyLowestPrice, byGPU{"A100": 5, "L4": 5}, "A100"},
	} {
		t.Run(name, func(t *testing.T) {
			in := input()
			in.Pool.Strategy, in.Market, in.Pods[0].Alternatives = test.strategy, test.market, []string{"A100", "L4"}
			NewWithT(t).Expect(choose(in)).To(HaveField("Accelerator", test.want))
		})
	}
}

func TestDollarLimitsRuleOutDearOffersAndThoseWithNoPrice(t *testing.T) {
	const cheap, dear, unpriced = "a us-1 OnDemand", "a us-2 OnDemand", "a us-3 OnDemand"
	for name, test := range map[string]struct {
		change func(*Input)
		want   []string
	}{
		"no limit":              {func(*Input) {}, []string{cheap, dear, unpriced}},
		"a limit on instances":  {func(in *Input) { in.Pool.Limits = &v1alpha1.Limits{Instances: new(int32(1))} }, []string{cheap, dear, unpriced}},
		"the Pod's cap, met":    {func(in *Input) { in.Pods[0].MaxPrice = new(5 * providers.Dollar) }, []string{cheap, dear}},
		"the Pod's cap, missed": {func(in *Input) { in.Pods[0].MaxPrice = new(5*providers.Dollar - 1) }, []string{cheap}},
		"maxInstancePrice":      {func(in *Input) { in.Pool.Limits = &v1alpha1.Limits{MaxInstancePrice: dollars("4.999999")} }, []string{cheap}},
		"hourlyCost":            {func(in *Input) { in.Pool.Limits = &v1alpha1.Limits{HourlyCost: dollars("5")} }, []string{cheap, dear}},
		"a limit of nothing":    {func(in *Input) { in.Pool.Limits = &v1alpha1.Limits{HourlyCost: dollars("0")} }, nil},
		"a budget":              {func(in *Input) { in.Budgeted = true }, []string{cheap, dear}},
		"a spent budget":        {func(in *Input) { in.Budgeted, in.Exhausted = true, true }, nil},
		"what is left of hourlyCost": {func(in *Input) {
			in.Pool.Limits = &v1alpha1.Limits{HourlyCost: dollars("100")}
			in.Left = new(PoolLimit(in.Pool).Minus(Usage{Hourly: int64(96 * providers.Dollar)}))
		}, []string{cheap}},
	} {
		t.Run(name, func(t *testing.T) {
			in, noPrice := input(), offer("us-3", onDemand, 0)
			noPrice.Price = providers.PriceUnknown
			in.stock("a", offer("us-1", onDemand, 2), offer("us-2", onDemand, 5), noPrice)
			in.stock("b")
			test.change(&in)
			NewWithT(t).Expect(order(in)).To(Equal(test.want))
		})
	}
}

func TestLocalNodesFillUpBeforeACheaperCloud(t *testing.T) {
	g, w := NewWithT(t), newWorld("local", "cloud")
	w.pool.Spec.Strategy, w.clusters[""], w.cloud["us"] = v1alpha1.StrategyLowestPrice, []int64{4, 2}, 0
	var places []string
	burst := []*Ticket{w.submit("", 1, 2), w.submit("", 1, 3), w.submit("", 1, 2), w.submit("", 1, 1)}
	w.pass()
	for _, ticket := range burst {
		places = append(places, w.places(ticket)...)
	}
	g.Expect(places).To(Equal([]string{"local node-1", "local node-0", "cloud us", "local node-0"}))
}

func TestMembersAtOnePriceAreChosenByTheirFreeCapacity(t *testing.T) {
	g, w := NewWithT(t), newWorld("members")
	w.clusters = map[string][]int64{"east": {2}, "west": {2, 2, 2}}
	first := w.submit("", 1, 2)
	for range 3 {
		w.submit("", 1, 2)
	}
	last := w.submit("", 1, 2)
	g.Expect(w.pass()[last].Message).To(Equal("NodePool pool has no offer now: members east: no room for H100:2; members west: no room for H100:2"))
	g.Expect(w.places(first)).To(ConsistOf("members west"))
	g.Expect(w.line).To(ConsistOf(last))
}
