package integration

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/tests/clouds/memory"
)

var errTimeout = errors.New("i/o timeout")

func TestAnEndedInstanceDoesNotSettleALostReplyEarly(t *testing.T) {
	w, began := parallel(t), time.Now()
	cloud.Set(w.first, memory.Faults{LoseReplies: true, Errors: map[string]error{"Find": providers.ErrThrottled}})
	pod := w.pod()
	w.Eventually(w.billing).Should(HaveLen(1))
	cloud.Change(w.ledger()[0].ID, func(i *memory.Instance) { i.State = providers.Gone })
	cloud.Set(w.first, memory.Faults{})
	w.await(pod, runningIn(w.second)())
	w.Expect(time.Since(began)).To(BeNumerically(">=", memory.VisibilityDelay))
}

func TestLostReplyIsLookedUpNotLaunchedAgain(t *testing.T) {
	w := parallel(t)
	cloud.Set(w.first, memory.Faults{LoseReplies: true})
	w.running()
	w.Expect(w.ledger()).To(ConsistOf(HaveField("Region", w.first)))
}

func TestUnknownOutcomeIsNotARefusal(t *testing.T) {
	w := parallel(t)
	cloud.Set(w.first, memory.Faults{LoseReplies: true, Errors: map[string]error{"Find": errTimeout}})
	pod := w.pod()
	w.awaitCalls("Find", 3)
	w.await(pod, beWaiting(v1alpha1.ReasonProvisioning, "i/o timeout"))
	w.Expect(w.ledger()).To(HaveLen(1))

	cloud.Set(w.first, memory.Faults{})
	w.await(pod, beReady())
	w.Expect(w.ledger()).To(HaveLen(1))
}

func TestRefusalAfterALostReplyWaitsForTheFirstLaunchToShow(t *testing.T) {
	w := parallel(t)
	cloud.Set(w.first, memory.Faults{LoseReplies: true, Hide: true, Hang: []string{"Find"}})
	pod := w.pod()
	w.awaitCalls("Find", 1)
	launches := w.calls(w.first, "Launch")
	cloud.Set(w.first, memory.Faults{Hide: true, Errors: soldOut.Errors})
	w.Eventually(func() int { return w.calls(w.first, "Launch") }).Should(BeNumerically(">", launches))

	cloud.Set(w.first, soldOut)
	w.await(pod, beReady())
	w.Expect(w.ledger()).To(ConsistOf(HaveField("Region", w.first)))
}

func TestInstanceOfAPodDeletedDuringALostLaunchIsStillReleased(t *testing.T) {
	w := parallel(t)
	cloud.Set(w.first, memory.Faults{LoseReplies: true, Hide: true})
	pod := w.pod()
	w.Eventually(w.ledger).Should(HaveLen(1))
	w.delete(pod)
	w.await(claimOf(pod), HaveField("Status.Phase", v1alpha1.ClaimTerminating))

	// Unlisted, so that the sweep cannot be what ends it.
	cloud.Set(w.first, memory.Faults{Unlist: true})
	w.awaitGone(claimOf(pod))
	w.Expect(w.billing()).To(BeEmpty())
}

func TestFinalizerStaysUntilTheInstanceIsConfirmedGone(t *testing.T) {
	for name, faults := range map[string]memory.Faults{
		"terminate is ignored": {IgnoreTerminate: true},
		"terminate fails":      failing("Terminate", errTimeout),
		"the look-up fails":    failing("Find", errTimeout),
	} {
		t.Run(name, func(t *testing.T) {
			w := parallel(t)
			pod, _ := w.running()
			cloud.Set(w.first, faults)
			w.delete(pod)
			w.await(claimOf(pod), HaveField("Status.Phase", v1alpha1.ClaimTerminating))
			w.await(pod, haveFailed(v1alpha1.PodReasonTerminated))
			w.awaitCalls("Find", 2)
			w.Expect(w.now(claimOf(pod))).To(HaveField("Finalizers", ConsistOf(v1alpha1.TerminationFinalizer)))

			cloud.Set(w.first, memory.Faults{})
			w.awaitGone(pod)
			w.Expect(w.billing()).To(BeEmpty())
		})
	}
}

func TestInstanceMissingFromAListIsNotGone(t *testing.T) {
	w := parallel(t)
	pod, _ := w.running()
	cloud.Set(w.first, memory.Faults{Unlist: true})
	w.awaitCalls("Find", 3)
	w.Expect(w.now(pod)).To(beReady())
	w.Expect(w.now(claimOf(pod))).To(HaveField("Status.Phase", v1alpha1.ClaimBound))
}

func TestFailedListChangesNothing(t *testing.T) {
	w := alone(t)
	pod, _ := w.running()
	cloud.Set(w.first, failing("List", errTimeout))
	w.awaitCalls("List", 3)
	w.Expect(w.now(pod)).To(beReady())
	w.Expect(w.billing()).To(HaveLen(1))
}

