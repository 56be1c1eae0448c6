package metrics

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	clocktesting "k8s.io/utils/clock/testing"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/podstatus"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/providers/fake"
)

// rig is a leader's Fleet, with the test in place of the cache.
type rig struct {
	*WithT
	*Fleet
	clock *clocktesting.FakeClock
	start map[string]float64
}

func newRig(t *testing.T) *rig {
	r := &rig{WithT: NewWithT(t), clock: clocktesting.NewFakeClock(time.Unix(1e9, 0))}
	r.Fleet = NewFleet(nil, providers.NewRegistry(fake.Driver{}), r.clock)
	Calls("fake")
	r.start = r.series()
	return r
}

// series returns each value by the series' name and its labels' values. A histogram gives its count and its sum.
func (r *rig) series() map[string]float64 {
	gauges := prometheus.NewRegistry()
	gauges.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		r.pods.collect(out)
		r.claims.collect(r.registry, out)
	}))
	families, err := prometheus.Gatherers{ctrlmetrics.Registry, gauges}.Gather()
	r.Expect(err).NotTo(HaveOccurred())
	all := map[string]float64{}
	for _, family := range families {
		name, ours := strings.CutPrefix(family.GetName(), "nebula_")
		for _, m := range family.GetMetric() {
			words := []string{name}
			for _, label := range m.GetLabel() {
				words = append(words, label.GetValue())
			}
			key := strings.Join(words, " ")
			if h := m.GetHistogram(); ours && h != nil {
				all[key+" count"], all[key+" sum"] = float64(h.GetSampleCount()), h.GetSampleSum()
			} else if ours {
				all[key] = m.GetCounter().GetValue() + m.GetGauge().GetValue()
			}
		}
	}
	return all
}

type changes = map[string]float64

// moved returns by how much the series have changed, since the counters outlive a test.
func (r *rig) moved() changes {
	moved := changes{}
	for key, value := range r.series() {
		if value != r.start[key] {
			moved[key] = value - r.start[key]
		}
	}
	return moved
}

// pod shows the Fleet a gated Pod, and returns a function that shows it each change.
func (r *rig) pod(first ...func(*corev1.Pod)) (edit func(func(*corev1.Pod)), remove func()) {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{UID: uuid.NewUUID(), CreationTimestamp: metav1.NewTime(r.clock.Now().Truncate(time.Second))},
		Spec:       corev1.PodSpec{SchedulingGates: []corev1.PodSchedulingGate{{Name: v1alpha1.SchedulingGate}}},
	}
	for _, change := range first {
		change(pod)
	}
	r.pods.change(nil, pod)
	return func(change func(*corev1.Pod)) {
		before := pod.DeepCopy()
		change(pod)
		r.pods.change(before, pod)
	}, func() { r.pods.change(pod, nil) }
}

func (r *rig) claim(provider string) (edit func(func(*v1alpha1.NodeClaim)), remove func()) {
	claim := &v1alpha1.NodeClaim{ObjectMeta: metav1.ObjectMeta{UID: uuid.NewUUID()}}
	claim.Spec.Provider, claim.Spec.Account, claim.Spec.Attempt, claim.Status.Phase = provider, "main", 1, v1alpha1.ClaimProvisioning
	r.claims.change(nil, claim)
	return func(change func(*v1alpha1.NodeClaim)) {
		before := claim.DeepCopy()
		change(claim)
		r.claims.change(before, claim)
	}, func() { r.claims.change(claim, nil) }
}

func waits(reason, message string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		podstatus.SetCondition(&pod.Status, v1alpha1.PodPlaced, false, reason, message, time.Time{})
	}
}

func placed(provider string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.SchedulingGates, pod.Spec.NodeSelector = nil, map[string]string{v1alpha1.LabelProvider: provider}
		pod.Annotations = map[string]string{v1alpha1.AnnotationInstanceID: "i-1"}
	}
}

func ready(is bool) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
		podstatus.SetCondition(&pod.Status, corev1.PodReady, is, "", "", time.Time{})
	}
}

func fails(reason string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Status.Phase, pod.Status.Reason = corev1.PodFailed, reason }
}

func answered(result v1alpha1.AttemptResult) func(*v1alpha1.NodeClaim) {
	return func(claim *v1alpha1.NodeClaim) { claims.Answer(claim, v1alpha1.Attempt{Result: result}, time.Time{}) }
}

func TestEachStepOfAPodsLifeIsCountedOnce(t *testing.T) {
	r := newRig(t)
	r.clock.Step(750 * time.Millisecond)
	edit, remove := r.pod()
	r.Expect(r.moved()).To(Equal(changes{"pods_waiting New": 1}))
	edit(waits(v1alpha1.ReasonQueued, "third in line"))
	edit(waits(v1alpha1.ReasonQueued, "next"))
	r.Expect(r.moved()).To(Equal(changes{"pods_waiting Queued": 1, "placement_deferrals_total Queued": 1}))

	for _, step := range []func(*corev1.Pod){placed("fake"), ready(true), ready(false), ready(true), fails("InstanceLost"), fails("InstanceLost")} {
		r.clock.Step(2 * time.Second)
		edit(step)
	}
	remove()
	r.Expect(r.moved()).To(Equal(changes{
		"placement_deferrals_total Queued": 1, "pod_failures_total fake InstanceLost": 1,
		"placement_wait_seconds fake count": 1, "placement_wait_seconds fake sum": 2,
		"pod_time_to_ready_seconds fake count": 1, "pod_time_to_ready_seconds fake sum": 4,
	}))
}

