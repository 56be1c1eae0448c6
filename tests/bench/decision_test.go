//go:build bench

package bench

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/planner"
	"github.com/nebula/nebula/providers"
)

var decisions = flag.Int("decisions", 500, "how many decisions to time for each figure")

var (
	strategies   = []v1alpha1.Strategy{v1alpha1.StrategyOrdered, v1alpha1.StrategyLowestPrice, v1alpha1.StrategyWeighted}
	regionGroups = []string{"us", "eu", "ap", "ca", "sa"}
	spotFirst    = []v1alpha1.CapacityType{v1alpha1.CapacitySpot, v1alpha1.CapacityOnDemand}
	epoch        = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
)

// gpu is a type, and roughly what one costs on demand.
type gpu struct {
	name    string
	dollars float64
}

var gpus = []gpu{{"H100", 4}, {"A100-80GB", 2.5}, {"L40S", 1.9}, {"L4", 0.8}}

// shelves is a Market that has its answers ready, by provider and GPU type.
type shelves map[[2]string][]planner.AccountOffers

func (s shelves) Offers(provider string, needs providers.Needs) []planner.AccountOffers {
	return s[[2]string{provider, needs.Accelerator}]
}

// wideMarket is one Pod's view of five providers, each with 25 regions that sell four GPU types in five shapes and both capacity types.
type wideMarket struct {
	planner.Input
	// targets has an entry for each offer.
	targets []v1alpha1.Target
}

func TestOneDecision(t *testing.T) {
	g := NewWithT(t)
	g.Expect(*decisions).To(BeNumerically(">", 0), "-decisions must be positive")
	m := newWideMarket()
	var lowest providers.Price
	baseline := medianTime(func(int) { lowest = m.cheapest() })
	g.Expect(lowest).To(BeNumerically("<", providers.PriceUnknown))

	var rows [][]string
	for _, c := range []struct {
		name    string
		change  func(*planner.Input)
		choices int
	}{
		{"A Pod's first attempt", func(*planner.Input) {}, 1},
		{fmt.Sprintf("After %d refusals of its own", v1alpha1.MaxAttemptHistory), refuseTheBest, 1},
		{"A gang of eight", func(in *planner.Input) { in.Gang, in.Pods = true, slices.Repeat(in.Pods, 8) }, 8},
		{"A leader and seven larger workers", leaderAndWorkers, 8},
		{"No offer fits what is left of the limit", func(in *planner.Input) { in.Left[planner.Hourly] = 0 }, 0},
	} {
		row := []string{c.name}
		for _, strategy := range strategies {
			in := m.input(strategy)
			c.change(&in)
			var decision planner.Decision
			row = append(row, fine(medianTime(func(i int) {
				in.Pods[0].UID = types.UID(strconv.Itoa(i))
				decision = planner.Decide(in)
			})))
			g.Expect(decision.Choices).To(HaveLen(c.choices), "%s, %s", c.name, strategy)
		}
		rows = append(rows, append(row, fine(baseline), "1 ms"))
	}
	table(os.Stdout, slices.Concat([]string{fmt.Sprintf("One decision over %d offers, median", len(m.targets))}, strategyNames(), []string{"Baseline", "Target"}), rows)
}

func newWideMarket() wideMarket {
	random, stock := rand.New(rand.NewPCG(1, 1)), shelves{}
	m := wideMarket{Input: planner.Input{Market: stock, Now: epoch, Placed: map[string]int{}, Pool: &v1alpha1.NodePoolSpec{
		CapacityTypes: spotFirst, Limits: &v1alpha1.Limits{HourlyCost: dollars(500), MaxInstancePrice: dollars(20)},
	}}}
	for p := range 5 {
		provider := fmt.Sprint("cloud-", p)
		m.Pool.Providers = append(m.Pool.Providers, v1alpha1.PoolProvider{Name: provider, Weight: new(int32(5 - p)), Regions: regionGroups})
		m.Placed[provider] = random.IntN(20)
		for _, gpu := range gpus {
			account := planner.AccountOffers{Account: "123456789012", Offers: wideOffers(random, gpu)}
			stock[[2]string{provider, gpu.name}] = []planner.AccountOffers{account}
			for _, o := range account.Offers {
				m.targets = append(m.targets, v1alpha1.Target{
					Provider: provider, Account: account.Account, Region: o.Region, CapacityType: o.CapacityType, InstanceType: o.InstanceType,
				})
			}
		}
	}
	var refusals []v1alpha1.Attempt
	for _, i := range random.Perm(len(m.targets))[:len(m.targets)/20] {
		refusals = append(refusals, refusal(1, m.targets[i], epoch.Add(time.Minute)))
	}
	m.Blocks = m.Blocks.With(refusals, epoch)
	return m
}

