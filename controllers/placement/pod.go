package placement

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/native"
	"github.com/nebula/nebula/internal/podpatch"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/internal/podstatus"
	"github.com/nebula/nebula/internal/text"
)

const action = "Place"

// ungate points the Pod at the node whose provider holds its instance. A gated Pod's nodeSelector
// can only gain keys, which is why this waits until the provider is certain. For a renewing Pod,
// which is there already, it only updates the annotations.
func (r *Reconciler) ungate(ctx context.Context, pod *corev1.Pod, claim *v1alpha1.NodeClaim) error {
	if !podspec.Gated(pod) && pod.Annotations[v1alpha1.AnnotationInstanceID] == claim.Status.InstanceID {
		return nil
	}
	before, pod := pod, pod.DeepCopy()
	podspec.Ungate(pod)
	if claims.Local(claim) {
		native.Pin(pod, claim.Spec.InstanceType)
	} else {
		pod.Spec.NodeSelector = labels.Merge(pod.Spec.NodeSelector, labels.Set{v1alpha1.LabelProvider: claim.Spec.Provider})
	}
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.AnnotationRegion, claim.Spec.Region)
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.AnnotationCapacityType, string(claim.Spec.CapacityType))
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.AnnotationInstanceType, claim.Spec.InstanceType)
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.AnnotationInstanceID, claim.Status.InstanceID)
	delete(pod.Annotations, v1alpha1.AnnotationEndpoint)
	delete(pod.Annotations, v1alpha1.AnnotationExpiryTime)
	if stopAt := claims.ExpiryOf(claim, pod).StopAt; !stopAt.IsZero() {
		pod.Annotations[v1alpha1.AnnotationExpiryTime] = stopAt.UTC().Format(time.RFC3339)
	}

	if err := r.Client.Patch(ctx, pod, podpatch.Scheduling(before)); err != nil {
		return fmt.Errorf("removing the scheduling gate: %w", err)
	}
	r.written.Wrote(pod)
	r.Recorder.Eventf(pod, claim, corev1.EventTypeNormal, v1alpha1.ReasonPlaced, action, "%s", text.Message(claims.Placement(claim)))
	return nil
}

// explain says on the Pod why it waits, once for each new reason.
func (r *Reconciler) explain(ctx context.Context, pod *corev1.Pod, held hold) error {
	before, pod := pod, pod.DeepCopy()
	if held.reason == "" || !podstatus.SetCondition(&pod.Status, v1alpha1.PodPlaced, false, held.reason, held.message, r.Clock.Now()) {
		return nil
	}
	if err := r.Client.Status().Patch(ctx, pod, podpatch.StatusOfSamePod(before)); err != nil {
		return fmt.Errorf("saying why the Pod waits: %w", err)
	}
	r.written.Wrote(pod)

	eventType := corev1.EventTypeWarning
	switch held.reason {
	case v1alpha1.ReasonProvisioning, v1alpha1.ReasonOtherGates, v1alpha1.ReasonQueued, v1alpha1.ReasonWaitingForGang, v1alpha1.ReasonLimitReached:
		eventType = corev1.EventTypeNormal
	}
	r.Recorder.Eventf(pod, nil, eventType, held.reason, action, "%s", text.Message(held.message))
	return nil
}
