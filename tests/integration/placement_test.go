package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/resolve"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/tests/clouds/memory"
)

var soldOut = failing("Launch", fmt.Errorf("%w: try next year", providers.ErrNoCapacity))

func TestPodRunsOnThePoolsFirstOfferAndLeavesNothing(t *testing.T) {
	w := parallel(t)
	pod, id := w.running()

	w.Expect(pod.Spec.NodeName).To(Equal("nebula-fake"))
	w.Expect(pod.Status.PodIP).To(BeEmpty())
	w.Expect(pod).To(haveCondition(v1alpha1.PodPlaced, corev1.ConditionTrue, v1alpha1.ReasonPlaced, w.first+" H100:8 OnDemand; "+memory.Note))
	w.Expect(pod.Annotations).To(Equal(map[string]string{
		v1alpha1.AnnotationRegion: w.first, v1alpha1.AnnotationCapacityType: "OnDemand",
		v1alpha1.AnnotationInstanceType: "H100:8", v1alpha1.AnnotationInstanceID: id,
	}))
	w.Expect(w.billing()).To(ConsistOf(HaveField("ID", id)))
	w.Expect(w.now(claimOf(pod))).To(And(
		HaveField("Spec.PodRef.UID", pod.UID), HaveField("Spec.Accelerator", "H100:8"), HaveField("Spec.Account", mainAccount),
		HaveField("Status.Phase", v1alpha1.ClaimBound), HaveField("Status.HourlyPrice", "3.95"),
	))
	w.await(w.pool, HaveField("Status.Placed", Equal(map[string]int32{main: 1})))

	w.delete(pod)
	w.awaitGone(pod)
	w.Expect(w.billing()).To(BeEmpty(), "the Pod went before its instance")
	w.await(w.pool, HaveField("Status.Placed", BeEmpty()))
}

func TestFailoverKeepsThePodAndBlocksOnlyWhatWasRefused(t *testing.T) {
	w := parallel(t)
	cloud.Set(w.first, soldOut)
	pod, _ := w.running()
	w.Expect(pod.Annotations).To(HaveKeyWithValue(v1alpha1.AnnotationRegion, w.second))
	w.Expect(w.now(claimOf(pod))).To(HaveField("Status.Attempts", HaveExactElements(
		HaveField("Result", v1alpha1.AttemptNoCapacity), HaveField("Result", v1alpha1.AttemptHeld))))
	w.Eventually(w.events).Should(ContainElement(And(HavePrefix("LaunchRefused"), ContainSubstring("try next year"))))

	cloud.Set(w.first, memory.Faults{})
	same, _ := w.running()
	w.Expect(same.Annotations).To(HaveKeyWithValue(v1alpha1.AnnotationRegion, w.second))
	other, _ := w.running(func(p *corev1.Pod) { p.Labels[v1alpha1.LabelAcceleratorType] = "L4" })
	w.Expect(other.Annotations).To(HaveKeyWithValue(v1alpha1.AnnotationRegion, w.first))
}

func TestOnePodsInvalidRequestBlocksNoOtherPod(t *testing.T) {
	w := parallel(t)
	cloud.Set(w.first, failing("Launch", providers.ErrInvalidRequest))
	w.running()
	cloud.Set(w.first, memory.Faults{})
	pod, _ := w.running()
	w.Expect(pod.Annotations).To(HaveKeyWithValue(v1alpha1.AnnotationRegion, w.first))
}

func TestPodWithNoOfferSaysWhatEachAnsweredAndStartsWhenOneReturns(t *testing.T) {
	w := parallel(t)
	w.editPool(func(spec *v1alpha1.NodePoolSpec) { spec.Failover.BlocklistTTL.Duration = 3 * time.Second })
	cloud.Set(w.first, soldOut)
	cloud.Set(w.second, failing("Launch", fmt.Errorf("%w: raise it", providers.ErrQuota)))
	pod := w.pod()
	w.await(pod,
		beWaiting(v1alpha1.ReasonNoOffer, w.first+" H100:8 OnDemand: no capacity: try next year"),
		beWaiting(v1alpha1.ReasonNoOffer, w.second+" H100:8 OnDemand: quota exceeded: raise it"))
	w.Expect(pod.Spec.NodeSelector).To(BeEmpty())
	w.Eventually(w.events).Should(ContainElement(HavePrefix(v1alpha1.ReasonNoOffer)))

	cloud.Set(w.second, memory.Faults{})
	w.await(pod, beReady())
}

