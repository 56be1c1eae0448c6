package planner

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

func forSeeds(t *testing.T, seeds uint64, test func(*WithT, *rand.Rand)) {
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { test(NewWithT(t), rand.New(rand.NewPCG(seed, 0))) })
	}
}

func oneOf[T any](random *rand.Rand, values ...T) T { return values[random.IntN(len(values))] }

// randomWorld has every kind of capacity and limit, each of them scarce.
func randomWorld(random *rand.Rand) *world {
	w := newWorld(oneOf(random, []string{"local", "members", "cloud"}, []string{"members", "cloud"}, []string{"cloud"}, []string{"local", "members"})...)
	w.pool.Spec.Strategy = oneOf(random, v1alpha1.StrategyOrdered, v1alpha1.StrategyLowestPrice)
	w.pool.Spec.Limits = &v1alpha1.Limits{
		Instances: oneOf(random, nil, new(4+random.Int32N(8))), GPUs: oneOf(random, nil, new(8+random.Int32N(16))),
		HourlyCost: oneOf(random, nil, dollars(fmt.Sprint(8+random.IntN(30)))),
	}
	for _, name := range []string{"", "east", "west"} {
		for range 1 + random.IntN(3) {
			w.clusters[name] = append(w.clusters[name], oneOf[int64](random, 2, 4, 8))
		}
	}
	for _, name := range []string{"a", "b"} {
		queue := w.queue(name, 8+random.Int64N(16))
		queue.Priority, queue.Weight = random.Int32N(2), 1+random.Int32N(3)
	}
	return w
}

// churn has prices move, and work end and arrive. It returns the tickets that have not ended.
func (w *world) churn(random *rand.Rand, tickets []*Ticket) []*Ticket {
	w.cloud = map[string]providers.Price{"us": 1 + providers.Price(random.Int64N(3e6)), "eu": 1 + providers.Price(random.Int64N(3e6))}
	tickets = slices.DeleteFunc(tickets, func(t *Ticket) bool {
		ends := w.runs(t) && random.IntN(3) == 0
		if ends {
			w.end(t)
		}
		return ends
	})
	for range random.IntN(4) {
		t := w.submit(oneOf(random, "a", "b", ""), oneOf(random, 1, 1, 1, 2, 4), 1+random.Int64N(4))
		if t.Priority = random.Int32N(2); t.Gang && random.IntN(2) == 0 {
			t.split()
		}
		tickets = append(tickets, t)
	}
	return tickets
}

func TestNoLimitIsEverExceededAndNoGangIsEverPartial(t *testing.T) {
	forSeeds(t, 60, func(g *WithT, random *rand.Rand) {
		w, granted := randomWorld(random), 0
		var tickets []*Ticket
		for range 25 {
			tickets = w.churn(random, tickets)
			for ticket, verdict := range w.pass() {
				if verdict.Choices == nil {
					g.Expect(verdict.Message).NotTo(BeEmpty())
					continue
				}
				granted++
				g.Expect(verdict.Choices).To(HaveLen(len(ticket.Pods)))
				for _, choice := range verdict.Choices {
					g.Expect(choice.Target.Provider).To(Equal(verdict.Choices[0].Target.Provider))
					g.Expect(choice.Target.Region == verdict.Choices[0].Target.Region || ticket.Split).To(BeTrue())
				}
			}
			w.expectWithinBounds(g)
		}
		g.Expect(granted).NotTo(BeZero())
	})
}

func (w *world) expectWithinBounds(g *WithT) {
	state := w.state()
	d, over := state.Pools["pool"].Used.Exceeds(PoolLimit(w.pool.Spec))
	g.Expect(over).To(BeFalse(), "the pool is over in dimension %d", d)
	for name, queue := range w.queues {
		g.Expect(state.Queues[name].Used[GPUs]).To(BeNumerically("<=", QueueLimit(queue.Spec)[GPUs]), "queue %s", name)
	}
	for i, gpus := range w.clusters[""] {
		used, _ := w.tally(func(h *Holding) bool { return h.Target.InstanceType == fmt.Sprint("node-", i) })
		g.Expect(used[GPUs]).To(BeNumerically("<=", gpus), "node %d", i)
	}
	for _, name := range []string{"east", "west"} {
		used, _ := w.tally(func(h *Holding) bool { return h.Target.Account == name })
		for _, gpus := range w.clusters[name] {
			used[GPUs] -= gpus
		}
		g.Expect(used[GPUs]).To(BeNumerically("<=", 0), "member %s", name)
	}
}

