package planner

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

const (
	onDemand = v1alpha1.CapacityOnDemand
	spot     = v1alpha1.CapacitySpot
)

var now = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func offer(region string, tier v1alpha1.CapacityType, dollars providers.Price) providers.Offer {
	return providers.Offer{Region: region, Group: region[:2], CapacityType: tier, InstanceType: "big", Price: dollars * providers.Dollar}
}

// stalls is a Market whose providers have the same offers whatever is needed.
type stalls map[string][]AccountOffers

func (s stalls) Offers(provider string, _ providers.Needs) []AccountOffers { return s[provider] }

func (in Input) stock(provider string, offers ...providers.Offer) {
	in.Market.(stalls)[provider] = []AccountOffers{{Account: "1", Offers: offers}}
}

func input() Input {
	in := Input{
		Request: Request{Pods: []Pod{{UID: "uid", Needs: providers.Needs{Accelerator: "H100", GPUs: 8}}}}, Market: stalls{}, Now: now,
		Pool: &v1alpha1.NodePoolSpec{
			Providers:     []v1alpha1.PoolProvider{{Name: "a"}, {Name: "b"}},
			CapacityTypes: []v1alpha1.CapacityType{onDemand, spot},
			Strategy:      v1alpha1.StrategyOrdered,
		},
	}
	in.stock("a", offer("us-1", onDemand, 9), offer("eu-1", onDemand, 8), offer("us-1", spot, 3))
	in.stock("b", offer("us-2", onDemand, 5), offer("us-2", spot, 1))
	return in
}

// choose returns the choice for the first Pod, or nil.
func choose(in Input) *Choice {
	if choices := Decide(in).Choices; choices != nil {
		return &choices[0]
	}
	return nil
}

func refusal(number int32, target v1alpha1.Target, scope v1alpha1.RefusalScope, ttl time.Duration) v1alpha1.Attempt {
	return v1alpha1.Attempt{Number: number, Target: target, Message: "no", Scope: scope, BlockedUntil: &metav1.MicroTime{Time: now.Add(ttl)}}
}

// order returns the choices that a Pod would go through if every one were refused.
func order(in Input) []string {
	var tried []string
	for choice := choose(in); choice != nil; choice = choose(in) {
		t := choice.Target
		tried = append(tried, fmt.Sprintf("%s %s %s", t.Provider, t.Region, t.CapacityType))
		in.History = append(in.History, refusal(int32(len(tried)), t, v1alpha1.ScopeClaim, time.Minute))
	}
	return tried
}

func TestOffersAreTriedInThePoolsOrder(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*v1alpha1.NodePoolSpec)
		want   []string
	}{
		"capacity type, then provider, then price": {
			func(*v1alpha1.NodePoolSpec) {},
			[]string{"a eu-1 OnDemand", "a us-1 OnDemand", "b us-2 OnDemand", "a us-1 Spot", "b us-2 Spot"},
		},
		"listed regions and groups, in any letter case": {
			func(p *v1alpha1.NodePoolSpec) {
				p.Providers, p.CapacityTypes = []v1alpha1.PoolProvider{{Name: "a", Regions: []string{"US", "eu-1"}}}, p.CapacityTypes[:1]
			},
			[]string{"a us-1 OnDemand", "a eu-1 OnDemand"},
		},
		"lowest price within a capacity type": {
			func(p *v1alpha1.NodePoolSpec) { p.Strategy = v1alpha1.StrategyLowestPrice },
			[]string{"b us-2 OnDemand", "a eu-1 OnDemand", "a us-1 OnDemand", "b us-2 Spot", "a us-1 Spot"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			in := input()
			test.change(in.Pool)
			NewWithT(t).Expect(order(in)).To(Equal(test.want))
		})
	}
}

func TestBlockIsAsNarrowAsItsRefusal(t *testing.T) {
	refused := v1alpha1.Target{Provider: "a", Account: "1", Region: "us-1", CapacityType: onDemand, InstanceType: "big"}
	for scope, lost := range map[v1alpha1.RefusalScope][]string{
		v1alpha1.ScopeClaim:   nil,
		v1alpha1.ScopeOffer:   {"a us-1 OnDemand"},
		v1alpha1.ScopeRegion:  {"a us-1 OnDemand", "a us-1 Spot"},
		v1alpha1.ScopeAccount: {"a us-1 OnDemand", "a us-1 Spot", "a eu-1 OnDemand"},
	} {
		t.Run(string(scope), func(t *testing.T) {
			g, in := NewWithT(t), input()
			all := order(in)
			in.Blocks = in.Blocks.With([]v1alpha1.Attempt{refusal(1, refused, scope, time.Second)}, now)
			g.Expect(append(order(in), lost...)).To(ConsistOf(all))
			in.Now = now.Add(time.Second)
			g.Expect(order(in)).To(Equal(all))
		})
	}
}

