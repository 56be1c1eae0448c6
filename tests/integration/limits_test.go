package integration

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/uninstall"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/tests/clouds/memory"
)

func (w *world) limit(limits v1alpha1.Limits) {
	w.t.Helper()
	w.editPool(func(spec *v1alpha1.NodePoolSpec) { spec.Limits = &limits })
}

func TestBurstNeverExceedsAPoolsLimit(t *testing.T) {
	for message, limits := range map[string]v1alpha1.Limits{
		"limits.instances of 3":       {Instances: new(int32(3))},
		"limits.gpus of 31":           {GPUs: new(int32(31))},
		"limits.hourlyCost of $11.85": {HourlyCost: dollars("11.85")},
	} {
		t.Run(message, func(t *testing.T) {
			w := parallel(t)
			w.limit(limits)
			w.pods(7)
			w.Eventually(w.having(beWaiting(v1alpha1.ReasonLimitReached, message))).Should(HaveLen(4))
			w.await(w.pool, HaveField("Status.Cost.Hourly", "11.85"))

			for left := 7; left > 0; left -= 3 {
				w.Eventually(w.having(beReady())).Should(HaveLen(min(left, 3)))
				running, err := w.having(beReady())()
				w.Expect(err).NotTo(HaveOccurred())
				for i := range running {
					w.exit(&running[i], 0)
					w.await(&running[i], HaveField("Status.Phase", corev1.PodSucceeded))
				}
			}
			w.Expect(w.peak(instances)).To(BeEquivalentTo(3))
		})
	}
}

func TestInstanceCountsUntilItIsConfirmedGone(t *testing.T) {
	w := parallel(t)
	w.limit(v1alpha1.Limits{Instances: new(int32(1))})
	first, _ := w.running()
	next := w.pod()
	cloud.Set(w.first, memory.Faults{IgnoreTerminate: true})
	w.exit(first, 0)
	w.await(claimOf(first), HaveField("Status.Phase", v1alpha1.ClaimTerminating))
	w.awaitCalls("List", 2)
	w.await(next, beWaiting(v1alpha1.ReasonLimitReached, ""))

	cloud.Set(w.first, memory.Faults{})
	w.await(next, beReady())
	w.Expect(w.peak(instances)).To(BeEquivalentTo(1))
}

func TestFailoverToADearerOfferStaysUnderTheLimit(t *testing.T) {
	w := parallel(t)
	cloud.Set(w.first, memory.Faults{Price: providers.Dollar, Capacity: 1})
	cloud.Set(w.second, memory.Faults{Price: 4 * providers.Dollar})
	w.limit(v1alpha1.Limits{HourlyCost: dollars("10")})
	w.running()
	w.pods(4)
	w.Eventually(w.having(beReady())).Should(HaveLen(3))
	w.Eventually(w.having(beWaiting(v1alpha1.ReasonLimitReached, "hourlyCost"))).Should(HaveLen(2))
	w.Expect(w.peak(price)).To(BeEquivalentTo(9 * providers.Dollar))
}

func TestPricesDecideAndUnknownOnesPassNoLimit(t *testing.T) {
	w := parallel(t)
	region := func(changes ...podChange) string {
		pod, _ := w.running(changes...)
		return pod.Annotations[v1alpha1.AnnotationRegion]
	}
	cloud.Set(w.first, memory.Faults{Price: providers.PriceUnknown})
	w.Expect(region()).To(Equal(w.first))
	w.Expect(region(annotated(v1alpha1.AnnotationMaxPrice, "3.95"))).To(Equal(w.second))
	w.await(w.pod(annotated(v1alpha1.AnnotationMaxPrice, "3.949999")), beWaiting(v1alpha1.ReasonNoOffer, v1alpha1.AnnotationMaxPrice))
	w.Expect(w.refusal(annotated(v1alpha1.AnnotationMaxPrice, "3,95"))).To(ContainSubstring("such as 3.95"))

	w.limit(v1alpha1.Limits{MaxInstancePrice: dollars("3")})
	pod := w.pod()
	w.await(pod, beWaiting(v1alpha1.ReasonNoOffer, "no known price"), beWaiting(v1alpha1.ReasonNoOffer, "maxInstancePrice"))
	cloud.Set(w.second, memory.Faults{Price: 3 * providers.Dollar})
	w.await(pod, beReady())
}

func TestPodTakesAnotherGPUTypeWhenItsFirstIsSoldOut(t *testing.T) {
	w := parallel(t)
	w.editPool(func(spec *v1alpha1.NodePoolSpec) { spec.Providers[0].Regions = []string{w.first} })
	cloud.Set(w.first, soldOut)
	w.await(w.pod(), beWaiting(v1alpha1.ReasonNoOffer, "H100:8"))
	cloud.Set(w.first, memory.Faults{})

	pod, _ := w.running(annotated(v1alpha1.AnnotationAcceleratorAlternatives, "h200, A100-80GB\n"))
	w.Expect(w.now(claimOf(pod))).To(HaveField("Spec.Accelerator", "H200:8"))
	w.Expect(w.billing()).To(ConsistOf(HaveField("Offer.InstanceType", "H200:8")))
}

func TestLimitsHoldAcrossAChangeOfLeader(t *testing.T) {
	w := alone(t)
	w.limit(v1alpha1.Limits{Instances: new(int32(2))})
	running, _ := w.running()
	cloud.Set(w.first, memory.Faults{LoseReplies: true, Errors: map[string]error{"Find": providers.ErrThrottled}})
	unsure := w.pod()
	w.Eventually(w.billing).Should(HaveLen(2))
	waiting := w.pod()
	w.await(waiting, beWaiting(v1alpha1.ReasonLimitReached, ""))

	w.restart(func() { cloud.Set(w.first, memory.Faults{}) })
	w.await(unsure, beReady())

	// What a replaced leader would write on waking from a pause.
	late := claimOf(waiting)
	late.Finalizers, late.Spec = []string{v1alpha1.TerminationFinalizer}, w.now(claimOf(running)).(*v1alpha1.NodeClaim).Spec
	late.Spec.PodRef.Name, late.Spec.PodRef.UID, late.Spec.AttemptTime = waiting.Name, waiting.UID, metav1.NowMicro()
	w.create(late)
	w.await(late, HaveField("Status.Attempts", ConsistOf(HaveField("Result", v1alpha1.AttemptQuota))))

	w.exit(running, 0)
	w.await(waiting, beReady())
	w.Expect(w.peak(instances)).To(BeEquivalentTo(2))
}

func TestReplacedLeaderLaunchesNothingUnderALimit(t *testing.T) {
	w := alone(t)
	w.limit(v1alpha1.Limits{Instances: new(int32(2))})
	w.restart(func() { manager.options.LeaderElect = true })
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: systemNamespace, Name: uninstall.LeaderLease}}
	defer w.restart(func() {
		manager.block(nil)
		manager.options.LeaderElect = false
		w.delete(lease)
	})
	w.running()

	// It goes on for ten seconds without renewing.
	manager.block(func(r request) bool { return r.writes() && strings.HasSuffix(r.path, uninstall.LeaderLease) })
	w.edit(lease, func() { lease.Spec.HolderIdentity = new("another") })
	w.await(claimOf(w.pod()), HaveField("Status.Message", ContainSubstring("no longer the leader")))
	w.Expect(w.ledger()).To(HaveLen(1))
}
