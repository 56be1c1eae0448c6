package integration

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/podstatus"
	"github.com/nebula/nebula/tests/clouds/memory"
)

// Each write of a Pod's life is cut off in turn, and the manager is killed while it retries.
func TestManagerCanBeKilledBeforeAnyWrite(t *testing.T) {
	for _, cut := range []struct {
		name, method, resource string
		// subresource is empty for a write to the object itself.
		subresource string
		afterExit   bool
	}{
		{name: "the intent", method: http.MethodPost, resource: "nodeclaims"},
		{name: "the instance's ID", method: http.MethodPut, resource: "nodeclaims", subresource: "status"},
		{name: "the ungate", method: http.MethodPatch, resource: "pods"},
		{name: "the first status", method: http.MethodPatch, resource: "pods", subresource: "status"},
		{name: "the result", method: http.MethodPatch, resource: "pods", subresource: "status", afterExit: true},
		{name: "the finalizer's removal", method: http.MethodPut, resource: "nodeclaims", afterExit: true},
		{name: "the claim's deletion", method: http.MethodDelete, resource: "nodeclaims", afterExit: true},
	} {
		t.Run(cut.name, func(t *testing.T) {
			w := alone(t)
			matches := func(r request) bool {
				return r.method == cut.method && strings.Contains(r.path, "/"+cut.resource) && strings.HasSuffix(r.path, "/status") == (cut.subresource != "")
			}
			killDuring := func(cause func()) {
				requests := manager.record()
				manager.block(matches)
				defer manager.block(nil)
				cause()
				w.Eventually(requests).Should(ContainElement(Satisfy(matches)))
				w.restart(func() { manager.block(nil) })
			}
			var pod *corev1.Pod
			create := func() { pod = w.pod() }
			exit := func() { cloud.Change(w.ledger()[0].ID, func(i *memory.Instance) { i.Exit(0) }) }

			if cut.afterExit {
				create()
				w.await(pod, beReady())
				killDuring(exit)
			} else {
				killDuring(create)
				w.await(pod, beReady())
				exit()
			}
			w.await(pod, HaveField("Status.Phase", corev1.PodSucceeded))
			w.awaitGone(claimOf(pod))
			w.Expect(w.ledger()).To(ConsistOf(HaveField("Runs", 1)))
		})
	}
}

func TestNewManagerCatchesUpWithWhatHappenedWhileItWasDown(t *testing.T) {
	w := alone(t)
	healthy, healthyID := w.running()
	finished, finishedID := w.running(withFinalizer)
	forced, _ := w.running()
	unclaimed, _ := w.running()
	node := mainNode()

	w.restart(func() {
		// What the node lifecycle controller does when a node goes silent.
		w.editStatus(node, func() { node.Status.Conditions[0].Status = corev1.ConditionUnknown })
		w.editStatus(healthy, func() { podstatus.Condition(&healthy.Status, corev1.PodReady).Status = corev1.ConditionFalse })

		cloud.Change(finishedID, func(i *memory.Instance) { i.Exit(0) })
		w.delete(finished)
		w.delete(forced, client.GracePeriodSeconds(0))
		claim := claimOf(unclaimed)
		w.edit(claim, func() { claim.Finalizers = nil })
		w.delete(claim)
	})

	w.await(node, HaveField("Status.Conditions", ContainElement(And(HaveField("Type", corev1.NodeReady), HaveField("Status", corev1.ConditionTrue)))))
	w.await(healthy, beReady())
	w.await(finished, HaveField("Status.Phase", corev1.PodSucceeded))
	w.await(unclaimed, haveFailed(v1alpha1.PodReasonInstanceLost))
	w.Eventually(w.billing).Should(ConsistOf(HaveField("ID", healthyID)))
	for _, taint := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		w.Expect(healthy.Spec.Tolerations).To(ContainElement(HaveField("Key", taint)))
	}
	w.Expect(healthy.Spec.Tolerations).To(HaveEach(HaveField("TolerationSeconds", BeNil())))
}