func TestRegionThatCannotBeListedKeepsNoOrphanAliveInAnother(t *testing.T) {
	w := alone(t)
	pod, id := w.running()
	cloud.Set(w.first, failing("List", errTimeout))
	w.addOrphan(w.second)
	w.Eventually(w.billing).Should(ConsistOf(HaveField("ID", id)))
	w.Expect(w.now(pod)).To(beReady())
}

func TestLostInstanceFailsItsPodAsADisruption(t *testing.T) {
	w := parallel(t)
	pod, id := w.running()
	cloud.Change(id, func(i *memory.Instance) { i.State, i.Message = providers.Gone, "preempted" })
	w.await(pod, haveFailed(v1alpha1.PodReasonInstanceLost), haveExited(137),
		haveCondition(corev1.DisruptionTarget, corev1.ConditionTrue, v1alpha1.PodReasonInstanceLost, "preempted"))
	w.awaitGone(claimOf(pod))
	w.Expect(w.ledger()).To(HaveLen(1))
}

func TestSweepEndsOrphansAndDuplicatesButNobodyElsesInstance(t *testing.T) {
	w := parallel(t)
	pod, id := w.running()
	ours := w.ledger()[0].Key
	add := func(suffix string, key providers.Key) {
		addInstance(providers.Ref{Key: key, Region: w.first, ID: id + suffix})
	}
	add("-foreign", providers.Key{Install: "another-cluster", Claim: "unknown", Attempt: 1})
	add("-unclaimed", providers.Key{Install: ours.Install, Claim: "unknown", Attempt: 1})
	add("-other-attempt", providers.Key{Install: ours.Install, Claim: ours.Claim, Attempt: 2})
	add("-duplicate", ours)

	w.Eventually(w.billing).Should(ConsistOf(HaveField("ID", id), HaveField("ID", id+"-foreign")))
	w.Expect(w.now(pod)).To(beReady())
	cloud.Change(id+"-foreign", func(i *memory.Instance) { i.State = providers.Gone })
}

func TestClaimThatNamesSomeoneElsesInstanceEndsOnlyItsOwn(t *testing.T) {
	w := parallel(t)
	pod, _ := w.running()
	_, victim := w.running()
	claim := claimOf(pod)
	w.editStatus(claim, func() { claim.Status.InstanceID = victim })
	w.delete(pod, client.GracePeriodSeconds(0))
	w.awaitGone(claim)
	w.Expect(w.billing()).To(ConsistOf(HaveField("ID", victim)))
}

func TestNewPodOfTheSameNameGetsANewInstance(t *testing.T) {
	w := parallel(t)
	named := func(p *corev1.Pod) { p.Name = "db-0" }
	old, oldID := w.running(named)
	// The old instance and its claim linger, so that the new Pod could be mistaken for their owner.
	cloud.Set(w.first, memory.Faults{IgnoreTerminate: true})
	w.delete(old, client.GracePeriodSeconds(0))
	_, id := w.running(named)
	w.Expect(id).NotTo(Equal(oldID))
	w.Expect(w.claims()).To(HaveLen(2))

	cloud.Set(w.first, memory.Faults{})
	w.Eventually(w.billing).Should(ConsistOf(HaveField("ID", id)))
}

func TestDeletingAClaimStopsItsPodGracefullyFirst(t *testing.T) {
	w := parallel(t)
	pod, _ := w.running()
	w.delete(claimOf(pod))
	w.await(pod, haveFailed(v1alpha1.PodReasonTerminated), haveExited(0))
	w.awaitGone(claimOf(pod))
	w.Expect(w.ledger()).To(ConsistOf(HaveField("Grace", Not(BeNil()))))
}

func TestRemovedFinalizerIsPutBack(t *testing.T) {
	w := parallel(t)
	pod, _ := w.running()
	claim := claimOf(pod)
	w.edit(claim, func() { claim.Finalizers = nil })
	w.await(claim, HaveField("Finalizers", ConsistOf(v1alpha1.TerminationFinalizer)))
}

func TestInstanceIsReleasedWhenItsPodIsNeverBound(t *testing.T) {
	w := parallel(t)
	pod := w.pod(func(p *corev1.Pod) { p.Spec.SchedulerName = "absent" })
	w.await(pod, haveFailed(v1alpha1.PodReasonBindTimeout))
	w.awaitGone(claimOf(pod))
	w.Expect(w.ledger()).To(ConsistOf(And(HaveField("State", providers.Gone), HaveField("Runs", 0))))
}

