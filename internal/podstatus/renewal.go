package podstatus

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/podspec"
)

// Renewing reports whether a live Pod has outlived its instance and is to restart in another.
func Renewing(pod *corev1.Pod) bool {
	c := Condition(&pod.Status, v1alpha1.PodRenewing)
	return c != nil && c.Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodRunning
}

// BeginRenewal shows a mirrored Pod's containers as ended and waiting to restart. The Pod stays Running.
func BeginRenewal(pod *corev1.Pod, message string, now time.Time) {
	Fail(pod, v1alpha1.PodReasonLifetimeExceeded, message, now)
	report := Last(pod)
	report.Started, report.Phase = false, corev1.PodRunning
	for i := range report.Containers {
		if c := &report.Containers[i]; c.State.Terminated != nil {
			c.LastTerminationState = c.State
			c.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "Renewing", Message: message}}
		}
	}
	Mirror(pod, report, now)
	SetCondition(&pod.Status, v1alpha1.PodRenewing, true, v1alpha1.PodReasonLifetimeExceeded, message, now)
}

// EndRenewal records that the new instance has taken the Pod.
func EndRenewal(pod *corev1.Pod, now time.Time) {
	if Condition(&pod.Status, v1alpha1.PodRenewing) != nil {
		SetCondition(&pod.Status, v1alpha1.PodRenewing, false, "", "", now)
	}
}

// Restarts returns the restart counts that a renewing Pod's containers begin with, or nil for any other Pod.
func Restarts(pod *corev1.Pod) map[string]int32 {
	if !Renewing(pod) {
		return nil
	}
	restarts := map[string]int32{}
	for _, c := range pod.Status.ContainerStatuses {
		if ran(c) {
			restarts[c.Name] = c.RestartCount + 1
		}
	}
	return restarts
}

// Waiting reports whether a Pod needs an instance: its first, or the next after one whose lifetime ran out.
func Waiting(pod *corev1.Pod) bool {
	return Renewing(pod) || (podspec.Gated(pod) && pod.DeletionTimestamp == nil && !podspec.Finished(pod))
}
