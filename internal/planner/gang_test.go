package planner

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

func TestGangKeepsToOneClusterUnlessItMayBeSplitAndMustBe(t *testing.T) {
	const east, west, cloud = "members east", "members west", "cloud us"
	for name, test := range map[string]struct {
		pods  int
		split bool
		want  []string
	}{
		"fits in one":               {3, false, []string{west, west, west}},
		"fits in one, may be split": {3, true, []string{west, west, west}},
		"fits in two":               {4, false, []string{cloud, cloud, cloud, cloud}},
		"fits in two, may be split": {4, true, []string{west, west, west, east}},
		"fits in neither":           {6, true, []string{cloud, cloud, cloud, cloud, cloud, cloud}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld("members", "cloud")
			w.clusters = map[string][]int64{"east": {2, 2}, "west": {2, 2, 2}}
			gang := w.submit("", test.pods, 2)
			gang.Split = test.split
			w.pass()
			NewWithT(t).Expect(w.places(gang)).To(Equal(test.want))
		})
	}
}

func TestGangIsPassedOverByAProviderThatCannotRunOneMember(t *testing.T) {
	w := newWorld("a", "b")
	gang := w.submit("", 2, 2)
	gang.Pods[1].Class, gang.Pods[1].PassedOver = "other", map[string]string{"a": "cannot"}
	w.pass()
	NewWithT(t).Expect(w.places(gang)).To(Equal([]string{"b us", "b us"}))
}

func TestGangsTakeTurnsInARegion(t *testing.T) {
	g, w := NewWithT(t), newWorld("cloud")
	first, second, single := w.submit("", 2, 2), w.submit("", 2, 2), w.submit("", 1, 2)
	g.Expect(w.pass()[second].Reason).To(Equal(v1alpha1.ReasonWaitingForGang))
	g.Expect([]bool{w.runs(first), w.runs(second), w.runs(single)}).To(Equal([]bool{true, false, true}))

	w.holdings[first.Pods[1].UID].Launching = true
	g.Expect(w.pass()[second].Reason).To(Equal(v1alpha1.ReasonWaitingForGang))
	w.holdings[first.Pods[1].UID].Launching = false
	g.Expect(w.pass()[second].Choices).To(HaveLen(2))
}

func TestGangWhoseLastInstancesLingerDoesNotTakeTheRegionsTurn(t *testing.T) {
	g, w := NewWithT(t), newWorld("cloud")
	stuck := w.submit("", 3, 2)
	stuck.Lingering = true
	w.submit("", 2, 2)
	g.Expect(w.pass()[stuck].Message).To(ContainSubstring("being released"))
	g.Expect(w.line).To(ConsistOf(stuck))
}

func TestNothingIsKeptForEverForAGangWhoseLastInstancesWillNotEnd(t *testing.T) {
	g, w := NewWithT(t), newWorld("members")
	w.clusters["west"] = []int64{8}
	stuck, behind := w.submit("", 2, 4), w.submit("", 1, 2)
	stuck.Lingering = true
	g.Expect(w.pass()[stuck].RetryAt).To(Equal(now.Add(lingerLimit)))
	g.Expect(w.runs(behind)).To(BeFalse())

	w.now = now.Add(lingerLimit)
	g.Expect(w.pass()[stuck].Wait).To(Equal(beingReleased))
	g.Expect(w.runs(behind)).To(BeTrue())
}

func TestLargestMembersAreSeatedFirst(t *testing.T) {
	w := newWorld("local")
	w.clusters[""] = []int64{4, 4}
	gang := w.submit("", 4, 1)
	for _, large := range []*Pod{&gang.Pods[2], &gang.Pods[3]} {
		large.Class, large.Needs.GPUs = "3", 3
	}
	w.pass()
	NewWithT(t).Expect(w.places(gang)).To(Equal([]string{"local node-0", "local node-1", "local node-0", "local node-1"}))
}

func TestGangReturnsToARefusedOfferWhenItCannotAffordTheUntriedOne(t *testing.T) {
	for name, leader := range map[string]string{"alike": "", "with a leader": "leader"} {
		t.Run(name, func(t *testing.T) {
			g, in := NewWithT(t), input()
			cheap, dear := offer("us-1", onDemand, 2), offer("us-1", onDemand, 3)
			dear.InstanceType = "bigger"
			in.stock("a", cheap, dear)
			in.stock("b")
			in.Gang, in.Pods, in.Pool.Limits = true, slices.Repeat(in.Pods, 4), &v1alpha1.Limits{HourlyCost: dollars("10")}
			in.Pods[0].Class = leader
			first := choose(in).Target
			in.History = []v1alpha1.Attempt{refusal(1, first, v1alpha1.ScopeClaim, time.Minute)}
			g.Expect(Decide(in)).To(And(HaveField("Choices", BeEmpty()), HaveField("RetryAt", now.Add(time.Minute))))

			in.Now = now.Add(time.Minute)
			g.Expect(choose(in)).To(HaveField("Target", first))
		})
	}
}

func TestShortcutForLikeMembersDecidesAsTheFullSearchDoes(t *testing.T) {
	forSeeds(t, 200, func(g *WithT, random *rand.Rand) {
		in := randomMarket(random)
		in.Gang, in.Pods = true, slices.Repeat(in.Pods, 2+random.IntN(3))
		short := Decide(in)
		in.Pods[0].Class = "leader"
		full := Decide(in)
		g.Expect(short.Choices).To(Equal(full.Choices))
		g.Expect(short.Wanted).To(Equal(full.Wanted))
	})
}

// randomMarket has no two prices alike, some offers blocked, and seldom the money for every one.
func randomMarket(random *rand.Rand) Input {
	in, prices := input(), random.Perm(24)
	in.Pool.Strategy = oneOf(random, v1alpha1.StrategyOrdered, v1alpha1.StrategyLowestPrice, v1alpha1.StrategyWeighted)
	in.Pool.Limits = &v1alpha1.Limits{HourlyCost: dollars("60")}
	in.Left = new(PoolLimit(in.Pool).Minus(Usage{Hourly: random.Int64N(int64(60 * providers.Dollar))}))
	for _, provider := range []string{"a", "b"} {
		var offers []providers.Offer
		for i := range 12 {
			o := offer(fmt.Sprint("us-", i/4), oneOf(random, onDemand, spot), providers.Price(1+prices[0]))
			o.InstanceType, prices = fmt.Sprint("type-", i), prices[1:]
			if offers = append(offers, o); random.IntN(4) == 0 {
				target := v1alpha1.Target{Provider: provider, Account: "1", Region: o.Region, CapacityType: o.CapacityType, InstanceType: o.InstanceType}
				in.Blocks = in.Blocks.With([]v1alpha1.Attempt{refusal(1, target, v1alpha1.ScopeOffer, time.Minute)}, now)
			}
		}
		in.stock(provider, offers...)
	}
	return in
}
