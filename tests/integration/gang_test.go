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
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/tests/clouds/memory"
)

func stoppedFor(culprit *corev1.Pod) func() types.GomegaMatcher {
	return func() types.GomegaMatcher {
		return beDisrupted(v1alpha1.PodReasonGangMemberFailed, "Pod "+culprit.Name+" ")
	}
}

func TestGangSpendsNothingUntilEveryMemberCouldRun(t *testing.T) {
	w := parallel(t)
	w.Expect(w.refusal(member("g", 0, 257))).To(ContainSubstring("from 1 to 256"))
	usesMaster := func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "URL", Value: "tcp://$(MASTER_ADDR)"}, {Name: "MASTER_PORT", Value: "1234"}}
	}
	gang := []*corev1.Pod{w.pod(member("g", 0, 3), usesMaster), w.pod(member("g", 1, 3))}
	w.awaitAll(gang, waitingFor(v1alpha1.ReasonWaitingForGang, "when 3 of its Pods exist"))
	last := w.pod(member("g", 2, 3), underKueue)
	w.await(last, beWaiting(v1alpha1.ReasonOtherGates, kueueGate.Name))
	w.awaitCalls("List", 2)
	w.Expect(w.claims()).To(BeEmpty())

	w.admitByKueue(last)
	gang = append(gang, last)
	w.awaitAll(gang, runningIn(w.first))
	var peers []string
	for _, pod := range gang {
		peers = append(peers, pod.Annotations[v1alpha1.AnnotationInstanceID])
	}
	for rank, pod := range gang {
		w.Expect(w.env(pod)).To(And(
			HaveKeyWithValue("NEBULA_GANG_RANK", strconv.Itoa(rank)), HaveKeyWithValue("PET_NODE_RANK", strconv.Itoa(rank)),
			HaveKeyWithValue("NEBULA_GANG_SIZE", "3"), HaveKeyWithValue("PET_NNODES", "3"),
			HaveKeyWithValue("NEBULA_GANG_PEERS", strings.Join(peers, ",")), HaveKeyWithValue("PET_MASTER_ADDR", peers[0]),
		))
	}
	w.Expect(w.env(gang[0])).To(And(HaveKeyWithValue("URL", "tcp://"+peers[0]), HaveKeyWithValue("MASTER_PORT", "1234")))
	w.Expect(w.ledger()).To(HaveEach(And(HaveField("Gang", MatchRegexp("^[0-9a-f]{32}$")), HaveField("Gang", w.ledger()[0].Gang), HaveField("Inputs.Peers", peers))))
}

func TestPartialGangIsReleasedAndAllOfItTriesTheNextOffer(t *testing.T) {
	w := parallel(t)
	cloud.Set(w.first, memory.Faults{Capacity: 2})
	w.limit(v1alpha1.Limits{Instances: new(int32(3))})
	w.awaitAll(w.gang("g", 3), runningIn(w.second))
	w.Expect(cloud.Ledger(w.first)).To(And(HaveLen(2), HaveEach(And(HaveField("State", providers.Gone), HaveField("Runs", 0)))))
	w.Expect(w.peak(instances)).To(BeEquivalentTo(3))
}

func TestNoMemberIsUngatedWhileAnotherIsQueuedAndTheWaitHasALimit(t *testing.T) {
	w := parallel(t)
	w.editPool(func(spec *v1alpha1.NodePoolSpec) { spec.Failover.CapacityTimeout.Duration = 8 * time.Second })
	cloud.Set(w.first, memory.Faults{Queue: true})
	gang := w.gang("g", 2)
	w.Eventually(w.billing).Should(HaveLen(2))
	cloud.Change(w.ledger()[0].ID, func(i *memory.Instance) { i.State = providers.Held })
	w.Eventually(w.claims).Should(ContainElement(HaveField("Status.Phase", v1alpha1.ClaimBound)))
	// An ungated Pod could not move, so running there shows that neither was.
	w.awaitAll(gang, runningIn(w.second))
	w.Expect(cloud.Ledger(w.first)).To(HaveEach(And(HaveField("State", providers.Gone), HaveField("Runs", 0))))
}