func TestThrottlingIsRetriedAndBlocksNothing(t *testing.T) {
	w := parallel(t)
	cloud.Set(w.first, failing("Launch", providers.ErrThrottled))
	pod := w.pod()
	w.await(pod, beWaiting(v1alpha1.ReasonProvisioning, "throttled"))
	cloud.Set(w.first, memory.Faults{})
	w.await(pod, beReady())
	w.Expect(w.now(claimOf(pod))).To(HaveField("Spec.Attempt", int32(1)))
}

func TestQueuedInstanceIsNotCapacity(t *testing.T) {
	w := parallel(t)
	cloud.Set(w.first, memory.Faults{Queue: true})
	pod := w.pod()
	w.await(pod, beWaiting(v1alpha1.ReasonProvisioning, "queued: position 7"))
	w.Expect(w.ledger()).To(ConsistOf(HaveField("Runs", 0)))

	cloud.Change(w.ledger()[0].ID, func(i *memory.Instance) { i.State = providers.Held })
	w.await(pod, beReady())
}

func TestPodLeavesAQueueOnlyOnceItsInstanceIsConfirmedGone(t *testing.T) {
	w := parallel(t)
	w.editPool(func(spec *v1alpha1.NodePoolSpec) { spec.Failover.CapacityTimeout.Duration = time.Second })
	cloud.Set(w.first, memory.Faults{Queue: true, IgnoreTerminate: true})
	pod := w.pod()
	w.awaitCalls("Terminate", 1)
	// Room that comes after giving up is not used: the cancellation may still take effect.
	cloud.Change(w.ledger()[0].ID, func(i *memory.Instance) { i.State = providers.Held })
	w.awaitCalls("Terminate", 1)
	w.Expect(w.now(pod)).To(beGated())
	w.Expect(cloud.Ledger(w.second)).To(BeEmpty())

	cloud.Set(w.first, memory.Faults{})
	w.await(pod, beReady())
	w.Expect(w.billing()).To(ConsistOf(HaveField("Region", w.second)))
}

func TestNothingIsSpentOnAPodThatCannotRun(t *testing.T) {
	for name, test := range map[string]struct {
		pod             func(*corev1.Pod)
		reason, message string
		mend            func(*world, *corev1.Pod)
	}{
		"another gate": {
			pod:    underKueue,
			reason: v1alpha1.ReasonOtherGates, message: kueueGate.Name,
			mend: (*world).admitByKueue,
		},
		"a missing Secret": {
			pod:    needing("api-key"),
			reason: v1alpha1.ReasonMissingReference, message: "api-key",
			mend: func(w *world, _ *corev1.Pod) { w.create(w.secret("now")) },
		},
		"a missing pool": {
			pod:    func(p *corev1.Pod) { p.Labels[v1alpha1.LabelNodePool] += "-later" },
			reason: v1alpha1.ReasonPoolNotFound, message: "-later does not exist",
			mend: func(w *world, _ *corev1.Pod) {
				w.create(&v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: w.name + "-later"}, Spec: w.pool.Spec})
			},
		},
		"a nodeSelector": {
			pod:    func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{"disk": "ssd"} },
			reason: v1alpha1.ReasonNoOffer, message: "nodeSelector or node affinity rules out node nebula-fake",
		},
		"a variable that no process could take": {
			pod: func(p *corev1.Pod) {
				p.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "HUGE", Value: strings.Repeat("x", resolve.MaxVariableBytes)}}
			},
			reason: v1alpha1.ReasonInvalidPod, message: "spec.containers[0].env[0]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := parallel(t)
			pod := w.pod(test.pod)
			w.await(pod, beWaiting(test.reason, test.message))
			w.Eventually(w.events).Should(ContainElement(ContainSubstring(test.message)))
			w.Expect(w.claims()).To(BeEmpty())
			w.Expect(w.ledger()).To(BeEmpty())
			if test.mend != nil {
				test.mend(w, pod)
				w.await(pod, beReady())
			}
		})
	}
}

