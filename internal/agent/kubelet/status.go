package kubelet

import (
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A kubelet's own words.
const (
	reasonCreating     = "ContainerCreating"
	reasonInitializing = "PodInitializing"
	reasonBackOff      = "CrashLoopBackOff"
	reasonUnknown      = "ContainerStatusUnknown"
	exitUnknown        = 137
)

func (s *state) stopping() bool { return !s.Deadline.IsZero() }

func (s *state) containers() iter.Seq[*corev1.ContainerStatus] {
	return each(s.Status.InitContainers, s.Status.Containers)
}

// untouched reports whether the Pod has yet to create its first container, and still may.
func (s *state) untouched() bool {
	for c := range s.containers() {
		if c.ContainerID != "" {
			return false
		}
	}
	return !s.stopping() && !s.Status.Finished()
}

// creating reports whether the kubelet may be in the middle of creating a container.
func (s *state) creating() bool {
	for c := range s.containers() {
		if c.State.Waiting != nil && c.State.Waiting.Reason != reasonBackOff {
			return true
		}
	}
	return false
}

// observe takes in what the kubelet says about a Pod that has not finished.
func (s *state) observe(seen corev1.PodStatus) {
	ended := seen.Phase == corev1.PodSucceeded || seen.Phase == corev1.PodFailed
	if len(seen.ContainerStatuses) == 0 {
		// The kubelet has refused the Pod, or has not looked at it yet.
		if ended {
			s.fail(seen.Reason, seen.Message)
		}
		return
	}

	all, running := slices.Concat(seen.InitContainerStatuses, seen.ContainerStatuses), false
	for c := range s.containers() {
		if i := slices.IndexFunc(all, func(other corev1.ContainerStatus) bool { return other.Name == c.Name }); i >= 0 {
			s.observeContainer(c, *all[i].DeepCopy())
		}
		running = running || c.State.Running != nil
	}
	switch {
	case seen.Phase == corev1.PodRunning:
		s.Status.Phase = seen.Phase
	case ended && !s.stopping():
		s.Outcome, s.Status.Reason, s.Status.Message = seen.Phase, seen.Reason, seen.Message
	}
	// A kubelet settles the phase first, and then stops what still runs.
	if ended && !running {
		s.finish()
	}
}

func (s *state) observeContainer(c *corev1.ContainerStatus, seen corev1.ContainerStatus) {
	// Sealing makes a container wait for reasons that are not its own, and the kubelet then makes up an exit for it.
	madeUp := seen.State.Terminated != nil && seen.State.Terminated.Reason == reasonUnknown
	if s.stopping() && (seen.State.Waiting != nil || madeUp) {
		if seen.LastTerminationState.Terminated != nil {
			seen.State, seen.LastTerminationState = seen.LastTerminationState, corev1.ContainerState{}
		} else if c.State.Running == nil {
			return
		}
	}
	if waiting := seen.State.Waiting; waiting != nil {
		waiting.Message = atHome(waiting.Message, s.Name)
	}
	// In the kubelet's status these describe the static Pod, and not what the user wrote.
	seen.Resources, seen.AllocatedResources, seen.VolumeMounts = c.Resources, c.AllocatedResources, c.VolumeMounts
	seen.RestartCount += s.Restarts[c.Name]
	*c = seen
}

// explainWait says why the containers that have yet to be created are waiting.
func (s *state) explainWait(message string) {
	for c := range s.containers() {
		if waiting := c.State.Waiting; waiting != nil && (waiting.Reason == reasonCreating || waiting.Reason == reasonInitializing) {
			waiting.Message = message
		}
	}
}

// fail ends a Pod that the kubelet will not run.
func (s *state) fail(reason, message string) {
	if !s.stopping() {
		s.Outcome = corev1.PodFailed
	}
	s.Status.Reason, s.Status.Message = reason, message
	s.finish()
}

// abandon ends a Pod without the kubelet's word.
func (s *state) abandon(reason, message string) {
	if s.Outcome == "" {
		s.Status.Reason, s.Status.Message = reason, message
	}
	s.finish()
}

// finish makes the status final.
func (s *state) finish() {
	if s.Status.Phase = s.Outcome; s.Outcome == "" {
		s.Status.Phase, s.Status.Interrupted = corev1.PodFailed, true
	}
	for c := range s.containers() {
		c.Started = new(false)
		switch was := c.State; {
		case was.Running != nil:
			c.Ready, c.State = false, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
				ExitCode: exitUnknown, Reason: reasonUnknown, ContainerID: c.ContainerID, StartedAt: was.Running.StartedAt, FinishedAt: metav1.Now(),
			}}
		case was.Waiting != nil && c.LastTerminationState.Terminated != nil:
			c.State, c.LastTerminationState = c.LastTerminationState, corev1.ContainerState{}
		}
	}
}

// each yields a pointer to every item of the lists.
func each[T any](lists ...[]T) iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for _, list := range lists {
			for i := range list {
				if !yield(&list[i]) {
					return
				}
			}
		}
	}
}
