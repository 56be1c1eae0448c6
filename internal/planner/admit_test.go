package planner

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

func TestOrderIsQueuePriorityThenShareThenPodPriorityThenAge(t *testing.T) {
	// In each case every later rule favours the other ticket.
	for name, test := range map[string]struct {
		queuePriority, podPriority int32
		weight                     int32
		heldByA, heldByB           int64
		want                       string
	}{
		"queue priority":  {queuePriority: 1, heldByB: 2, podPriority: -1, want: "b"},
		"share":           {heldByA: 4, heldByB: 2, podPriority: -1, want: "b"},
		"weighted share":  {heldByA: 2, heldByB: 4, weight: 3, podPriority: -1, want: "b"},
		"Pod priority":    {heldByA: 2, heldByB: 4, weight: 2, podPriority: 1, want: "b"},
		"age":             {want: "a"},
		"age, at a share": {heldByA: 2, heldByB: 4, weight: 2, want: "a"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld("cloud")
			w.queue("a", 100)
			b := w.queue("b", 100)
			b.Priority, b.Weight = test.queuePriority, test.weight
			for queue, gpus := range map[string]int64{"a": test.heldByA, "b": test.heldByB} {
				for range gpus / 2 {
					w.submit(queue, 1, 2)
				}
			}
			w.pass()
			w.pool.Spec.Limits = &v1alpha1.Limits{Instances: new(int32(len(w.holdings) + 1))}
			tickets := map[string]*Ticket{"a": w.submit("a", 1, 2)}
			tickets["b"] = w.submit("b", 1, 2)
			tickets["b"].Priority = test.podPriority
			w.pass()
			for queue, ticket := range tickets {
				NewWithT(t).Expect(w.runs(ticket)).To(Equal(queue == test.want), "queue %s", queue)
			}
		})
	}
}

func TestWaitingTicketSaysWhatItWaitsFor(t *testing.T) {
	tomorrow := now.Add(24 * time.Hour)
	budget := &v1alpha1.Budget{Amount: *dollars("12.5"), Period: v1alpha1.PeriodDay}
	const held = " is in use, or is being kept for work that is ahead"
	for name, test := range map[string]struct {
		change func(*world)
		want   Wait
	}{
		"a full queue": {
			func(w *world) { w.queue("q", 7) },
			Wait{Reason: v1alpha1.ReasonQueued, Message: "the capability of 7 nvidia.com/gpu of Queue q" + held},
		},
		"a queue that is too small": {
			func(w *world) { w.queue("q", 3) },
			Wait{Reason: v1alpha1.ReasonQueued, Message: "the Pod requests more than the whole capability of 3 nvidia.com/gpu of Queue q; ask for less, or have it raised"},
		},
		"a full queue, with no offer behind it": {
			func(w *world) { w.queue("q", 7); w.cloud = nil },
			Wait{Reason: v1alpha1.ReasonNoOffer, Message: "NodePool pool has no offer now: cloud: does not offer H100:4"},
		},
		"instances": {
			func(w *world) { w.pool.Spec.Limits = &v1alpha1.Limits{Instances: new(int32(1))} },
			Wait{Reason: v1alpha1.ReasonLimitReached, Message: "the limits.instances of 1 of NodePool pool" + held},
		},
		"dollars": {
			func(w *world) { w.pool.Spec.Limits = &v1alpha1.Limits{HourlyCost: dollars("7.99")} },
			Wait{Reason: v1alpha1.ReasonLimitReached, Message: "the limits.hourlyCost of $7.99 of NodePool pool" + held},
		},
		"a pool that is too small": {
			func(w *world) { w.pool.Spec.Limits = &v1alpha1.Limits{GPUs: new(int32(3))} },
			Wait{Reason: v1alpha1.ReasonNoOffer, Message: "NodePool pool has no offer now: cloud: it would take more than the pool's limits.gpus of 3"},
		},
		"the pool's budget": {
			func(w *world) { w.pool.Spec.Budget, w.pool.ExhaustedUntil = budget, tomorrow },
			Wait{v1alpha1.BudgetExhausted, "NodePool pool has spent its budget of $12.50 for the day, which ends at 2026-01-02T00:00:00Z", tomorrow},
		},
		"the queue's budget": {
			func(w *world) {
				w.queues["q"] = Queue{&v1alpha1.QueueSpec{Budget: budget}, Tally{ExhaustedUntil: tomorrow}}
			},
			Wait{v1alpha1.BudgetExhausted, "Queue q has spent its budget of $12.50 for the day, which ends at 2026-01-02T00:00:00Z", tomorrow},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld("cloud")
			w.queue("q", 100)
			w.submit("q", 1, 4)
			w.pass()
			test.change(w)
			ticket := w.submit("q", 1, 4)
			NewWithT(t).Expect(w.pass()[ticket].Wait).To(Equal(test.want))
		})
	}
}

func TestSpentBudgetStillAllowsWhatIsFree(t *testing.T) {
	w := newWorld("cloud", "local")
	w.clusters[""] = []int64{2}
	w.pool.Spec.Budget, w.pool.ExhaustedUntil = &v1alpha1.Budget{Amount: *dollars("1"), Period: v1alpha1.PeriodDay}, now.Add(time.Hour)
	ticket := w.submit("", 1, 2)
	w.pass()
	NewWithT(t).Expect(w.places(ticket)).To(ConsistOf("local node-0"))
}

func TestRehearsalSaysWhyEachRivalLoses(t *testing.T) {
	w := newWorld("cloud", "members")
	w.cloud = map[string]providers.Price{"ap": 9 * providers.Dollar, "eu": 2 * providers.Dollar, "us": providers.Dollar}
	w.pool.Spec.Limits = &v1alpha1.Limits{MaxInstancePrice: dollars("10")}
	ticket := w.submit("", 1, 2)

	_, rivals := Rehearse(w.state(), w.line, func(*Ticket) bool { return true })
	rival := func(provider, region string, why OmegaMatcher) OmegaMatcher {
		return And(HaveField("Target.Provider", provider), HaveField("Target.Region", region), HaveField("Why", why))
	}
	NewWithT(t).Expect(rivals[ticket]).To(HaveExactElements(
		rival("cloud", "eu", HavePrefix("costs $2")),
		rival("cloud", "ap", Equal("costs more than the pool's limits.maxInstancePrice")),
		rival("members", "", Equal("does not offer H100:2")),
	))
}
