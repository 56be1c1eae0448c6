package doctor

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

// fixes are by reason.
var fixes = map[string]string{
	v1alpha1.ReasonWaitingForPlacement: "if this lasts more than a few seconds, no manager leads; run kubectl nebula doctor",
	v1alpha1.ReasonProvisioning:        "wait; after the pool's failover.capacityTimeout the next offer is tried",
	v1alpha1.ReasonOtherGates:          "ask the controller that owns the gate; nothing is billing",
	v1alpha1.ReasonPoolNotFound:        "create the NodePool, or name another; kubectl nebula offers lists those that this namespace may use",
	v1alpha1.ReasonPoolForbidden:       "use another NodePool, or ask its owner; kubectl nebula offers lists those that this namespace may use",
	v1alpha1.ReasonInvalidPod:          "correct the field, and create the Pod again",
	v1alpha1.ReasonMissingReference:    "create what is missing, and the Pod goes on by itself; or correct the name",
	v1alpha1.ReasonNoOffer:             "wait, ask for another GPU, or have the pool widened; kubectl nebula offers lists what there is",
	v1alpha1.ReasonQueueNotFound:       "create the Queue, or correct the label " + v1alpha1.LabelQueue,
	v1alpha1.ReasonQueueForbidden:      "name another Queue; kubectl nebula cost lists those that this namespace may use",
	v1alpha1.ReasonQueueRequired:       "add the label " + v1alpha1.LabelQueue + "; kubectl nebula cost lists the queues that this namespace may use",
	v1alpha1.ReasonQueueClosed:         "have the Queue opened, or name another",
	v1alpha1.ReasonQueued:              "wait for Pods of the Queue to end, or have its capability raised",
	v1alpha1.ReasonLimitReached:        "wait for Pods of the NodePool to end, or have its limits raised",
	v1alpha1.ReasonWaitingForGang:      "check that there are as many Pods as the gang's size, and what each of the others waits for",
	v1alpha1.BudgetExhausted:           "have the budget raised, or wait for its next period",
	v1alpha1.ReasonDiskInUse:           "wait for the Disk's other user to end, or use another Disk",
	v1alpha1.ReasonDiskUnavailable:     "kubectl get disks --output wide says where the Disk is, and how it fares",
	v1alpha1.ReasonPodRefused:          "correct what was refused, or have the quota raised",
	v1alpha1.ReasonSuspended:           "kubectl nebula run with its name resumes it",
	v1alpha1.ReasonIdle:                "kubectl nebula run with its name resumes it",
	v1alpha1.ReasonInterrupted:         "kubectl nebula run with its name resumes it",
	v1alpha1.ReasonNotManaged:          "create it with the label " + v1alpha1.LabelEnabled + `: "true", outside Nebula's own namespace and the kube-* ones`,
	corev1.PodReasonUnschedulable:      "check the Pod's schedulerName, affinities and tolerations",
	"ErrImagePull":                     "check the image's name and imagePullSecrets",
	"ImagePullBackOff":                 "check the image's name and imagePullSecrets",
	"CrashLoopBackOff":                 "read the log of its last run, with kubectl logs --previous",
	"ContainersNotReady":               "check the containers' readiness probes and logs",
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

// missingObject is how placement words a reference to nothing.
var missingObject = regexp.MustCompile(`(Secret|ConfigMap) "([^"]+)" does not exist`)

// fixReference names the Secret or ConfigMap that was probably meant.
func fixReference(ctx context.Context, c client.Reader, namespace, message string) string {
	fix, match := fixes[v1alpha1.ReasonMissingReference], missingObject.FindStringSubmatch(message)
	if match == nil {
		return fix
	}
	list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: match[1] + "List"}}
	_ = c.List(ctx, list, client.InNamespace(namespace)) // a viewer gets no hint
	names := make([]string, len(list.Items))
	for i := range list.Items {
		names[i] = list.Items[i].Name
	}
	if meant := closest(match[2], names); meant != "" {
		return fmt.Sprintf("did you mean %s %s? If not, %s", match[1], meant, fix)
	}
	return fix
}
