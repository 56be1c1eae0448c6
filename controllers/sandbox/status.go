package sandbox

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/internal/text"
)

// state is a phase, and the Ready condition that explains it.
type state struct {
	phase           v1alpha1.SandboxPhase
	reason, message string
}

func (s state) apply(sandbox *v1alpha1.Sandbox, now time.Time) {
	ready := metav1.ConditionFalse
	if s.phase == v1alpha1.SandboxReady {
		ready = metav1.ConditionTrue
	}
	sandbox.Status.Phase = s.phase
	meta.SetStatusCondition(&sandbox.Status.Conditions, metav1.Condition{
		Type:               v1alpha1.ConditionReady,
		Status:             ready,
		Reason:             s.reason,
		Message:            text.Message(s.message),
		ObservedGeneration: sandbox.Generation,
		LastTransitionTime: metav1.NewTime(now),
	})
}

const notRecreated = ". It held state, so it is not recreated; create a new Sandbox"

// observe returns the state of a Sandbox that has been given a Pod. pod is nil if there is none of its name.
func observe(sandbox *v1alpha1.Sandbox, pod *corev1.Pod, now time.Time) state {
	switch {
	case passed(endOfInstance(sandbox, pod), now):
		return state{v1alpha1.SandboxExpired, v1alpha1.ReasonExpired, "The instance reached the longest life that its provider allows"}
	case !serves(sandbox, pod) || pod.DeletionTimestamp != nil:
		return state{v1alpha1.SandboxFailed, v1alpha1.ReasonPodDeleted, "The Pod was deleted" + notRecreated}
	}
	return stateOf(pod)
}

// record brings a Sandbox's status up to date.
func record(sandbox *v1alpha1.Sandbox, pod *corev1.Pod, current state, now time.Time) {
	current.apply(sandbox, now)
	status := &sandbox.Status
	status.Endpoint = ""
	if current.phase == v1alpha1.SandboxSuspended {
		status.PodName, status.PodUID = "", ""
	} else if serves(sandbox, pod) {
		status.PodName, status.PodUID = pod.Name, pod.UID
		if !sandbox.Ended() && current.phase != v1alpha1.SandboxSuspending {
			status.Endpoint = pod.Annotations[v1alpha1.AnnotationEndpoint]
		}
	}

	// Times are stored to the second, so anything finer would differ at each look.
	if current.phase == v1alpha1.SandboxReady && status.ReadyTime == nil {
		status.ReadyTime = &metav1.Time{Time: now.Truncate(time.Second)}
	}
	status.ExpiryTime = endOfTTL(sandbox)
	if end := endOfInstance(sandbox, pod); end != nil && current.phase != v1alpha1.SandboxSuspending && !status.ExpiryTime.Before(end) {
		status.ExpiryTime = end
	}
}

// endOfTTL returns when a Sandbox's TTL passes, if it has one that has begun. It runs on during a suspension.
func endOfTTL(sandbox *v1alpha1.Sandbox) *metav1.Time {
	if sandbox.Spec.TTL == nil || sandbox.Status.ReadyTime == nil {
		return nil
	}
	return &metav1.Time{Time: sandbox.Status.ReadyTime.Add(sandbox.Spec.TTL.Duration).Truncate(time.Second)}
}

// endOfInstance returns when the provider ends a Sandbox's instance, if it does.
func endOfInstance(sandbox *v1alpha1.Sandbox, pod *corev1.Pod) *metav1.Time {
	if backs(sandbox, pod) {
		if end, err := time.Parse(time.RFC3339, pod.Annotations[v1alpha1.AnnotationExpiryTime]); err == nil {
			return &metav1.Time{Time: end}
		}
	}
	return nil
}

func passed(end *metav1.Time, now time.Time) bool { return end != nil && !now.Before(end.Time) }

func stateOf(pod *corev1.Pod) state {
	placed, ready := condition(pod, v1alpha1.PodPlaced), condition(pod, corev1.PodReady)
	switch {
	case podspec.Finished(pod):
		return state{v1alpha1.SandboxFailed, v1alpha1.ReasonPodEnded, whyEnded(pod)}
	case heldBack(pod) && !podspec.Gated(pod):
		// Ungated, the Pod would run on one of the cluster's own nodes.
		return state{v1alpha1.SandboxFailed, v1alpha1.ReasonNotManaged,
			fmt.Sprintf("Nebula does not place Pods in namespace %s; create the Sandbox in another", pod.Namespace)}
	case ready.Status == corev1.ConditionTrue:
		return state{v1alpha1.SandboxReady, v1alpha1.ReasonRunning, "The Sandbox takes commands"}
	case placed.Status == corev1.ConditionTrue:
		return state{v1alpha1.SandboxInitializing, v1alpha1.ReasonPodNotReady, whyNotReady(pod)}
	case placed.Reason == v1alpha1.ReasonProvisioning:
		return state{v1alpha1.SandboxProvisioning, placed.Reason, placed.Message}
	case placed.Reason == "", placed.Reason == v1alpha1.ReasonOtherGates && !hasForeignGate(pod):
		return state{v1alpha1.SandboxPending, v1alpha1.ReasonWaitingForPlacement, "The Pod waits to be placed"}
	}
	return state{v1alpha1.SandboxPending, placed.Reason, placed.Message}
}

// hasForeignGate tells a wait worth reporting from the moment that every Pod spends behind our own gate.
func hasForeignGate(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.SchedulingGates, func(gate corev1.PodSchedulingGate) bool {
		return gate.Name != v1alpha1.SandboxGate && gate.Name != v1alpha1.SchedulingGate
	})
}

func whyEnded(pod *corev1.Pod) string {
	var exit string
	if ended := containerState(pod).Terminated; ended != nil {
		exit = join(ended.Reason, fmt.Sprintf("exit code %d", ended.ExitCode))
	}
	return join("The Pod ended", pod.Status.Reason, pod.Status.Message, exit)
}

func whyNotReady(pod *corev1.Pod) string {
	if waiting := containerState(pod).Waiting; waiting != nil {
		return join("The container is waiting", waiting.Reason, waiting.Message)
	}
	if scheduled := condition(pod, corev1.PodScheduled); scheduled.Reason == corev1.PodReasonUnschedulable {
		return join("The Pod cannot be scheduled", scheduled.Message)
	}
	return join("The Pod is not ready", condition(pod, corev1.PodReady).Message)
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

func containerState(pod *corev1.Pod) corev1.ContainerState {
	for _, c := range pod.Status.ContainerStatuses {
		if c.Name == v1alpha1.SandboxContainer {
			return c.State
		}
	}
	return corev1.ContainerState{}
}

// join puts colons between the parts that are not empty.
func join(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}
