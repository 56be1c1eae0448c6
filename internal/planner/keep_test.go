package planner

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/nebula/nebula/api/v1alpha1"
)

// tenGPUs has each thing that can run out.
var tenGPUs = map[string]func(*world){
	"in a queue":   func(w *world) { w.queue("q", 10) },
	"in a pool":    func(w *world) { w.pool.Spec.Limits = &v1alpha1.Limits{GPUs: new(int32(10))} },
	"in a cluster": func(w *world) { w.cloud, w.clusters["east"] = nil, []int64{10} },
}

func TestSmallWorkFillsOnlyTheGapThatAGangLeaves(t *testing.T) {
	for name, bound := range tenGPUs {
		t.Run(name, func(t *testing.T) {
			g, w := NewWithT(t), newWorld("cloud", "members")
			w.queue("q", 100)
			bound(w)
			running := w.submit("q", 1, 4)
			w.pass()
			gang, fills, waits := w.submit("q", 4, 2), w.submit("q", 1, 2), w.submit("q", 1, 2)
			for range 2 {
				w.pass()
				g.Expect(w.line).To(ConsistOf(gang, waits))
			}
			w.end(running)
			w.pass()
			g.Expect(w.line).To(ConsistOf(waits))
			g.Expect(w.runs(fills)).To(BeTrue())
		})
	}
}

func TestTicketThatCanNeverRunHoldsNobodyBack(t *testing.T) {
	for name, bound := range map[string]func(*world){
		"too large for its queue":   func(w *world) { w.queue("q", 6) },
		"too large for its pool":    func(w *world) { w.pool.Spec.Limits = &v1alpha1.Limits{GPUs: new(int32(6))} },
		"too large for any cluster": func(w *world) { w.cloud, w.clusters["east"] = nil, []int64{6} },
		"too large for any cluster, in a queue that is partly used": func(w *world) {
			w.queue("q", 8)
			w.cloud, w.clusters["east"] = nil, []int64{6}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld("cloud", "members")
			w.queue("q", 100)
			bound(w)
			w.submit("q", 1, 2)
			w.pass()
			gang := w.submit("q", 4, 2)
			w.submit("q", 1, 4)
			w.pass()
			NewWithT(t).Expect(w.line).To(ConsistOf(gang))
		})
	}
}

// trickle has small Pods replace each other, with the next always waiting, until the gang runs. It returns how many ran first.
func (w *world) trickle(queue string, small, gang *Ticket) int {
	for passed := range 20 {
		next := w.submit(queue, 1, 2)
		w.pass()
		w.end(small)
		if w.pass(); w.runs(gang) {
			return passed
		}
		small = next
	}
	return 20
}

func TestGangOutlastsSmallWorkBesideAPodThatNeverEnds(t *testing.T) {
	for name, bound := range tenGPUs {
		t.Run(name, func(t *testing.T) {
			w := newWorld("cloud", "members")
			w.queue("q", 100)
			bound(w)
			w.submit("q", 1, 2)
			older := w.submit("q", 1, 2)
			w.pass()
			gang := w.submit("q", 4, 2)
			w.pass()
			NewWithT(t).Expect(w.trickle("q", older, gang)).To(Equal(1))
		})
	}
}

func TestCapacityIsKeptAgainAfterAnUrgentPodTookIt(t *testing.T) {
	for name, bound := range tenGPUs {
		t.Run(name, func(t *testing.T) {
			g, w := NewWithT(t), newWorld("cloud", "members")
			w.queue("q", 100)
			bound(w)
			older := w.submit("q", 1, 2)
			w.pass()
			gang := w.submit("q", 5, 2)
			w.pass()
			urgent := w.submit("q", 1, 2)
			urgent.Priority = 1
			w.pass()
			g.Expect(w.runs(urgent)).To(BeTrue())
			w.end(older)
			g.Expect(w.trickle("q", urgent, gang)).To(BeZero())
		})
	}
}

func TestGangGivesWayToAnotherQueuesShareOnlyOnce(t *testing.T) {
	for _, name := range []string{"in a pool", "in a cluster"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld("cloud", "members")
			w.queue("a", 100)
			w.queue("b", 100)
			tenGPUs[name](w)
			w.submit("a", 1, 4)
			small := w.submit("b", 1, 2)
			w.pass()
			gang := w.submit("a", 3, 2)
			w.pass()
			NewWithT(t).Expect(w.trickle("b", small, gang)).To(BeNumerically("<=", 2))
		})
	}
}

func TestGangThatWasPassedLiftsNoOtherPodOfItsQueue(t *testing.T) {
	w := newWorld("cloud")
	w.queue("a", 100)
	w.queue("b", 100)
	tenGPUs["in a pool"](w)
	w.submit("a", 1, 8)
	w.pass()
	w.submit("a", 3, 2).Standing = Standing{Since: now, Passed: true}
	w.submit("a", 1, 2).Priority = 1
	other := w.submit("b", 1, 2)
	w.pass()
	NewWithT(t).Expect(w.runs(other)).To(BeTrue())
}

func TestPoolsLimitIsKeptForAGangThatWaitsForRoom(t *testing.T) {
	g, w := NewWithT(t), newWorld("members")
	w.clusters, w.pool.Spec.Limits = map[string][]int64{"east": {8}}, &v1alpha1.Limits{GPUs: new(int32(8))}
	running := w.submit("", 1, 2)
	w.pass()
	w.clusters["west"] = []int64{4}
	gang := w.submit("", 2, 4)
	w.submit("", 1, 2)
	w.pass()
	w.end(running)
	w.pass()
	g.Expect(w.runs(gang)).To(BeTrue())
}

func TestNoQuotaIsKeptForAPodThatASpentBudgetHolds(t *testing.T) {
	g, w := NewWithT(t), newWorld("cloud", "local")
	w.queue("q", 8)
	w.clusters[""] = []int64{4}
	w.pool.Spec.Budget, w.pool.ExhaustedUntil = &v1alpha1.Budget{Amount: *dollars("1"), Period: v1alpha1.PeriodDay}, now.Add(time.Hour)
	w.submit("q", 1, 2)
	w.pass()
	paid, free := w.submit("q", 1, 8), w.submit("q", 1, 2)
	g.Expect(w.pass()[paid].Reason).To(Equal(v1alpha1.BudgetExhausted))
	g.Expect(w.runs(free)).To(BeTrue())
}