// longWaitingGang returns a gang of two, whose first member has held its instance for longer than the bind timeout.
func (w *world) longWaitingGang() []*corev1.Pod {
	cloud.Set(w.first, memory.Faults{Queue: true})
	gang := w.gang("g", 2)
	w.Eventually(w.billing).Should(HaveLen(2))
	early := w.dequeue(gang[0])
	w.editStatus(early, func() { early.Answer().Time.Time = time.Now().Add(-time.Hour) })
	// No deadline counts from before the manager started, so it must be older than the timeout too.
	w.Eventually(func() time.Duration { return time.Since(manager.started) }).Should(BeNumerically(">", manager.options.Timeouts.Bind+time.Second))
	return gang
}

func (w *world) dequeue(pod *corev1.Pod) *v1alpha1.NodeClaim {
	claim := claimOf(pod)
	w.await(claim, HaveField("Status.InstanceID", Not(BeEmpty())))
	cloud.Change(claim.Status.InstanceID, func(i *memory.Instance) { i.State = providers.Held })
	w.await(claim, HaveField("Status.Phase", v1alpha1.ClaimBound))
	return claim
}

func TestWaitingForTheGangDoesNotCountAgainstTheBindTimeout(t *testing.T) {
	w := parallel(t)
	gang := w.longWaitingGang()
	w.awaitCalls("List", 2)
	w.Expect(w.now(gang[0])).To(And(beGated(), HaveField("Status.Phase", corev1.PodPending)))
	w.dequeue(gang[1])
	w.awaitAll(gang, beReady)
}

func TestMemberWhoseClaimIsTheLastToGoIsPlacedAgain(t *testing.T) {
	w := parallel(t)
	gang := w.longWaitingGang()
	w.limit(v1alpha1.Limits{Instances: new(int32(1))})
	late := claimOf(gang[1])
	w.Eventually(func() error {
		w.edit(late, func() { late.Finalizers = nil })
		return admin.Delete(t.Context(), late, client.Preconditions{ResourceVersion: &late.ResourceVersion})
	}).Should(Succeed())
	w.Eventually(w.billing).Should(BeEmpty())

	cloud.Set(w.first, memory.Faults{})
	w.limit(v1alpha1.Limits{})
	w.awaitAll(gang, beReady)
}

func TestTwoGangsDoNotEachGetHalf(t *testing.T) {
	w := parallel(t)
	w.editPool(func(spec *v1alpha1.NodePoolSpec) {
		spec.Providers[0].Regions, spec.Failover.BlocklistTTL.Duration = []string{w.first}, time.Second
	})
	cloud.Set(w.first, memory.Faults{Capacity: 4, Hang: []string{"Launch"}})
	first := w.gang("a", 3)
	w.Eventually(w.claims).Should(HaveLen(3))
	second := w.gang("b", 3)
	w.awaitAll(second, waitingFor(v1alpha1.ReasonWaitingForGang, "take turns"))

	cloud.Set(w.first, memory.Faults{Capacity: 4})
	w.awaitAll(first, beReady)
	w.awaitAll(second, waitingFor(v1alpha1.ReasonNoOffer, "are taken"))
	for _, pod := range first {
		w.exit(pod, 0)
	}
	w.awaitAll(second, beReady)
}

func TestGangWhoseInstancesWillNotEndHoldsNoOtherGangUp(t *testing.T) {
	w := parallel(t)
	cloud.Set(w.first, memory.Faults{Capacity: 2, IgnoreTerminate: true})
	stuck := w.gang("a", 3)
	w.Eventually(func() []client.Object { return []client.Object{w.now(stuck[0]), w.now(stuck[1]), w.now(stuck[2])} }).
		Should(ContainElement(beWaiting(v1alpha1.ReasonWaitingForGang, "being released")))
	w.awaitAll(w.gang("b", 2), runningIn(w.second))

	cloud.Set(w.first, memory.Faults{Capacity: 2})
	w.awaitAll(stuck, runningIn(w.second))
}

