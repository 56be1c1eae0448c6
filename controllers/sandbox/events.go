package sandbox

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/text"
)

// announce records an event when a Sandbox has a new phase, or its Ready condition a new reason.
func (r *Reconciler) announce(before, sandbox *v1alpha1.Sandbox, pod *corev1.Pod) {
	was := meta.FindStatusCondition(before.Status.Conditions, v1alpha1.ConditionReady)
	ready := meta.FindStatusCondition(sandbox.Status.Conditions, v1alpha1.ConditionReady)
	if ready.Reason == v1alpha1.ReasonWaitingForPlacement || (was != nil && was.Reason == ready.Reason && before.Status.Phase == sandbox.Status.Phase) {
		return
	}
	kind, reason := corev1.EventTypeNormal, string(sandbox.Status.Phase)
	switch {
	case sandbox.Status.Phase == v1alpha1.SandboxFailed, ready.Reason == v1alpha1.ReasonInterrupted:
		kind = corev1.EventTypeWarning
	case sandbox.Status.Phase == v1alpha1.SandboxPending, before.Status.Phase == v1alpha1.SandboxReady && sandbox.Status.Phase == v1alpha1.SandboxInitializing:
		kind, reason = corev1.EventTypeWarning, ready.Reason
	}
	var where string
	if backs(sandbox, pod) {
		where = text.Clip(whereabouts(pod), text.MaxMessage/2)
	}
	r.Recorder.Eventf(sandbox, nil, kind, reason, "Reconcile", "%s%s", text.Clip(ready.Message, text.MaxMessage-len(where)), where)
}

// whereabouts returns a suffix that says where a Pod was placed, or nothing if it has not been.
func whereabouts(pod *corev1.Pod) string {
	var facts []string
	for _, fact := range []struct{ name, value string }{
		{"provider", pod.Spec.NodeSelector[v1alpha1.LabelProvider]},
		{"region", pod.Annotations[v1alpha1.AnnotationRegion]},
		{"instance type", pod.Annotations[v1alpha1.AnnotationInstanceType]},
	} {
		if fact.value != "" {
			facts = append(facts, fact.name+" "+fact.value)
		}
	}
	if len(facts) == 0 {
		return ""
	}
	return " (" + strings.Join(facts, ", ") + ")"
}
