package doctor

import (
	"context"
	"fmt"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
)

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
