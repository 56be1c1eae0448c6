package local

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/podpatch"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/internal/podstatus"
	"github.com/nebula/nebula/internal/text"
)

// +kubebuilder:rbac:groups="",resources=pods,verbs=patch;delete
// +kubebuilder:rbac:groups="",resources=pods/status,verbs=patch
// +kubebuilder:rbac:groups="",resources=secrets,verbs=create

// racePatience gives the scheduler time to see a Pod end that we saw end first.
const racePatience = 5 * time.Second

// awaitBinding gives up on a node that the scheduler says has no room after all. The node is then
// avoided for a while, in case the scheduler sees an obstacle that we do not.
func (r *Reconciler) awaitBinding(ctx context.Context, claim *v1alpha1.NodeClaim, pod *corev1.Pod) (time.Duration, error) {
	scheduled := podstatus.Condition(&pod.Status, corev1.PodScheduled)
	if scheduled == nil || scheduled.Reason != corev1.PodReasonUnschedulable || pod.Status.NominatedNodeName != "" {
		return 0, nil
	}
	// The condition's own time is that of the gate, since it has been False all along.
	seen, _ := r.unschedulable.LoadOrStore(claim.Name, r.Clock.Now())
	if left := racePatience - r.Clock.Since(seen.(time.Time)); left > 0 {
		return left, nil
	}
	message := text.Message(fmt.Sprintf("the room that was kept for the Pod on node %s is gone: %s", claim.Spec.InstanceType, scheduled.Message))
	return 0, claims.Edit(ctx, r.Client, claim, func(c *v1alpha1.NodeClaim) {
		until := metav1.NewMicroTime(r.Clock.Now().Add(c.Spec.Failover.BlocklistTTL.Duration))
		claims.Answer(c, v1alpha1.Attempt{Result: v1alpha1.AttemptNoCapacity, Message: message, Scope: v1alpha1.ScopeOffer, BlockedUntil: &until}, r.Clock.Now())
		c.Status.Phase, c.Status.Revocation = v1alpha1.ClaimTerminating, &v1alpha1.Revocation{Reason: v1alpha1.PodReasonLocalRoomLost, Message: message}
	})
}

// evict ends a Pod that cannot be gated again, so that its owner makes another. One that has no node
// fails and stays to say why. One that a kubelet has can only be deleted.
func (r *Reconciler) evict(ctx context.Context, pod *corev1.Pod, why v1alpha1.Revocation) error {
	if pod.DeletionTimestamp != nil {
		return nil
	}
	before, now := pod.DeepCopy(), r.Clock.Now()
	if pod.Spec.NodeName == "" {
		podstatus.Fail(pod, why.Reason, why.Message, now)
	}
	podstatus.SetCondition(&pod.Status, corev1.DisruptionTarget, true, why.Reason, why.Message, now)
	// The lock fails if the scheduler has bound it meanwhile.
	if err := r.Client.Status().Patch(ctx, pod, podpatch.Status(before)); err != nil {
		return fmt.Errorf("evicting the Pod: %w", err)
	}
	r.Recorder.Eventf(pod, nil, corev1.EventTypeWarning, why.Reason, "Evict", "%s", why.Message)
	if pod.Spec.NodeName == "" {
		return nil
	}
	return r.Client.Delete(ctx, pod, client.Preconditions{UID: &pod.UID})
}

func (r *Reconciler) markPlaced(ctx context.Context, claim *v1alpha1.NodeClaim, pod *corev1.Pod) error {
	before := pod.DeepCopy()
	if !podstatus.SetCondition(&pod.Status, v1alpha1.PodPlaced, true, v1alpha1.ReasonPlaced, claims.Placement(claim), r.Clock.Now()) {
		return nil
	}
	return r.Client.Status().Patch(ctx, pod, podpatch.Status(before))
}

// joinGang reports a member's address, and lets its containers start once it has everyone's. A Pod that
// was readied for a gang and has none starts at once.
func (r *Reconciler) joinGang(ctx context.Context, claim *v1alpha1.NodeClaim, pod *corev1.Pod) error {
	if podspec.GangSecret(pod) == "" || metav1.HasAnnotation(pod.ObjectMeta, annotationIntroduced) {
		return nil
	}
	if claim.Spec.Gang != nil {
		if claim.Status.Gang.Address == "" && pod.Status.PodIP != "" {
			return claims.Edit(ctx, r.Client, claim, func(c *v1alpha1.NodeClaim) { c.Status.Gang.Address = pod.Status.PodIP })
		}
		if crew, err := claims.CrewOf(ctx, r.Client, claim); err != nil || !crew.Introduced() || len(claim.Status.Gang.Peers) == 0 {
			return err
		}
	}
	secret := podspec.NewGangSecret(pod)
	secret.StringData = map[string]string{}
	for _, env := range claims.GangEnv(claim) {
		secret.StringData[env.Name] = env.Value
	}
	if err := r.Live.Create(ctx, secret); client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("giving the Pod its gang's variables: %w", err)
	}
	// The change also has the kubelet look again at once.
	patch := client.MergeFrom(pod.DeepCopy())
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, annotationIntroduced, "true")
	return r.Client.Patch(ctx, pod, patch)
}

// annotationIntroduced is on a Pod whose gang's Secret has been made.
const annotationIntroduced = v1alpha1.Group + "/gang-introduced"