func wideOffers(random *rand.Rand, gpu gpu) (offers []providers.Offer) {
	for r := range 25 {
		group, markup := regionGroups[r/5], 0.8+0.6*random.Float64()
		for shape, count := range []int64{1, 1, 2, 4, 8} {
			offer := providers.Offer{
				Region: fmt.Sprintf("%s-central-%d", group, r%5), Group: group, CapacityType: v1alpha1.CapacityOnDemand, SpareGPUs: count - 1,
				InstanceType: fmt.Sprintf("%s.%dxlarge", gpu.name, 1<<shape), Price: price(gpu.dollars * markup * (float64(count) + 0.1*float64(shape))),
			}
			spot := offer
			spot.CapacityType, spot.Price = v1alpha1.CapacitySpot, offer.Price*providers.Price(30+random.IntN(40))/100
			offers = append(offers, offer, spot)
		}
	}
	return offers
}

// input is a Pod that takes any of the GPU types, in a pool that has used some of its limit.
func (m wideMarket) input(strategy v1alpha1.Strategy) planner.Input {
	in := m.Input
	in.Pool = in.Pool.DeepCopy()
	in.Pool.Strategy = strategy
	in.Left = new(planner.PoolLimit(in.Pool).Minus(planner.Usage{planner.Hourly: int64(400 * providers.Dollar)}))
	pod := planner.Pod{Needs: providers.Needs{Accelerator: gpus[0].name, GPUs: 1, CPU: resource.MustParse("4"), Memory: resource.MustParse("16Gi")}}
	for _, gpu := range gpus[1:] {
		pod.Alternatives = append(pod.Alternatives, gpu.name)
	}
	in.Pods = []planner.Pod{pod}
	return in
}

// cheapest is the least that any decision does: it reads each price once.
func (m wideMarket) cheapest() providers.Price {
	lowest := providers.PriceUnknown
	for _, accounts := range m.Market.(shelves) {
		for i := range accounts[0].Offers {
			lowest = min(lowest, accounts[0].Offers[i].Price)
		}
	}
	return lowest
}

func leaderAndWorkers(in *planner.Input) {
	worker := in.Pods[0]
	worker.Class, worker.Needs.CPU = "worker", resource.MustParse("8")
	in.Gang, in.Pods = true, append(in.Pods, slices.Repeat([]planner.Pod{worker}, 7)...)
}

// refuseTheBest gives a Pod the longest history that a claim keeps.
func refuseTheBest(in *planner.Input) {
	for n := range int32(v1alpha1.MaxAttemptHistory) {
		in.History = append(in.History, refusal(n+1, planner.Decide(*in).Choices[0].Target, epoch.Add(time.Minute)))
		in.Blocks = in.Blocks.With(in.History, epoch)
	}
}

func refusal(number int32, target v1alpha1.Target, until time.Time) v1alpha1.Attempt {
	result, scope, _ := providers.Refusal(providers.ErrNoCapacity)
	return v1alpha1.Attempt{Number: number, Target: target, Result: result, Message: "sold out", Scope: scope, BlockedUntil: new(metav1.NewMicroTime(until))}
}

func medianTime(do func(i int)) time.Duration {
	var p pass
	for i := range *decisions {
		start := time.Now()
		do(i)
		p.latencies = append(p.latencies, time.Since(start))
	}
	return p.percentile(50)
}

func strategyNames() (names []string) {
	for _, strategy := range strategies {
		names = append(names, "`"+string(strategy)+"`")
	}
	return names
}

func fine(d time.Duration) string { return fmt.Sprintf("%.3f ms", d.Seconds()*1000) }

func price(dollars float64) providers.Price {
	return providers.Price(dollars * float64(providers.Dollar))
}

func dollars(amount int32) *v1alpha1.Dollars {
	return &v1alpha1.Dollars{IntOrString: intstr.FromInt32(amount)}
}