func TestDeathOfAMemberStopsTheRestAndTheReplacementsStartTogether(t *testing.T) {
	for name, kill := range map[string]func(*world, *corev1.Pod){
		"it fails":      func(w *world, pod *corev1.Pod) { w.exit(pod, 1) },
		"it is deleted": func(w *world, pod *corev1.Pod) { w.delete(pod, client.GracePeriodSeconds(0)) },
		"its instance is lost": func(_ *world, pod *corev1.Pod) {
			cloud.Change(pod.Annotations[v1alpha1.AnnotationInstanceID], func(i *memory.Instance) { i.State = providers.Gone })
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := parallel(t)
			gang := w.gang("g", 3)
			w.awaitAll(gang, beReady)
			kill(w, gang[1])
			w.awaitAll([]*corev1.Pod{gang[0], gang[2]}, stoppedFor(gang[1]))
			w.Eventually(w.billing).Should(BeEmpty())
			w.awaitAll(w.gang("g", 3), beReady)
		})
	}
}

func TestDeletedMembersKeepTheirGracePeriod(t *testing.T) {
	w := parallel(t)
	cloud.Set(w.first, memory.Faults{IgnoreStop: true})
	gang := w.gang("g", 2)
	w.awaitAll(gang, beReady)
	w.delete(gang[0], client.GracePeriodSeconds(3600))
	w.await(claimOf(gang[1]), HaveField("Status.Revocation", Not(BeNil())))
	w.delete(gang[1], client.GracePeriodSeconds(3600))
	w.awaitCalls("List", 2)
	w.Expect(w.billing()).To(And(HaveLen(2), ContainElement(graceOf(time.Hour))))

	for _, instance := range w.billing() {
		cloud.Change(instance.ID, func(i *memory.Instance) { i.Exit(0) })
	}
	w.Eventually(w.billing).Should(BeEmpty())
}

func TestMemberThatSucceedsStopsNobodyAndIsNotWaitedForAgain(t *testing.T) {
	w := parallel(t)
	gang := w.gang("g", 3)
	w.awaitAll(gang, beReady)
	w.exit(gang[0], 0)
	w.awaitGone(claimOf(gang[0]))
	w.awaitCalls("List", 2)
	w.Expect(w.having(beReady())()).To(HaveLen(2))

	w.exit(gang[1], 1)
	w.await(gang[2], stoppedFor(gang[1])())
	again := []*corev1.Pod{w.pod(member("g", 1, 3)), w.pod(member("g", 2, 3))}
	w.awaitAll(again, beReady)
	w.Expect(w.env(again[1])).To(And(HaveKeyWithValue("NEBULA_GANG_RANK", "2"), HaveKeyWithValue("NEBULA_GANG_PEERS", HavePrefix(",i-"))))
}

func TestDeathOfAMemberIsNotForgottenByARestart(t *testing.T) {
	w := alone(t)
	gang := w.gang("g", 2)
	w.awaitAll(gang, beReady)
	manager.block(func(r request) bool {
		return r.method == http.MethodPut && strings.HasSuffix(r.path, claimOf(gang[1]).Name+"/status")
	})
	defer manager.block(nil)
	w.delete(gang[0], client.GracePeriodSeconds(0))
	w.Eventually(w.billing).Should(HaveLen(1))
	w.await(w.pool, HaveField("Status.Placed", HaveKeyWithValue(main, int32(1))))
	w.awaitCalls("List", 2)
	w.restart(func() { manager.block(nil) })
	w.await(gang[1], stoppedFor(gang[0])())
}

func TestPartOfAGangThatWasWrittenBeforeARestartIsNeverLaunched(t *testing.T) {
	w := alone(t)
	posts := 0
	manager.block(func(r request) bool {
		if r.method != http.MethodPost || !strings.HasSuffix(r.path, "/nodeclaims") {
			return false
		}
		posts++
		return posts > 1
	})
	defer manager.block(nil)
	gang := w.gang("g", 2)
	w.Eventually(w.claims).Should(HaveLen(1))
	w.restart(func() { manager.block(nil) })
	w.awaitAll(gang, beReady)
	w.Expect(w.ledger()).To(HaveLen(2))
}