func TestVerdictsDependOnNothingButTheInput(t *testing.T) {
	forSeeds(t, 30, func(g *WithT, random *rand.Rand) {
		w := randomWorld(random)
		var tickets []*Ticket
		for range 15 {
			tickets = w.churn(random, tickets)
			state, reversed := w.state(), slices.Clone(w.line)
			slices.Reverse(reversed)
			want, got := Admit(state, w.line), Admit(state, reversed)
			slices.Reverse(got)
			g.Expect(got).To(Equal(want))
			g.Expect(state.Pools).To(Equal(w.state().Pools))
			w.pass()
		}
	})
}

func TestLineDrainsOnceNothingMoreArrives(t *testing.T) {
	forSeeds(t, 60, func(g *WithT, random *rand.Rand) {
		w := randomWorld(random)
		var tickets []*Ticket
		for range 15 {
			tickets = w.churn(random, tickets)
			w.pass()
		}
		for waiting := -1; waiting != len(w.line); w.pass() {
			waiting = len(w.line)
			clear(w.holdings)
		}
		// What is left would not start with everything to itself.
		for _, ticket := range w.line {
			g.Expect(Admit(w.state(), []*Ticket{ticket})[0].Choices).To(BeEmpty(), ticket.Class)
		}
	})
}

func TestStreamOfSmallWorkCannotStarveAGang(t *testing.T) {
	const longest = 6
	forSeeds(t, 100, func(g *WithT, random *rand.Rand) {
		w := newWorld(oneOf(random, "cloud", "members", "local"))
		w.clusters = map[string][]int64{"": {8, 8}, "east": {8, 8}}
		w.pool.Spec.Limits = &v1alpha1.Limits{GPUs: oneOf(random, nil, new(int32(16))), HourlyCost: oneOf(random, nil, dollars("16"))}
		w.queue("a", oneOf[int64](random, 16, 100))

		var gang *Ticket
		ends := map[*Ticket]int{}
		for step := range 10 + longest + 1 {
			if step == 10 {
				// Older Pods that still wait are rightly ahead of it.
				w.line = nil
				gang = w.submit("a", 3+random.IntN(2), 4)
			}
			for range 4 {
				w.submit("a", 1, oneOf[int64](random, 1, 2))
			}
			for ticket, end := range ends {
				if end == step && ticket != gang {
					w.end(ticket)
				}
			}
			line := slices.Clone(w.line)
			w.pass()
			for _, ticket := range line {
				if w.runs(ticket) {
					ends[ticket] = step + 1 + random.IntN(longest)
				}
			}
		}
		g.Expect(w.runs(gang)).To(BeTrue(), "it should wait only for the work that was there before it")
	})
}

func TestQueuesShareAScarcePoolByTheirWeights(t *testing.T) {
	forSeeds(t, 30, func(g *WithT, random *rand.Rand) {
		w, weights := newWorld("cloud"), int32(0)
		for _, name := range []string{"a", "b", "c"} {
			weight := 1 + random.Int32N(5)
			w.queue(name, 1000).Weight, weights = weight, weights+weight
			for range 60 {
				w.submit(name, 1, 2)
			}
		}
		w.pool.Spec.Limits = &v1alpha1.Limits{Instances: new(4 * weights)}
		w.pass()
		for name, queue := range w.queues {
			g.Expect(w.state().Queues[name].Used[Instances]).To(BeEquivalentTo(4 * queue.Spec.Weight))
		}
	})
}

func TestWeightedHoldsEveryBurstToItsWeights(t *testing.T) {
	forSeeds(t, 30, func(g *WithT, random *rand.Rand) {
		w, weights := newWorld("a", "b", "c"), 0.0
		w.pool.Spec.Strategy = v1alpha1.StrategyWeighted
		for i := range w.pool.Spec.Providers {
			weight := 1 + random.Int32N(9)
			w.pool.Spec.Providers[i].Weight, weights = &weight, weights+float64(weight)
		}
		for range 4 {
			for range 1 + random.IntN(60) {
				w.submit("", 1, 2)
			}
			w.pass()
			for _, entry := range w.pool.Spec.Providers {
				share := float64(len(w.holdings)) * float64(*entry.Weight) / weights
				g.Expect(w.state().Pools["pool"].Placed[entry.Name]).To(BeNumerically("~", share, 2))
			}
		}
	})
}
