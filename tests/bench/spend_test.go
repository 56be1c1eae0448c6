//go:build bench

package bench

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/planner"
	"github.com/nebula/nebula/providers"
)

var (
	traces    = flag.Int("traces", 5, "how many traces to replay")
	traceSeed = flag.Uint64("trace-seed", 1, "the first trace's seed; the others follow it")
)

const (
	// answerTime is how long a cloud takes to refuse, and the replay's step.
	answerTime = 2 * time.Second
	// priceRefresh is how often the AWS provider reads Spot prices. The planner sees none newer.
	priceRefresh = 15 * time.Minute
	// These are a NodePool's default, and what the NodeClaim controller adds to it at most.
	defaultTTL, ttlJitter = 30 * time.Second, 0.2
)

func TestSpendOnATrace(t *testing.T) {
	g := NewWithT(t)
	g.Expect(*traces).To(BeNumerically(">", 0), "-traces must be positive")
	all, pods := make([]trace, *traces), 0
	for i := range all {
		all[i] = newTrace(*traceSeed + uint64(i))
		pods += len(all[i].jobs)
	}

	var rows [][]string
	for _, pool := range []struct {
		name          string
		capacityTypes []v1alpha1.CapacityType
		ttl           time.Duration
	}{
		{"`[OnDemand]`", []v1alpha1.CapacityType{v1alpha1.CapacityOnDemand}, defaultTTL},
		{"`[Spot, OnDemand]`", spotFirst, defaultTTL},
		{"`[Spot, OnDemand]`, `blocklistTTL: 1h`", spotFirst, time.Hour},
		{"`[OnDemand, Spot]`", []v1alpha1.CapacityType{v1alpha1.CapacityOnDemand, v1alpha1.CapacitySpot}, defaultTTL},
	} {
		least, baseline := make([]float64, len(all)), 0.0
		for i, trace := range all {
			least[i] = trace.cheapest(pool.capacityTypes)
			baseline += least[i]
		}
		row := []string{pool.name}
		for _, strategy := range strategies {
			total, worst, refusals := 0.0, math.Inf(-1), 0
			for i, trace := range all {
				r := newReplay(trace, strategy, pool.capacityTypes, pool.ttl)
				g.Expect(r.run()).To(Succeed())
				total, worst, refusals = total+r.spent, max(worst, r.spent/least[i]), refusals+r.refusals
			}
			t.Logf("%s, %s: %.2f refusals a Pod", pool.name, strategy, float64(refusals)/float64(pods))
			row = append(row, fmt.Sprintf("$%.0f: %+.2f%%, %+.2f%%", total, 100*(total/baseline-1), 100*(worst-1)))
		}
		rows = append(rows, append(row, fmt.Sprintf("$%.0f", baseline), "`LowestPrice` +2%"))
	}
	title := fmt.Sprintf("Spend on %d Pods: over the cheapest in all, and on the worst of %d traces", pods, len(all))
	table(os.Stdout, slices.Concat([]string{title}, strategyNames(), []string{"Cheapest", "Target"}), rows)
}

// replay plays the controllers' part around the planner, which learns of a shortage only by being refused.
type replay struct {
	trace
	pool     v1alpha1.NodePoolSpec
	ttl      time.Duration
	jitter   *rand.Rand
	byTarget map[v1alpha1.Target]*product

	now    time.Duration
	blocks planner.Blocks
	placed map[string]int
	// ending has the provider of each running job, under the step at which it ends.
	ending   map[time.Duration][]string
	spent    float64
	refusals int
}

// attempts is a job that has arrived and not started.
type attempts struct {
	job
	request planner.Request
	count   int32
	// refusedBy is the product whose refusal is on its way.
	refusedBy *product
}

func newReplay(t trace, strategy v1alpha1.Strategy, capacityTypes []v1alpha1.CapacityType, ttl time.Duration) *replay {
	r := &replay{
		trace: t, pool: v1alpha1.NodePoolSpec{Strategy: strategy, CapacityTypes: capacityTypes}, ttl: ttl, jitter: rand.New(rand.NewPCG(1, 1)),
		byTarget: map[v1alpha1.Target]*product{}, placed: map[string]int{}, ending: map[time.Duration][]string{},
	}
	for _, cloud := range traceClouds {
		r.pool.Providers = append(r.pool.Providers, v1alpha1.PoolProvider{Name: cloud, Weight: new(int32(1))})
	}
	for _, p := range t.products {
		r.byTarget[p.Target] = p
	}
	return r
}

// Offers implements planner.Market. Like a real provider's list, it has what is sold out too.
func (r *replay) Offers(provider string, needs providers.Needs) []planner.AccountOffers {
	var account planner.AccountOffers
	for _, p := range r.products {
		if p.gpus >= needs.GPUs && p.gpu == needs.Accelerator && p.Provider == provider {
			account.Account = p.Account
			account.Offers = append(account.Offers, providers.Offer{
				Region: p.Region, CapacityType: p.CapacityType, InstanceType: p.InstanceType,
				Price: p.priceAt(r.now.Truncate(priceRefresh)), SpareGPUs: p.gpus - needs.GPUs,
			})
		}
	}
	return []planner.AccountOffers{account}
}

func (r *replay) run() error {
	var waiting []*attempts
	for next := 0; next < len(r.jobs) || len(waiting) > 0; r.now += answerTime {
		if r.now >= traceEnd {
			return fmt.Errorf("%d Pods never started", len(waiting))
		}
		for _, provider := range r.ending[r.now] {
			r.placed[provider]--
		}
		for _, a := range waiting {
			r.hear(a)
		}
		for ; next < len(r.jobs) && r.jobs[next].arrives <= r.now; next++ {
			j := r.jobs[next]
			pod := planner.Pod{UID: types.UID(strconv.Itoa(next)), Needs: providers.Needs{Accelerator: j.types[0], GPUs: j.gpus}, Alternatives: j.types[1:]}
			waiting = append(waiting, &attempts{job: j, request: planner.Request{Pods: []planner.Pod{pod}}})
		}
		waiting = slices.DeleteFunc(waiting, r.try)
	}
	return nil
}

// hear records a refusal in the job's history and in the blocklist.
func (r *replay) hear(a *attempts) {
	if a.refusedBy == nil {
		return
	}
	now, ttl := epoch.Add(r.now), time.Duration(float64(r.ttl)*(1+ttlJitter*r.jitter.Float64()))
	history := slices.Concat(a.request.History, []v1alpha1.Attempt{refusal(a.count, a.refusedBy.Target, now.Add(ttl))})
	a.request.History = history[max(len(history)-v1alpha1.MaxAttemptHistory, 0):]
	r.blocks = r.blocks.With(a.request.History, now)
	r.placed[a.refusedBy.Provider]--
	r.refusals++
	a.refusedBy = nil
}

// try launches on the planner's choice, and reports whether the job started. It pays that moment's true price throughout.
func (r *replay) try(a *attempts) bool {
	choices := planner.Decide(planner.Input{Request: a.request, Pool: &r.pool, Market: r, Blocks: r.blocks, Now: epoch.Add(r.now), Placed: r.placed}).Choices
	if choices == nil {
		return false
	}
	p := r.byTarget[choices[0].Target]
	a.count++
	r.placed[p.Provider]++
	if !p.inStock(r.now) {
		a.refusedBy = p
		return false
	}
	r.spent += p.priceAt(r.now).For(a.runs)
	end := (r.now + a.runs).Truncate(answerTime) + answerTime
	r.ending[end] = append(r.ending[end], p.Provider)
	return true
}
