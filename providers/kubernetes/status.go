package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/providers"
)

// finishedLongBefore is far more than a kubelet takes to remove a Pod after its containers exit.
const finishedLongBefore = time.Minute

func (m *member) Status(ctx context.Context, ref providers.Ref) (providers.Status, error) {
	if err := m.watch.stale(); err != nil {
		return providers.Status{}, err
	}
	for _, pod := range m.watch.podsBy(indexToken, ref.Key.Token()) {
		if _, ok := m.owns(pod); ok && (ref.ID == "" || ref.ID == instanceID(pod)) {
			return statusOf(pod), nil
		}
	}
	// Only the API server can say that a Pod is missing. If it is not, its answer is still not used:
	// the watch would follow it with an older one.
	if _, err := m.get(ctx, ref); err != nil {
		return providers.Status{}, err
	}
	return providers.Status{}, errors.New("the watch on the member cluster has not seen the Pod yet")
}

func statusOf(pod *corev1.Pod) providers.Status {
	status := providers.Status{
		Started:        started(pod),
		Phase:          cmp.Or(pod.Status.Phase, corev1.PodPending),
		InitContainers: containerStatuses(pod, pod.Status.InitContainerStatuses),
		Containers:     containerStatuses(pod, pod.Status.ContainerStatuses),
	}
	// No kubelet will report the end of a Pod that was never scheduled.
	abandoned := pod.DeletionTimestamp != nil && pod.Spec.NodeName == ""
	if !podspec.Finished(pod) && !abandoned {
		return status
	}
	// A kubelet can publish the final phase one write ahead of the exit codes. Only a Pod that was
	// deleted by force, as those of a lost node are, may never get them.
	if forced := ptr.Deref(pod.DeletionGracePeriodSeconds, -1) == 0; running(pod) && !forced {
		status.Phase = corev1.PodRunning
		return status
	}
	disruption := condition(pod, corev1.DisruptionTarget)
	disrupted := disruption.Status == corev1.ConditionTrue
	switch {
	case stopped(pod):
		// The caller knows why; the member would only say DeadlineExceeded.
	case pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "":
		status.Reason, status.Message = pod.Status.Reason, pod.Status.Message
	case pod.DeletionTimestamp != nil && finishedBeforeDeletion(pod):
		return status
	case disrupted && (pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed || disruption.Reason == corev1.PodReasonTerminationByKubelet):
		status.Reason, status.Message = "Evicted", "the member cluster evicted the Pod: "+cmp.Or(disruption.Message, disruption.Reason)
	case pod.DeletionTimestamp != nil:
		status.Reason, status.Message = "Deleted", "the Pod was deleted from the member cluster"
	case pod.Spec.RestartPolicy == corev1.RestartPolicyAlways:
		status.Reason, status.Message = "Evicted", "the member cluster's kubelet ended the Pod"
	default:
		return status
	}
	status.Phase, status.Interrupted = corev1.PodFailed, true
	return status
}

// started takes a container for proof, unless Start may have given only some containers their variables.
func started(pod *corev1.Pod) bool {
	halfway := addressed(pod) && startable(pod)
	return metav1.HasAnnotation(pod.ObjectMeta, annotationStarted) || begun(pod) && !halfway
}

// finishedBeforeDeletion tells a Pod that ended by itself from one that obeyed a deletion's SIGTERM.
// A kubelet calls both Succeeded if they exit 0. In doubt the answer is no.
func finishedBeforeDeletion(pod *corev1.Pod) bool {
	var last time.Time
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if end := c.State.Terminated; end != nil && end.FinishedAt.After(last) {
			last = end.FinishedAt.Time
		}
	}
	if last.IsZero() || running(pod) {
		return false
	}
	// A deletion raises the generation, and a kubelet writes no more status for a finished Pod.
	if pod.Status.ObservedGeneration > 0 {
		return pod.Status.ObservedGeneration < pod.Generation
	}
	// Kubelets before 1.34 leave only the clocks, and their own last deletion moves the timestamp.
	requested := pod.DeletionTimestamp.Add(-time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second)
	return requested.Sub(last) > finishedLongBefore
}

func containerStatuses(pod *corev1.Pod, remote []corev1.ContainerStatus) []corev1.ContainerStatus {
	// When a node stops reporting, the member clears Ready and leaves the rest as it was.
	nodeLost := condition(pod, corev1.PodReady).Status == corev1.ConditionFalse &&
		condition(pod, corev1.ContainersReady).Status == corev1.ConditionTrue
	var statuses []corev1.ContainerStatus
	for i := range remote {
		status := remote[i].DeepCopy()
		status.VolumeMounts = slices.DeleteFunc(status.VolumeMounts, func(mount corev1.VolumeMountStatus) bool {
			return mount.Name == pod.Annotations[annotationGate]
		})
		if len(status.VolumeMounts) == 0 {
			status.VolumeMounts = nil
		}
		if awaitsVariables(pod, status) {
			status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}
		}
		if podspec.Finished(pod) && betweenRestarts(status) {
			// The restart that it is waiting for will not come, so its last exit is its result.
			status.State, status.LastTerminationState = status.LastTerminationState, corev1.ContainerState{}
		}
		if nodeLost && status.State.Running != nil {
			status.Ready = false
		}
		statuses = append(statuses, *status)
	}
	return statuses
}

// betweenRestarts reports whether a container's newest run is the one in its last state. When the
// Pod ends, a kubelet replaces such a container's Waiting with an exit code of its own invention.
func betweenRestarts(c *corev1.ContainerStatus) bool {
	last, end := c.LastTerminationState.Terminated, c.State.Terminated
	return last != nil && last.ContainerID != "" && last.ContainerID == c.ContainerID &&
		(c.State.Waiting != nil || end != nil && end.ContainerID == "")
}

// begun reports whether the kubelet has created any of the Pod's containers.
func begun(pod *corev1.Pod) bool {
	return anyContainer(pod, func(c corev1.ContainerStatus) bool { return c.ContainerID != "" })
}

func running(pod *corev1.Pod) bool {
	return anyContainer(pod, func(c corev1.ContainerStatus) bool { return c.State.Running != nil })
}

func anyContainer(pod *corev1.Pod, is func(corev1.ContainerStatus) bool) bool {
	return slices.ContainsFunc(pod.Status.InitContainerStatuses, is) || slices.ContainsFunc(pod.Status.ContainerStatuses, is)
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}