func TestInstanceIsReleasedWhenItsPodNeverStarts(t *testing.T) {
	for name, test := range map[string]struct {
		faults memory.Faults
		says   string
	}{
		"the pull fails":         {memory.Faults{FailPulls: true}, "no such image"},
		"it never answers":       {failing("Status", errTimeout), "did not start"},
		"it never takes the Pod": {failing("Start", errTimeout), "i/o timeout"},
	} {
		t.Run(name, func(t *testing.T) {
			w := parallel(t)
			cloud.Set(w.first, test.faults)
			pod := w.pod()
			w.await(pod, haveFailed(v1alpha1.PodReasonStartTimeout), HaveField("Status.Message", ContainSubstring(test.says)))
			w.Eventually(w.billing).Should(BeEmpty())
		})
	}
}

func TestPodBoundToAVirtualNodeByHandLaunchesNothingAndCanBeDeleted(t *testing.T) {
	w := parallel(t)
	pod := w.pod(func(p *corev1.Pod) { p.Labels, p.Spec.NodeName = nil, "nebula-fake" })
	w.await(pod, HaveField("Status.Phase", corev1.PodPending), HaveField("Status.Reason", v1alpha1.ReasonNotManaged))
	w.delete(pod)
	w.awaitGone(pod)
	w.Expect(w.ledger()).To(BeEmpty())
}

func TestPodThatSkipsTheGateGetsNoInstance(t *testing.T) {
	w := parallel(t)
	cloud.Set(w.first, memory.Faults{Queue: true})
	pod := w.pod()
	w.Eventually(w.ledger).Should(HaveLen(1))
	w.edit(pod, func() { pod.Spec.SchedulingGates = nil })
	w.await(pod, HaveField("Status.Reason", v1alpha1.ReasonNotManaged))
	w.Eventually(w.ledger).Should(ConsistOf(And(HaveField("State", providers.Gone), HaveField("Runs", 0))))
}

// variedError never reads the same twice, like a cloud's error with a request ID in it.
type variedError struct{ count atomic.Int32 }

func (e *variedError) Error() string { return fmt.Sprint("internal error, request ", e.count.Add(1)) }

func TestErrorThatVariesDoesNotCostAWritePerRetry(t *testing.T) {
	for _, method := range []string{"Launch", "Start"} {
		t.Run(method, func(t *testing.T) {
			w := parallel(t)
			requests := manager.record()
			cloud.Set(w.first, failing(method, &variedError{}))
			pod := w.pod()
			w.awaitCalls(method, 7)
			w.Expect(slices.DeleteFunc(requests(), func(r request) bool {
				return !r.writes() || !strings.Contains(r.path, pod.Name) || !strings.HasSuffix(r.path, "/status")
			})).To(WithTransform(func(writes []request) int { return len(writes) }, BeNumerically("<", 7)))
		})
	}
}

func TestLaunchThatIsNeverAnsweredFailsOverOnceItIsCertainlyAbsent(t *testing.T) {
	w := parallel(t)
	w.editPool(func(spec *v1alpha1.NodePoolSpec) { spec.Failover.CapacityTimeout.Duration = time.Second })
	cloud.Set(w.first, failing("Launch", errTimeout))
	pod, _ := w.running()
	w.Expect(w.now(claimOf(pod))).To(HaveField("Status.Attempts", ContainElement(HaveField("Message", ContainSubstring("i/o timeout")))))
	w.Expect(w.ledger()).To(ConsistOf(HaveField("Region", w.second)))
}

func TestPodThatTheProviderRejectsFailsAtOnceUnlessThatWouldLoop(t *testing.T) {
	w := parallel(t)
	cloud.Set(w.first, failing("Start", fmt.Errorf("%w: too large", providers.ErrInvalidRequest)))
	w.await(w.pod(), haveFailed(v1alpha1.PodReasonStartError))
	server := w.pod(func(p *corev1.Pod) { p.Spec.RestartPolicy = corev1.RestartPolicyAlways })
	w.await(server, haveFailed(v1alpha1.PodReasonStartTimeout), HaveField("Status.Message", ContainSubstring("too large")))
}

func TestStartTimeoutSparesAPodThatWentOutOfSight(t *testing.T) {
	w := parallel(t)
	cloud.Set(w.first, memory.Faults{FailPulls: true})
	pod := w.pod()
	w.await(pod, haveCondition(corev1.PodReadyToStartContainers, corev1.ConditionTrue, "", ""))
	cloud.Set(w.first, failing("Status", errTimeout))
	// This one is never seen at all, and its failure shows that the timeout has passed for both.
	w.await(w.pod(), haveFailed(v1alpha1.PodReasonStartTimeout))

	cloud.Change(pod.Annotations[v1alpha1.AnnotationInstanceID], func(i *memory.Instance) { i.Exit(0) })
	cloud.Set(w.first, memory.Faults{})
	w.await(pod, HaveField("Status.Phase", corev1.PodSucceeded))
}