func TestNewLeaderCountsNothingAgain(t *testing.T) {
	r := newRig(t)
	r.pod(placed("fake"), fails(""))
	r.pod(waits(v1alpha1.ReasonNoOffer, ""))
	edit, _ := r.pod(placed("fake"), ready(false))
	edit(ready(true))
	r.Expect(r.moved()).To(Equal(changes{"pods_waiting NoOffer": 1}))
}

func TestClaimIsFollowedFromRefusalToItsEnd(t *testing.T) {
	r := newRig(t)
	edit, remove := r.claim("fake")
	edit(answered(v1alpha1.AttemptQuota))
	edit(func(claim *v1alpha1.NodeClaim) { claim.Spec.Attempt++ })
	edit(answered(v1alpha1.AttemptHeld))
	edit(func(claim *v1alpha1.NodeClaim) { claim.Status.Phase = v1alpha1.ClaimTerminating })
	r.clock.Step(time.Minute)
	edit(func(claim *v1alpha1.NodeClaim) { claim.Status.Message = "still waiting" })
	r.Expect(r.moved()).To(Equal(changes{
		"launches_total fake Quota": 1, "launches_total fake Held": 1,
		"claims Terminating fake": 1, "oldest_terminating_claim_seconds fake": 60, "claims_disconnected fake": 1,
	}))

	r.registry.Put(providers.Account{Ref: providers.AccountRef{Provider: "fake", ID: "main"}})
	edit(func(claim *v1alpha1.NodeClaim) {
		claim.DeletionTimestamp = new(metav1.NewTime(r.clock.Now().Add(-time.Hour)))
	})
	r.Expect(r.moved()).To(And(HaveKeyWithValue("oldest_terminating_claim_seconds fake", 3600.0), Not(HaveKey("claims_disconnected fake"))))
	remove()
	r.Expect(r.moved()).To(Equal(changes{"launches_total fake Quota": 1, "launches_total fake Held": 1}))
}

func TestWhatOthersWriteMakesNoSeriesAndLeavesNoMemory(t *testing.T) {
	r := newRig(t)
	observe := Calls("fake")
	life := func(words string) {
		editPod, removePod := r.pod()
		for _, step := range []func(*corev1.Pod){waits(words, words), placed(words), ready(true), fails(words)} {
			editPod(step)
		}
		editClaim, removeClaim := r.claim(words)
		editClaim(answered(v1alpha1.AttemptHeld))
		editClaim(func(claim *v1alpha1.NodeClaim) { claim.Status.Phase = v1alpha1.ClaimTerminating })
		observe("Launch", 0, errors.New(words))
		for key := range r.series() {
			r.Expect(key).NotTo(ContainSubstring(words))
		}
		removePod()
		removeClaim()
	}
	life("first-words")
	series := len(r.series())
	for i := range 20 {
		life(fmt.Sprint("words-", i))
	}
	r.Expect(r.series()).To(HaveLen(series))
	r.Expect(r.moved()).To(HaveKeyWithValue("pod_failures_total none Other", 21.0))
	r.Expect([]int{len(r.pods.born), len(r.claims.inAccount), len(r.claims.terminating)}).To(HaveEach(0))
}

func TestScrapeDoesNotGrowWithTheFleet(t *testing.T) {
	r := newRig(t)
	scrape := func() float64 {
		return testing.AllocsPerRun(3, func() {
			out := make(chan prometheus.Metric, 100)
			r.pods.collect(out)
			r.claims.collect(r.registry, out)
		})
	}
	empty := scrape()
	for range 10_000 {
		r.pod(placed("fake"), ready(true))
		r.claim("fake")
	}
	r.Expect(scrape()).To(BeNumerically("<", 2*empty))
	r.Expect(r.pods.born).To(BeEmpty())
}

// refusing fails every launch, and lists what it can.
type refusing struct{ providers.Provider }

func (refusing) Launch(context.Context, providers.LaunchRequest) (providers.Instance, error) {
	return providers.Instance{}, fmt.Errorf("%w: 8 vCPUs", providers.ErrQuota)
}

func (refusing) ListReachable(context.Context) ([]providers.Instance, error) {
	return []providers.Instance{{State: providers.Held}, {State: providers.Ending}}, context.DeadlineExceeded
}

func TestAccountsCallsAndSweepsAreCountedByResult(t *testing.T) {
	r := newRig(t)
	account := providers.Account{Provider: refusing{}, Observer: Calls("fake")}
	r.Expect(account.Launch(t.Context(), providers.LaunchRequest{})).Error().To(MatchError(providers.ErrQuota))
	found, err := account.ListReachable(t.Context())
	Swept("fake", err)
	Orphaned("fake", found)
	r.Expect(r.moved()).To(And(
		HaveKeyWithValue("provider_calls_total Launch fake Refused", 1.0), HaveKeyWithValue("provider_calls_total List fake Error", 1.0),
		HaveKeyWithValue("provider_call_duration_seconds List fake count", 1.0),
		HaveKeyWithValue("sweeps_total fake Error", 1.0), HaveKeyWithValue("orphans_total fake", 1.0),
	))
}
