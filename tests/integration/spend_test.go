package integration

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/tests/clouds/memory"
)

// dollarASecond makes spend read as seconds.
var dollarASecond = memory.Faults{Price: 3600 * providers.Dollar}

func monthly(amount string, action v1alpha1.BudgetAction) *v1alpha1.Budget {
	return &v1alpha1.Budget{Amount: *dollars(amount), Period: v1alpha1.PeriodMonth, OnExhaustion: action}
}

func (w *world) spent(cost *v1alpha1.Cost) float64 {
	w.t.Helper()
	amount, err := strconv.ParseFloat(cost.Month, 64)
	w.Expect(err).NotTo(HaveOccurred())
	return amount
}

func beExhausted() types.GomegaMatcher {
	return HaveField("Status.Conditions", ContainElement(HaveField("Type", v1alpha1.BudgetExhausted)))
}

// metric returns the value of one of the namespace's series.
func (w *world) metric(name string) float64 {
	families, err := metrics.Registry.Gather()
	w.Expect(err).NotTo(HaveOccurred())
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if family.GetName() == name && m.GetLabel()[0].GetValue() == w.name {
				return m.GetGauge().GetValue() + m.GetCounter().GetValue()
			}
		}
	}
	return -1
}

func TestShortLivedPodIsCountedBeforeItsClaimGoes(t *testing.T) {
	w := parallel(t)
	cloud.Set(w.first, dollarASecond)
	queue := w.queue("q", v1alpha1.QueueSpec{})
	created := time.Now()
	pod, _ := w.running(in(queue))
	claim := w.now(claimOf(pod)).(*v1alpha1.NodeClaim)
	w.Expect(w.metric("nebula_hourly_cost_dollars")).To(BeEquivalentTo(3600))
	least := time.Since(claim.Status.Billing.From.Time).Seconds()
	w.exit(pod, 0)
	w.awaitGone(claim)

	w.now(w.pool)
	w.now(queue)
	for _, spent := range []float64{w.spent(w.pool.Status.Cost), w.spent(queue.Status.Cost), w.metric("nebula_spend_dollars_total")} {
		w.Expect(spent).To(And(BeNumerically(">", least), BeNumerically("<", time.Since(created).Seconds())))
	}
	w.Expect(queue.Status.Cost.Hourly).To(Equal("0.00"))
	w.Expect(w.metric("nebula_hourly_cost_dollars")).To(BeZero())
}

func TestSpendSurvivesAManagerThatIsKilledBeforeSavingIt(t *testing.T) {
	w := alone(t)
	cloud.Set(w.first, dollarASecond)
	var least, most float64
	life := func(end func(*corev1.Pod)) {
		created := time.Now()
		pod, _ := w.running()
		claim := w.now(claimOf(pod)).(*v1alpha1.NodeClaim)
		w.awaitCalls("List", 2)
		least += time.Since(claim.Status.Billing.From.Time).Seconds()
		end(pod)
		w.awaitGone(claim)
		most += time.Since(created).Seconds()
	}
	life(func(pod *corev1.Pod) { w.delete(pod) })
	life(func(pod *corev1.Pod) {
		manager.block(func(r request) bool { return r.method == http.MethodPut && strings.Contains(r.path, "/nodepools/") })
		defer manager.block(nil)
		w.delete(pod)
		w.awaitGone(pod)
		w.Expect(w.billing()).To(BeEmpty())
		w.Expect(w.claims()).To(HaveLen(1), "the claim went before its cost was saved")
		w.restart(func() { manager.block(nil) })
	})
	w.now(w.pool)
	w.Expect(w.spent(w.pool.Status.Cost)).To(And(BeNumerically(">", least), BeNumerically("<", most)))
}

