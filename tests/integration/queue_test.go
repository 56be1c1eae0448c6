package integration

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/tests/clouds/memory"
)

func (w *world) urgent() podChange {
	w.create(&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: w.name}, Value: 100})
	change := func(pod *corev1.Pod) { pod.Spec.PriorityClassName = w.name }
	w.Eventually(func() string { return w.refusal(change) }).Should(Equal("<nil>"))
	return change
}

// slowToCheck makes a Pod name a Secret, and returns the path by which the manager reads it before the Pod lines up.
func (w *world) slowToCheck() (podChange, string) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.name, Name: "token"}}
	w.create(secret)
	return needing(secret.Name), "/api/v1/namespaces/" + w.name + "/secrets/" + secret.Name
}

func TestQueueIsOneQuotaAcrossPoolsAndSaysWhatItHolds(t *testing.T) {
	w := parallel(t)
	queue := w.queue("q", v1alpha1.QueueSpec{Capability: gpuList(12)})
	second := &v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: w.second}}
	second.Spec.Providers = []v1alpha1.PoolProvider{{Name: main, Regions: []string{w.second}}}
	w.create(second)
	first, _ := w.running(in(queue))
	next := w.pod(in(queue), func(pod *corev1.Pod) { pod.Labels[v1alpha1.LabelNodePool] = second.Name })
	w.await(next, beWaiting(v1alpha1.ReasonQueued, "capability of 12 nvidia.com/gpu of Queue "+queue.Name))
	w.await(w.pod(in(queue), gpus(13)), beWaiting(v1alpha1.ReasonQueued, "more than the whole capability"))
	w.await(queue, HaveField("Status.Pending", int32(2)), HaveField("Status.Running", int32(1)), HaveField("Status.Cost.Hourly", "3.95"))
	w.Expect(queue.Status.Allocated.Name(v1alpha1.ResourceGPU, "").Value()).To(BeEquivalentTo(8))

	// The quota goes by the claim, so no edit of the Pod gives it back.
	w.edit(first, func() { delete(first.Labels, v1alpha1.LabelQueue) })
	w.awaitCalls("List", 2)
	w.Expect(w.now(next)).To(beGated())
	w.exit(first, 0)
	w.await(next, beReady())
	w.Expect(w.peak(instances)).To(BeEquivalentTo(1))
}

func TestTenantCannotStepAroundAQueue(t *testing.T) {
	w := parallel(t)
	w.editPool(func(spec *v1alpha1.NodePoolSpec) { spec.RequireQueue = true })
	private := w.queue("private", v1alpha1.QueueSpec{NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"team": "other"}}})
	closed := w.queue("closed", v1alpha1.QueueSpec{State: v1alpha1.QueueClosed})
	w.Expect(w.refusal()).To(ContainSubstring("requires a Queue"))
	w.Expect(w.refusal(in(private))).To(ContainSubstring("namespaceSelector of Queue"))

	pod := w.pod(in(closed))
	w.await(pod, beWaiting(v1alpha1.ReasonQueueClosed, closed.Name))
	for _, step := range [][2]string{
		{"", v1alpha1.ReasonQueueRequired}, {private.Name, v1alpha1.ReasonQueueForbidden},
		{w.name + "-none", v1alpha1.ReasonQueueNotFound}, {closed.Name, v1alpha1.ReasonQueueClosed},
	} {
		w.edit(pod, func() { pod.Labels[v1alpha1.LabelQueue] = step[0] })
		w.await(pod, beWaiting(step[1], ""))
	}
	w.Expect(w.ledger()).To(BeEmpty())
	w.edit(closed, func() { closed.Spec.State = v1alpha1.QueueOpen })
	w.await(pod, beReady())
}

func TestPodsGoByQueuePriorityThenTheirOwnThenAgeEvenAfterARestart(t *testing.T) {
	w := alone(t)
	w.limit(v1alpha1.Limits{Instances: new(int32(1))})
	low, high := w.queue("low", v1alpha1.QueueSpec{}), w.queue("high", v1alpha1.QueueSpec{Priority: 1})
	named := func(name string) podChange { return func(pod *corev1.Pod) { pod.Name = name } }
	running, _ := w.running()
	older, younger := w.pod(in(low), named("a")), w.pod(in(low), named("b"))
	slow, secret := w.slowToCheck()
	urgent, first := w.pod(in(low), named("c"), w.urgent()), w.pod(in(high), named("d"), slow)
	order := []*corev1.Pod{first, urgent, older, younger}
	w.awaitAll(order, waitingFor(v1alpha1.ReasonLimitReached, ""))

	resume := manager.stall(secret)
	defer resume()
	w.restart(func() { w.exit(running, 0) })
	w.awaitGone(claimOf(running))
	w.awaitCalls("List", 2)
	w.Expect(w.billing()).To(BeEmpty(), "a Pod went before the one that is first had been heard")
	resume()
	for _, pod := range order {
		w.await(pod, beReady())
		w.exit(pod, 0)
	}
	w.Expect(w.peak(instances)).To(BeEquivalentTo(1))
}