func TestSlowRefusalsDoNotKeepAPodAtTheTopOfTheList(t *testing.T) {
	in := input()
	first := choose(in).Target
	in.History = []v1alpha1.Attempt{refusal(1, first, v1alpha1.ScopeOffer, -time.Second)}
	NewWithT(t).Expect(choose(in).Target).NotTo(Equal(first))
}

func TestDecisionWithoutAChoiceSaysWhatEachCandidateAnswered(t *testing.T) {
	g, in := NewWithT(t), input()
	in.Pool.Providers = []v1alpha1.PoolProvider{{Name: "a"}, {Name: "b", Regions: []string{"ap"}}, {Name: "c"}, {Name: "d"}, {Name: "e"}}
	in.Pool.CapacityTypes = []v1alpha1.CapacityType{onDemand}
	in.Pods[0].PassedOver = map[string]string{"c": "not registered"}
	in.stock("e", offer("us-3", spot, 1))
	in.History = []v1alpha1.Attempt{refusal(1, v1alpha1.Target{Provider: "a", Account: "1", Region: "us-1"}, v1alpha1.ScopeAccount, time.Minute)}
	g.Expect(Decide(in)).To(Equal(Decision{RetryAt: now.Add(time.Minute), Answers: []string{
		"a: no",
		"b: offers H100:8 only in us-2, outside the pool's regions",
		"c: not registered",
		"d: does not offer H100:8",
		"e: does not offer H100:8 as [OnDemand]; widen the pool's capacityTypes",
	}}))
}

func TestRegionThatMustBeNamedIsNotReachedThroughItsGroup(t *testing.T) {
	g, in := NewWithT(t), input()
	in.Pool.Providers = in.Pool.Providers[1:]
	for i := range in.Market.(stalls)["b"][0].Offers {
		in.Market.(stalls)["b"][0].Offers[i].ByNameOnly = true
	}
	g.Expect(order(in)).To(BeEmpty())
	in.Pool.Providers[0].Regions = []string{"us"}
	g.Expect(order(in)).To(BeEmpty())
	in.Pool.Providers[0].Regions = []string{"us-2"}
	g.Expect(order(in)).To(HaveLen(2))
}

func TestWeightedFollowsItsWeights(t *testing.T) {
	in := input()
	in.Pool.Strategy = v1alpha1.StrategyWeighted
	in.Pool.Providers[0].Weight, in.Pool.Providers[1].Weight = new(int32(1)), new(int32(3))
	share := map[string]int{}
	for i := range 4000 {
		in.Pods[0].UID = types.UID(fmt.Sprint(i))
		share[choose(in).Target.Provider]++
	}
	NewWithT(t).Expect(share["a"]).To(BeNumerically("~", 1000, 100))
}

func TestLowestPriceTriesEveryOfferOnceFromTheCheapestUp(t *testing.T) {
	for seed := range uint64(100) {
		g, in, random := NewWithT(t), input(), rand.New(rand.NewPCG(seed, 0))
		in.Pool.Strategy = v1alpha1.StrategyLowestPrice
		var want, got []providers.Price
		for _, provider := range []string{"a", "b"} {
			var offers []providers.Offer
			for i := range random.IntN(8) {
				o := offer(fmt.Sprint("us-", i), onDemand, providers.Price(random.IntN(5)))
				if random.IntN(5) == 0 {
					o.Price = providers.PriceUnknown
				}
				offers, want = append(offers, o), append(want, o.Price)
			}
			in.stock(provider, offers...)
		}
		for choice := choose(in); choice != nil; choice = choose(in) {
			got = append(got, choice.Price)
			in.Blocks = in.Blocks.With([]v1alpha1.Attempt{refusal(1, choice.Target, v1alpha1.ScopeOffer, time.Minute)}, now)
		}
		slices.Sort(want)
		g.Expect(got).To(Equal(want), "seed %d", seed)
	}
}
