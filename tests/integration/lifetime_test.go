package integration

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/tests/clouds/memory"
)

// shortLived instances leave a Pod with no grace period about ten seconds.
var shortLived = memory.Faults{Lifetime: 16 * time.Second}

func noGrace(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(0)) }

func asServer(pod *corev1.Pod) {
	pod.Spec.RestartPolicy, pod.Spec.TerminationGracePeriodSeconds = corev1.RestartPolicyAlways, new(int64(2))
}

func beRenewing() types.GomegaMatcher {
	return haveCondition(v1alpha1.PodRenewing, corev1.ConditionTrue, v1alpha1.PodReasonLifetimeExceeded, "")
}

func haveRestartedOnce(exitCode int32) types.GomegaMatcher {
	return And(beReady(), HaveField("Status.ContainerStatuses", ConsistOf(And(
		HaveField("RestartCount", int32(1)), HaveField("LastTerminationState.Terminated.ExitCode", exitCode)))))
}

func TestServerOutlivesItsInstanceByRestartingInAnother(t *testing.T) {
	w := parallel(t)
	cloud.Set(w.first, shortLived)
	pod, oldID := w.running(asServer, withConnectPort)
	w.Expect(pod.Annotations).To(HaveKey(v1alpha1.AnnotationExpiryTime))
	uid := pod.UID

	cloud.Set(w.first, memory.Faults{IgnoreTerminate: true})
	w.await(pod, beRenewing(), Not(beReady()), HaveField("Status.Phase", corev1.PodRunning))
	w.awaitCalls("Terminate", 1)
	w.Expect(w.ledger()).To(ConsistOf(HaveField("Grace", HaveValue(Equal(2*time.Second)))))

	cloud.Set(w.first, soldOut)
	w.await(pod, haveRestartedOnce(0), HaveField("UID", uid), HaveField("Annotations", And(
		HaveKeyWithValue(v1alpha1.AnnotationRegion, w.second), Not(HaveKey(v1alpha1.AnnotationExpiryTime)))))
	w.Expect(w.billing()).To(ConsistOf(And(HaveField("ID", Not(Equal(oldID))), HaveField("Runs", 1))))
	w.await(connectSecret(pod), HaveField("Data", HaveKeyWithValue("token", BeEquivalentTo("token-"+w.billing()[0].ID))))
}

func TestServerWhoseInstanceExpiredWhileTheManagerWasDownRestarts(t *testing.T) {
	w := alone(t)
	cloud.Set(w.first, memory.Faults{Lifetime: time.Hour})
	pod, id := w.running(asServer)
	w.restart(func() {
		claim := claimOf(pod)
		w.editStatus(claim, func() { claim.Status.ExpiryTime = new(metav1.Now()) })
		cloud.Change(id, func(i *memory.Instance) { i.State = providers.Gone })
	})
	w.await(pod, haveRestartedOnce(137))
	w.Expect(w.billing()).To(HaveLen(1))
}

func TestPodThatEndsBetweenInstancesLeavesNothing(t *testing.T) {
	for name, end := range map[string]func(*world, *corev1.Pod){
		"deleted": func(w *world, pod *corev1.Pod) {
			w.delete(pod)
			w.awaitGone(pod)
		},
		"past its deadline": func(w *world, pod *corev1.Pod) {
			w.edit(pod, func() { pod.Spec.ActiveDeadlineSeconds = new(int64(1)) })
			w.await(pod, haveFailed(v1alpha1.PodReasonDeadlineExceeded))
		},
		"owned, and no instance comes": func(w *world, pod *corev1.Pod) {
			w.edit(pod, func() {
				pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web", UID: "web", Controller: new(true)}}
			})
			w.await(pod, haveFailed(v1alpha1.PodReasonLifetimeExceeded))
		},
		"opted out": func(w *world, pod *corev1.Pod) {
			w.edit(pod, func() { delete(pod.Labels, v1alpha1.LabelEnabled) })
			w.await(pod, haveFailed(v1alpha1.PodReasonLifetimeExceeded))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := parallel(t)
			cloud.Set(w.first, shortLived)
			pod, _ := w.running(asServer)
			cloud.Set(w.first, memory.Faults{Queue: true})
			w.await(pod, beRenewing(), haveCondition(v1alpha1.PodPlaced, corev1.ConditionFalse, v1alpha1.ReasonProvisioning, "queued"))
			end(w, pod)
			w.Eventually(w.billing).Should(BeEmpty())
		})
	}
}

func TestServerWhosePoolIsDeletedWaitsForItAtNoCost(t *testing.T) {
	w := parallel(t)
	cloud.Set(w.first, shortLived)
	pod, _ := w.running(asServer)
	w.delete(w.pool)
	w.await(pod, beRenewing(), haveCondition(v1alpha1.PodPlaced, corev1.ConditionFalse, v1alpha1.ReasonPoolNotFound, w.pool.Name))
	w.Expect(w.billing()).To(BeEmpty())

	cloud.Set(w.first, memory.Faults{})
	w.pool.ResourceVersion, w.pool.UID = "", ""
	w.create(w.pool)
	w.await(pod, beReady())
}

func TestPodThatCannotRestartFailsAtTheEndOfItsInstancesLife(t *testing.T) {
	w := parallel(t)
	cloud.Set(w.first, shortLived)
	pod, _ := w.running(noGrace)
	w.await(pod, haveFailed(v1alpha1.PodReasonLifetimeExceeded))
	w.awaitGone(claimOf(pod))
	w.Expect(w.ledger()).To(HaveLen(1))
}

func TestSandboxShowsWhenItsInstanceWillEnd(t *testing.T) {
	w := parallel(t)
	cloud.Set(w.first, memory.Faults{Lifetime: 30 * time.Second})
	sandbox := &v1alpha1.Sandbox{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.name, Name: "box", Annotations: map[string]string{v1alpha1.AnnotationConnectPort: "8888"}},
		Spec:       v1alpha1.SandboxSpec{NodePoolRef: w.name, TTL: &metav1.Duration{Duration: 48 * time.Hour}},
	}
	w.create(sandbox)
	w.await(sandbox, HaveField("Status.Phase", v1alpha1.SandboxReady), HaveField("Status.Endpoint", HaveSuffix(":8888")))
	w.Expect(sandbox.Status.ExpiryTime.Time).To(BeTemporally("<", w.ledger()[0].Expiry))
	w.await(sandbox, HaveField("Status.Phase", v1alpha1.SandboxExpired))
	w.Eventually(w.billing).Should(BeEmpty())
}

func TestWorkThatAsksForLongerThanAnInstanceLivesIsNotPlacedOnOne(t *testing.T) {
	w := parallel(t)
	twoDays := new(int64(48 * 60 * 60))
	long := newPod(w.name, w.name)
	long.Spec.ActiveDeadlineSeconds = twoDays
	w.Expect(admin.Create(t.Context(), long)).To(MatchError(ContainSubstring("spec.activeDeadlineSeconds")))

	_, owned := w.job("train", batchv1.JobSpec{ActiveDeadlineSeconds: twoDays})
	pod := w.pod(owned)
	w.await(pod, beWaiting(v1alpha1.ReasonNoOffer, "Job.spec.activeDeadlineSeconds"))
	w.running(asServer, func(p *corev1.Pod) { p.Spec.ActiveDeadlineSeconds = twoDays })
}
