package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/internal/podstatus"
)

// The states of a Diagnosis.
const (
	Waiting  = "Waiting"
	Starting = "Starting"
	Running  = "Running"
	Stopping = "Stopping"
	Ended    = "Ended"
)

// maxEvents is how many of a Pod's latest events a Diagnosis has.
const maxEvents = 8

// Diagnosis is where a Pod or a Sandbox stands, and what would move it on.
type Diagnosis struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	State     string `json:"state"`
	Reason    string `json:"reason"`
	Message   string `json:"message,omitempty"`
	Fix       string `json:"fix,omitempty"`
	// Placement is where it has an instance.
	Placement string `json:"placement,omitempty"`
	// Gang has the other members that wait for something else than each other.
	Gang   []Diagnosis `json:"gang,omitempty"`
	Events []string    `json:"events,omitempty"`
}

// Why diagnoses a Pod from what its user can read, so it needs no manager.
func Why(ctx context.Context, c client.Reader, pod *corev1.Pod) Diagnosis {
	d := diagnose(pod)
	if d.Reason == v1alpha1.ReasonMissingReference {
		d.Fix = fixReference(ctx, c, pod.Namespace, d.Message)
	}
	// Whoever may not list these still gets the rest.
	var pods corev1.PodList
	if d.Reason == v1alpha1.ReasonWaitingForGang && c.List(ctx, &pods, client.InNamespace(pod.Namespace), client.HasLabels{v1alpha1.LabelEnabled}) == nil {
		members := slices.DeleteFunc(pods.Items, func(p corev1.Pod) bool { return podspec.GangName(&p) != podspec.GangName(pod) || podspec.Finished(&p) })
		d.Message += fmt.Sprintf("; it has %d now", len(members))
		for i := range members {
			if other := diagnose(&members[i]); other.Reason != v1alpha1.ReasonWaitingForGang {
				d.Gang = append(d.Gang, other)
			}
		}
	}
	var events corev1.EventList
	if c.List(ctx, &events, client.InNamespace(pod.Namespace), client.MatchingFields{"involvedObject.uid": string(pod.UID)}) == nil {
		slices.SortStableFunc(events.Items, func(a, b corev1.Event) int {
			return podstatus.Later(a.EventTime.Time, a.LastTimestamp.Time).Compare(podstatus.Later(b.EventTime.Time, b.LastTimestamp.Time))
		})
		for _, event := range events.Items[max(len(events.Items)-maxEvents, 0):] {
			d.Events = append(d.Events, event.Reason+": "+event.Message)
		}
	}
	return d
}

// WhySandbox diagnoses a Sandbox that has no Pod.
func WhySandbox(sandbox *v1alpha1.Sandbox) Diagnosis {
	d := Diagnosis{Kind: "Sandbox", Namespace: sandbox.Namespace, Name: sandbox.Name, State: Waiting, Reason: v1alpha1.ReasonWaitingForPlacement}
	if ready := meta.FindStatusCondition(sandbox.Status.Conditions, v1alpha1.ConditionReady); ready != nil {
		d.Reason, d.Message = ready.Reason, ready.Message
	}
	if d.Fix = fixes[d.Reason]; sandbox.Ended() {
		d.State = Ended
	}
	return d
}

func diagnose(pod *corev1.Pod) Diagnosis {
	d := Diagnosis{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}
	condition := func(kind corev1.PodConditionType) corev1.PodCondition {
		return *cmp.Or(podstatus.Condition(&pod.Status, kind), &corev1.PodCondition{})
	}
	placed, scheduled, ready := condition(v1alpha1.PodPlaced), condition(corev1.PodScheduled), condition(corev1.PodReady)
	if notes := pod.Annotations; podspec.OptedIn(pod) && !podspec.Gated(pod) && notes[v1alpha1.AnnotationRegion] != "" {
		d.Placement = strings.Join(strings.Fields(strings.Join([]string{
			pod.Spec.NodeSelector[v1alpha1.LabelProvider], notes[v1alpha1.AnnotationRegion], notes[v1alpha1.AnnotationInstanceType], notes[v1alpha1.AnnotationCapacityType],
		}, " ")), " ")
	}
	switch container, stuck := stuckContainer(pod); {
	case podspec.Finished(pod):
		d.State, d.Reason, d.Message = Ended, cmp.Or(pod.Status.Reason, string(pod.Status.Phase)), pod.Status.Message
	case pod.DeletionTimestamp != nil:
		d.State, d.Reason, d.Message = Stopping, "Deleted", "it goes once its containers have stopped"
	case placed.Status == corev1.ConditionFalse:
		d.State, d.Reason, d.Message = Waiting, placed.Reason, placed.Message
	case podspec.Gated(pod):
		d.State, d.Reason, d.Message = Waiting, v1alpha1.ReasonWaitingForPlacement, "Nebula has said nothing of it yet"
	case d.Placement == "":
		d.State, d.Reason, d.Message = string(pod.Status.Phase), v1alpha1.ReasonNotManaged, "Nebula did not place it; it is an ordinary Pod"
	case pod.Spec.NodeName == "":
		d.State, d.Reason, d.Message = Waiting, cmp.Or(scheduled.Reason, "Scheduling"), cmp.Or(scheduled.Message, "an instance is held, and the scheduler has yet to bind the Pod")
	case ready.Status == corev1.ConditionTrue:
		d.State, d.Reason, d.Message = Running, "Ready", "it waits for nothing"
	case stuck != nil:
		d.State, d.Reason, d.Message = Starting, stuck.Reason, "container "+container+": "+cmp.Or(stuck.Message, "it has not started")
	case pod.Status.Phase == corev1.PodRunning:
		d.State, d.Reason, d.Message = Running, cmp.Or(ready.Reason, "NotReady"), ready.Message
	default:
		d.State, d.Reason, d.Message = Starting, cmp.Or(ready.Reason, "Booting"), cmp.Or(ready.Message, "its instance is starting")
	}
	d.Fix = fixes[d.Reason]
	return d
}

func stuckContainer(pod *corev1.Pod) (string, *corev1.ContainerStateWaiting) {
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if c.State.Waiting != nil {
			return c.Name, c.State.Waiting
		}
	}
	return "", nil
}
