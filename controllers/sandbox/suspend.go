package sandbox

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/text"
)

// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=sandboxes,verbs=patch

const howToResume = "; set spec.suspend to false to resume"

// Activity tells which Sandboxes nobody uses, and queues one when that is so.
type Activity interface {
	source.Source
	// Idle reports whether a Ready Sandbox's idleTimeout has passed. It watches the Pod from the first call until Forget.
	Idle(*v1alpha1.Sandbox, *corev1.Pod) bool
	Forget(client.ObjectKey)
}

// suspension returns the state of a Sandbox that is being suspended or has been, and otherwise nil.
// Nebula suspends a Sandbox as a user does, through its spec, so there is one way to resume.
func (r *Reconciler) suspension(ctx context.Context, sandbox *v1alpha1.Sandbox, pod *corev1.Pod, now time.Time) (*state, error) {
	var why *state
	ready := meta.FindStatusCondition(sandbox.Status.Conditions, v1alpha1.ConditionReady)
	if phase := sandbox.Status.Phase; ready != nil && (phase == v1alpha1.SandboxSuspending || phase == v1alpha1.SandboxSuspended && sandbox.Spec.Suspend) {
		why = &state{reason: ready.Reason, message: ready.Message}
	} else if why = r.causeToSuspend(sandbox, pod, now); why == nil {
		return nil, nil
	} else if !sandbox.Spec.Suspend {
		patch := client.MergeFromWithOptions(sandbox.DeepCopy(), client.MergeFromWithOptimisticLock{})
		sandbox.Spec.Suspend = true
		if err := r.Client.Patch(ctx, sandbox, patch); err != nil {
			return nil, fmt.Errorf("suspending the Sandbox: %w", err)
		}
	}
	why.phase = v1alpha1.SandboxSuspended
	if serves(sandbox, pod) {
		why.phase = v1alpha1.SandboxSuspending
	}
	return why, nil
}

// causeToSuspend returns the reason and message for a Sandbox that should now be suspended, and otherwise nil.
func (r *Reconciler) causeToSuspend(sandbox *v1alpha1.Sandbox, pod *corev1.Pod, now time.Time) *state {
	if sandbox.Status.PodUID != "" {
		switch current := observe(sandbox, pod, now); {
		case (current.phase == v1alpha1.SandboxFailed || current.phase == v1alpha1.SandboxExpired) && resumable(sandbox):
			cause := text.Clip(strings.TrimSuffix(current.message, notRecreated), text.MaxMessage/2)
			return &state{reason: v1alpha1.ReasonInterrupted, message: cause + ". The disks are kept" + howToResume}
		case current.phase == v1alpha1.SandboxReady && timesOut(sandbox) && r.Activity != nil && r.Activity.Idle(sandbox, pod):
			return &state{reason: v1alpha1.ReasonIdle, message: fmt.Sprintf("It was idle for %s%s", sandbox.Spec.IdleTimeout.Duration, howToResume)}
		}
	}
	if sandbox.Spec.Suspend {
		return &state{reason: v1alpha1.ReasonSuspended, message: "It was suspended on request" + howToResume}
	}
	return nil
}

// resumable reports whether a Sandbox has work on its disks to come back to. A set replaces its members instead.
func resumable(sandbox *v1alpha1.Sandbox) bool {
	return len(sandbox.Spec.Disks) > 0 && sandbox.Status.ReadyTime != nil && sandbox.MemberOf() == ""
}

// timesOut is false for a member of a set, whose purpose is to wait.
func timesOut(sandbox *v1alpha1.Sandbox) bool {
	return sandbox.Spec.IdleTimeout != nil && sandbox.MemberOf() == ""
}