// The pool does not exist at admission, so only placement can apply its rules.
func TestPlacementChecksWhatAdmissionCouldNot(t *testing.T) {
	for name, test := range map[string]struct {
		pod             func(*corev1.Pod)
		pool            func(*v1alpha1.NodePoolSpec)
		reason, message string
	}{
		"the right to the pool": {
			pool: func(s *v1alpha1.NodePoolSpec) {
				s.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"team": "ml"}}
			},
			reason: v1alpha1.ReasonPoolForbidden, message: "excludes namespace",
		},
		"a field that the provider lacks": {
			pod: func(p *corev1.Pod) {
				p.Spec.InitContainers = []corev1.Container{{Name: "init", Image: "example.invalid/init"}}
			},
			reason: v1alpha1.ReasonNoOffer, message: "cannot honour [spec.initContainers",
		},
		"egress that the provider cannot enforce": {
			pool:   func(s *v1alpha1.NodePoolSpec) { s.Egress = &v1alpha1.Egress{Mode: v1alpha1.EgressBlocked} },
			reason: v1alpha1.ReasonNoOffer, message: "egress",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := parallel(t)
			pool := &v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: w.name + "-later"}, Spec: w.pool.Spec}
			pod := w.pod(func(p *corev1.Pod) {
				if p.Labels[v1alpha1.LabelNodePool] = pool.Name; test.pod != nil {
					test.pod(p)
				}
			})
			if test.pool != nil {
				test.pool(&pool.Spec)
			}
			w.create(pool)
			w.await(pod, beWaiting(test.reason, test.message))
			w.Expect(w.ledger()).To(BeEmpty())

			if test.reason == v1alpha1.ReasonPoolForbidden {
				namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.name}}
				w.edit(namespace, func() { namespace.Labels["team"] = "ml" })
				w.await(pod, beReady())
			}
		})
	}
}

func TestPrivilegeNeedsThePoolsPermission(t *testing.T) {
	w := parallel(t)
	privileged := func(p *corev1.Pod) {
		p.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
	}
	refused := newPod(w.name, w.name)
	privileged(refused)
	w.Expect(admin.Create(t.Context(), refused)).To(MatchError(ContainSubstring("spec.allowPrivileged")))

	// Admission cannot judge a pool that does not exist yet, and the label can change afterwards.
	pod := w.pod(privileged, func(p *corev1.Pod) { p.Labels[v1alpha1.LabelNodePool] = "absent" })
	w.edit(pod, func() { pod.Labels[v1alpha1.LabelNodePool] = w.name })
	w.await(pod, beWaiting(v1alpha1.ReasonPoolForbidden, "spec.allowPrivileged"))
	w.editPool(func(spec *v1alpha1.NodePoolSpec) { spec.AllowPrivileged = true })
	w.await(pod, beReady())
}

func TestAnnotationsChooseNothing(t *testing.T) {
	w := parallel(t)
	victim, victimID := w.running()
	pod, id := w.running(func(p *corev1.Pod) {
		p.Annotations = map[string]string{
			v1alpha1.AnnotationRegion: w.second, v1alpha1.AnnotationInstanceID: victimID, v1alpha1.AnnotationEndpoint: "https://evil.invalid",
		}
	})
	w.Expect(id).NotTo(Equal(victimID))
	w.Expect(pod.Annotations).To(And(HaveKeyWithValue(v1alpha1.AnnotationRegion, w.first), Not(HaveKey(v1alpha1.AnnotationEndpoint))))

	w.edit(pod, func() { pod.Annotations[v1alpha1.AnnotationInstanceID] = victimID })
	w.delete(pod)
	w.awaitGone(pod)
	w.Expect(w.billing()).To(ConsistOf(HaveField("ID", victimID)))
	w.Expect(w.now(victim)).To(beReady())
}

func TestHungRegionDelaysNoOther(t *testing.T) {
	w := parallel(t)
	cloud.Set(w.first, memory.Faults{Hang: []string{"Launch"}})
	for range 24 { // more than the controller or a lane has workers
		w.pod()
	}
	w.Eventually(func() int { return w.calls(w.first, "Launch") }).Should(BeNumerically(">=", 16))

	w.editPool(func(spec *v1alpha1.NodePoolSpec) { spec.Providers[0].Regions = []string{w.second} })
	pod, _ := w.running()
	w.delete(pod)
	w.awaitGone(pod)
}
