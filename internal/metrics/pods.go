package metrics

import (
	"cmp"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/internal/podstatus"
)

const (
	// unexplained is the reason of a waiting Pod that has not been given one.
	unexplained = "New"
	// containerFailed is the reason of a Pod that failed by itself.
	containerFailed = "ContainerFailed"
)

var (
	// From a provider that answers at once to a day in a queue.
	podBuckets = []float64{.1, .25, .5, 1, 2.5, 5, 10, 20, 30, 60, 120, 180, 300, 600, 900, 1800, 3600, 4 * 3600, 24 * 3600}

	podsWaiting   = gauge("nebula_pods_waiting", "Pods that wait for an instance, by the reason that they give.", "reason")
	deferrals     = counter("nebula_placement_deferrals_total", "Times that a Pod was given a new reason to wait.", "reason")
	placementWait = histogram("nebula_placement_wait_seconds", "Time from a Pod's creation to the removal of its gate.", podBuckets, "provider")
	timeToReady   = histogram("nebula_pod_time_to_ready_seconds", "Time from a Pod's creation until it is first Ready.", podBuckets, "provider")
	podFailures   = counter("nebula_pod_failures_total", "Pods that reached the phase Failed.", "provider", "reason")

	waitReasons = values{
		v1alpha1.ReasonProvisioning, v1alpha1.ReasonOtherGates, v1alpha1.ReasonPoolNotFound, v1alpha1.ReasonPoolForbidden,
		v1alpha1.ReasonInvalidPod, v1alpha1.ReasonMissingReference, v1alpha1.ReasonDiskInUse, v1alpha1.ReasonDiskUnavailable,
		v1alpha1.ReasonNoOffer, v1alpha1.ReasonLimitReached, v1alpha1.BudgetExhausted, v1alpha1.ReasonWaitingForGang,
		v1alpha1.ReasonQueued, v1alpha1.ReasonQueueNotFound, v1alpha1.ReasonQueueForbidden, v1alpha1.ReasonQueueRequired, v1alpha1.ReasonQueueClosed,
		other,
	}
	failureReasons = values{
		containerFailed, v1alpha1.PodReasonTerminated, v1alpha1.PodReasonDeadlineExceeded, v1alpha1.PodReasonInstanceLost,
		v1alpha1.PodReasonLifetimeExceeded, v1alpha1.PodReasonBindTimeout, v1alpha1.PodReasonStartError, v1alpha1.PodReasonStartTimeout,
		v1alpha1.PodReasonGangMemberFailed, v1alpha1.PodReasonLocalRoomLost, v1alpha1.BudgetExhausted,
		// These are providers' and kubelets' words.
		"SpotInterruption", "Evicted", "Deleted", "AgentLost", "InstanceRestarted", "InvalidManifest",
		other,
	}
)

// podCounts follows the opted-in Pods.
type podCounts struct {
	providers values
	clock     clock.PassiveClock

	waiting map[string]int
	// born has the Pods that are yet to be Ready for the first time.
	born map[types.UID]time.Time
}

func newPodCounts(providers values, clock clock.PassiveClock) *podCounts {
	for _, reason := range waitReasons {
		deferrals.WithLabelValues(reason)
	}
	for _, provider := range providers {
		placementWait.WithLabelValues(provider)
		timeToReady.WithLabelValues(provider)
		for _, reason := range failureReasons {
			podFailures.WithLabelValues(provider, reason)
		}
	}
	return &podCounts{providers: providers, clock: clock, waiting: map[string]int{}, born: map[types.UID]time.Time{}}
}

func (c *podCounts) change(before, after *corev1.Pod) {
	was, is := waitReason(before), waitReason(after)
	c.waiting[was]--
	c.waiting[is]++
	switch {
	case after == nil:
		delete(c.born, before.UID)
	case before == nil:
		// What happened to it before this leader saw it was the last one's to count.
		if !podspec.Finished(after) && !podstatus.HasRun(after) {
			c.born[after.UID] = c.birth(after)
		}
	default:
		if is != was && is != "" && is != unexplained {
			deferrals.WithLabelValues(is).Inc()
		}
		c.progress(before, after)
	}
}

// birth makes up for the creation time being rounded down to the second.
func (c *podCounts) birth(pod *corev1.Pod) time.Time {
	latest := pod.CreationTimestamp.Add(time.Second)
	if now := c.clock.Now(); now.Before(latest) {
		return now
	}
	return latest
}

func (c *podCounts) progress(before, pod *corev1.Pod) {
	provider := c.provider(pod)
	if pod.Status.Phase == corev1.PodFailed && before.Status.Phase != corev1.PodFailed {
		podFailures.WithLabelValues(provider, failureReason(pod)).Inc()
	}
	born, starting := c.born[pod.UID]
	if !starting || provider == noProvider {
		return
	}
	age := c.clock.Since(born).Seconds()
	if podspec.Gated(before) && !podspec.Gated(pod) {
		placementWait.WithLabelValues(provider).Observe(age)
	}
	if ready := podstatus.Condition(&pod.Status, corev1.PodReady); ready != nil && ready.Status == corev1.ConditionTrue {
		timeToReady.WithLabelValues(provider).Observe(age)
		delete(c.born, pod.UID)
	}
}

func (c *podCounts) provider(pod *corev1.Pod) string {
	if podspec.Gated(pod) || pod.Annotations[v1alpha1.AnnotationInstanceID] == "" {
		return noProvider
	}
	return c.providers.bound(cmp.Or(pod.Spec.NodeSelector[v1alpha1.LabelProvider], v1alpha1.ProviderLocal), noProvider)
}

// waitReason is empty for a Pod that does not wait, or is nil.
func waitReason(pod *corev1.Pod) string {
	if pod == nil || !podstatus.Waiting(pod) {
		return ""
	}
	if placed := podstatus.Condition(&pod.Status, v1alpha1.PodPlaced); placed != nil && placed.Status == corev1.ConditionFalse {
		return waitReasons.bound(placed.Reason, other)
	}
	return unexplained
}

func failureReason(pod *corev1.Pod) string {
	switch {
	case pod.Status.Reason != "":
		return failureReasons.bound(pod.Status.Reason, other)
	case pod.DeletionTimestamp != nil:
		return v1alpha1.PodReasonTerminated // a real kubelet gives no reason
	}
	return containerFailed
}

func (c *podCounts) collect(out chan<- prometheus.Metric) {
	out <- reading(podsWaiting, float64(c.waiting[unexplained]), unexplained)
	for _, reason := range waitReasons {
		out <- reading(podsWaiting, float64(c.waiting[reason]), reason)
	}
}