func TestDeadlinesDoNotRunWhileTheManagerIsDown(t *testing.T) {
	w := alone(t)
	pod := w.pod(func(p *corev1.Pod) { p.Spec.SchedulerName = "absent" })
	w.await(pod, Not(beGated()))

	w.restart(func() {
		// As far as the claim can tell, the outage lasted an hour.
		claim := claimOf(pod)
		w.editStatus(claim, func() { claim.Answer().Time.Time = claim.Answer().Time.Add(-time.Hour) })
	})
	w.awaitCalls("List", 3)

	binding := &corev1.Binding{Target: corev1.ObjectReference{Name: v1alpha1.VirtualNodeName(main)}}
	binding.Name = pod.Name
	w.Expect(admin.SubResource("binding").Create(t.Context(), pod, binding)).To(Succeed())
	w.await(pod, beReady())
}

func TestBlocklistSurvivesARestart(t *testing.T) {
	w := alone(t)
	cloud.Set(w.first, soldOut)
	w.running()
	w.restart(func() {})
	w.running()
	w.Expect(w.calls(w.first, "Launch")).To(Equal(1))
}

// writesOf leaves out Leases, and the pool's counts, which are written once for a whole burst.
func writesOf(requests []request) []request {
	return slices.DeleteFunc(requests, func(r request) bool {
		return !r.writes() || strings.Contains(r.path, "/leases") || strings.Contains(r.path, "/nodepools/")
	})
}

func TestPodCostsFiveWritesUpAndThreeDown(t *testing.T) {
	w := alone(t)
	place := func() *corev1.Pod {
		pod, id := w.running()
		w.Eventually(w.events).Should(ContainElement(HavePrefix(v1alpha1.ReasonPlaced + ": instance " + id + " ")))
		w.awaitCalls("List", 2)
		return pod
	}
	// A fleet's first Pod also puts the finalizer on the node, and its last takes that off.
	place()
	w.await(mainNode(), beProtected())
	// The first Pod to end also creates the journal of spend.
	first := place()
	w.delete(first)
	w.awaitGone(claimOf(first))
	w.awaitJournal()

	up := manager.record()
	pod := place()
	w.Expect(writesOf(up())).To(HaveLen(5))

	down := manager.record()
	w.delete(pod)
	w.awaitGone(pod)
	// The Pods that end in the same second share this one.
	journal := request{http.MethodPut, "/api/v1/namespaces/" + systemNamespace + "/configmaps/nebula-spend"}
	w.Eventually(down).Should(ContainElement(journal))
	w.awaitGone(claimOf(pod))
	w.awaitCalls("List", 2)
	own := Not(Equal(journal))
	w.Expect(writesOf(down())).To(ConsistOf(own, own, own, journal))
}

func TestSteadyFleetIsSilentEvenAcrossARestart(t *testing.T) {
	w := alone(t)
	for range 5 {
		w.running()
	}
	waiting := w.pod(func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{"disk": "ssd"} })
	w.await(waiting, beWaiting(v1alpha1.ReasonNoOffer, ""))
	queue := w.queue("q", v1alpha1.QueueSpec{Capability: gpuList(8)})
	w.running(in(queue))
	w.awaitAll(append(w.gang("g", 2, in(queue), gpus(1)), w.pod(in(queue))), waitingFor(v1alpha1.ReasonQueued, ""))
	w.await(queue, HaveField("Status.Pending", int32(3)), HaveField("Status.Running", int32(1)))
	w.await(w.pool, HaveField("Status.Placed", HaveKeyWithValue(main, int32(6))))
	w.Eventually(w.events).Should(WithTransform(func(events []string) int { return strings.Count(strings.Join(events, ""), v1alpha1.ReasonQueued) }, Equal(3)))

	requests := manager.record()
	var statuses int
	w.restart(func() { statuses = w.calls(w.first, "Status") })
	w.Eventually(func() int { return w.calls(w.first, "Status") }).Should(BeNumerically(">=", statuses+6))
	w.awaitCalls("List", 2)

	before := len(cloud.Calls(w.first))
	w.awaitCalls("List", 4)
	w.Expect(cloud.Calls(w.first)[before:]).To(HaveEach("List"))
	w.Expect(writesOf(requests())).NotTo(ContainElement(Satisfy(func(r request) bool {
		// cert-controller writes the CA that is already there, once, at start.
		return !strings.HasPrefix(r.path, "/apis/admissionregistration.k8s.io/")
	})))
	w.Expect(requests()).NotTo(ContainElement(request{method: http.MethodPut, path: "/apis/nebula.inftyai.com/v1alpha1/nodepools/" + w.name + "/status"}))
}