func TestSpentBudgetHoldsNewPodsUntilItIsRaised(t *testing.T) {
	w := parallel(t)
	cloud.Set(w.first, dollarASecond)
	w.editPool(func(spec *v1alpha1.NodePoolSpec) { spec.Budget = monthly("0.50", "") })
	running, _ := w.running()
	w.await(w.pool, beExhausted())
	next := w.pod()
	w.await(next, beWaiting(v1alpha1.BudgetExhausted, "has spent its budget of $0.50 for the month"))
	w.Expect(w.now(running)).To(beReady())

	w.editPool(func(spec *v1alpha1.NodePoolSpec) { spec.Budget.Amount = *dollars("100000") })
	w.await(next, beReady())
}

func TestSpentBudgetCanStopItsOwnRunningPods(t *testing.T) {
	w := parallel(t)
	cloud.Set(w.first, dollarASecond)
	queue := w.queue("q", v1alpha1.QueueSpec{Budget: monthly("1000", v1alpha1.BudgetStop)})
	other, id := w.running()
	pod, _ := w.running(in(queue))
	w.edit(queue, func() { queue.Spec.Budget.Amount = *dollars("3") })
	w.await(pod, beDisrupted(v1alpha1.BudgetExhausted, "Queue "+queue.Name))
	w.Eventually(w.billing).Should(ConsistOf(HaveField("ID", id)))
	w.await(queue, beExhausted())
	w.Expect(w.spent(queue.Status.Cost)).To(BeNumerically(">=", 3))
	w.await(w.pod(in(queue)), beWaiting(v1alpha1.BudgetExhausted, queue.Name))

	w.Expect(w.now(other)).To(beReady())
	w.edit(w.pool, func() { w.pool.Spec.Budget = monthly("1", v1alpha1.BudgetStop) })
	w.await(other, beDisrupted(v1alpha1.BudgetExhausted, "NodePool "+w.name))
}

func TestRunningClaimsAndTheirPoolShowTheirSpend(t *testing.T) {
	w := alone(t)
	cloud.Set(w.first, dollarASecond)
	pod, _ := w.running()
	claim, usual := claimOf(pod), manager.options.SpendInterval
	w.restart(func() {
		manager.options.SpendInterval = 200 * time.Millisecond
		// As a release without budgets left them, a minute ago.
		w.editStatus(claim, func() { claim.Status.Billing, claim.Answer().Time.Time = nil, time.Now().Add(-time.Minute) })
		w.editStatus(w.pool, func() { w.pool.Status.Cost = nil })
	})
	defer w.restart(func() { manager.options.SpendInterval = usual })
	overAMinute := func() types.GomegaMatcher {
		return WithTransform(func(s string) (float64, error) { return strconv.ParseFloat(s, 64) }, BeNumerically("~", 90, 30))
	}
	w.await(claim, HaveField("Status.Billing", And(Not(BeNil()), HaveField("Spent", overAMinute()))))
	w.await(w.pool, HaveField("Status.Cost", And(Not(BeNil()), HaveField("Spent", overAMinute()))))
	w.await(w.pool, HaveField("Status.Cost.Spent", Not(Equal(w.pool.Status.Cost.Spent))))
}

func TestSpentBudgetDoesNotPayForALongGracePeriod(t *testing.T) {
	w := parallel(t)
	cloud.Set(w.first, memory.Faults{Price: dollarASecond.Price, IgnoreStop: true})
	w.editPool(func(spec *v1alpha1.NodePoolSpec) { spec.Budget = monthly("100000", v1alpha1.BudgetStop) })
	pods := w.pods(3, func(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(86400)) })
	w.awaitAll(pods, beReady)
	w.delete(pods[0])
	w.delete(claimOf(pods[1]))
	w.Eventually(w.billing).Should(ContainElements(graceOf(24*time.Hour), graceOf(24*time.Hour)))

	w.edit(w.pool, func() { w.pool.Spec.Budget.Amount = *dollars("0.01") })
	w.Eventually(w.billing).Should(And(HaveLen(3), HaveEach(graceOf(5*time.Minute))))
}