func TestQueuesShareAPoolByWeight(t *testing.T) {
	w := parallel(t)
	w.limit(v1alpha1.Limits{Instances: new(int32(1))})
	blocker, _ := w.running()
	light, heavy := w.queue("light", v1alpha1.QueueSpec{}), w.queue("heavy", v1alpha1.QueueSpec{Weight: 3})
	w.awaitAll(append(w.pods(4, in(light)), w.pods(4, in(heavy))...), waitingFor(v1alpha1.ReasonLimitReached, ""))
	w.limit(v1alpha1.Limits{Instances: new(int32(5))})
	w.await(heavy, HaveField("Status.Running", int32(3)))
	w.await(light, HaveField("Status.Running", int32(1)), HaveField("Status.Pending", int32(3)))
	w.Expect(w.now(blocker)).To(beReady())
}

func TestPodKeepsItsTurnWhileItFailsOver(t *testing.T) {
	w := parallel(t)
	queue := w.queue("q", v1alpha1.QueueSpec{Capability: gpuList(8)})
	blocker, _ := w.running(in(queue))
	slow, secret := w.slowToCheck()
	behind, ahead := w.pod(in(queue)), w.pod(in(queue), w.urgent(), slow)
	w.awaitAll([]*corev1.Pod{behind, ahead}, waitingFor(v1alpha1.ReasonQueued, ""))
	cloud.Set(w.first, memory.Faults{Hang: []string{"Launch"}})
	w.exit(blocker, 0)
	w.await(claimOf(ahead), HaveField("Spec.Attempt", int32(1)))

	resume := manager.stall(secret)
	defer resume()
	cloud.Set(w.first, soldOut)
	w.await(claimOf(ahead), HaveField("Status.Attempts", HaveLen(1)))
	w.awaitCalls("List", 2)
	resume()
	w.await(ahead, beReady())
	w.Expect(w.claims()).NotTo(ContainElement(HaveField("Spec.PodRef.UID", behind.UID)))
}

func TestGangKeepsItsTurnWhileItFailsOver(t *testing.T) {
	w := parallel(t)
	queue := w.queue("q", v1alpha1.QueueSpec{Capability: gpuList(8)})
	blocker, _ := w.running(in(queue))
	slow, secret := w.slowToCheck()
	urgent := w.urgent()
	gang := append(w.pods(1, in(queue), gpus(2), urgent, member("g", 3, 4), slow), w.pods(3, in(queue), gpus(2), urgent, member("g", 0, 4))...)
	behind := w.pod(in(queue), gpus(1))
	w.awaitAll(append(gang, behind), waitingFor(v1alpha1.ReasonQueued, ""))
	cloud.Set(w.first, memory.Faults{Hang: []string{"Launch"}})
	w.exit(blocker, 0)
	w.Eventually(w.calls).WithArguments(w.first, "Launch").Should(Equal(1 + len(gang)))

	// One member is seconds late in lining up again.
	resume := manager.stall(secret)
	defer resume()
	cloud.Set(w.first, soldOut)
	w.awaitGone(claimOf(gang[0]))
	w.awaitCalls("List", 6)
	resume()
	w.awaitAll(gang, runningIn(w.second))
	w.Expect(w.now(behind)).To(beGated())
}

func TestSmallPodsFillGapsButDoNotStarveAGang(t *testing.T) {
	w := parallel(t)
	queue := w.queue("q", v1alpha1.QueueSpec{Capability: gpuList(8)})
	before, _ := w.running(in(queue), gpus(4))
	gang := w.gang("big", 2, in(queue), gpus(3))
	w.awaitAll(gang, waitingFor(v1alpha1.ReasonQueued, ""))

	later := func(pod *corev1.Pod) { pod.GenerateName = "z-" }
	w.pods(4, in(queue), gpus(1), later)
	w.Eventually(w.having(beReady())).Should(HaveLen(3))
	w.Eventually(w.having(beWaiting(v1alpha1.ReasonQueued, ""))).Should(HaveLen(4))
	w.exit(before, 0)
	w.awaitAll(gang, beReady)
	w.Expect(w.billing()).To(HaveLen(4))
}

func TestWaitingPodsAreNotRewrittenAsOthersComeAndGo(t *testing.T) {
	w := parallel(t)
	queue := w.queue("q", v1alpha1.QueueSpec{Capability: gpuList(8)})
	urgent := w.urgent()
	running, _ := w.running(in(queue))
	last := w.pod(in(queue))
	w.await(last, beWaiting(v1alpha1.ReasonQueued, ""))
	version := last.ResourceVersion
	for range 2 {
		next := w.pod(in(queue), urgent)
		w.await(next, beWaiting(v1alpha1.ReasonQueued, ""))
		w.exit(running, 0)
		w.await(next, beReady())
		running = next
	}
	w.Expect(w.now(last).GetResourceVersion()).To(Equal(version))
}
