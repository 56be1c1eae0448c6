package nodeclaim

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/text"
	"github.com/nebula/nebula/providers"
)

const (
	// ReasonLaunchRefused is the event on a Pod whose attempt a provider refused.
	ReasonLaunchRefused = "LaunchRefused"

	blocklistJitter = 0.2
	rewordInterval  = 10 * time.Second
	// maxAnswer keeps a claim's whole history small, and lets several answers fit in one condition.
	maxAnswer = 400
)

// save applies a change to the status and writes it, if it is one.
func (r *Reconciler) save(ctx context.Context, claim *v1alpha1.NodeClaim, change func(*v1alpha1.NodeClaimStatus)) error {
	before := claim.Status.DeepCopy()
	change(&claim.Status)
	claim.Status.Message = text.Message(claim.Status.Message)
	if equality.Semantic.DeepEqual(before, &claim.Status) {
		return nil
	}
	before.Message = claim.Status.Message
	if equality.Semantic.DeepEqual(before, &claim.Status) && !r.mayReword(claim) {
		return nil
	}
	if err := r.Client.Status().Update(ctx, claim); err != nil {
		return fmt.Errorf("saving the claim's status: %w", err)
	}
	r.written.Wrote(claim)
	return nil
}

// mayReword limits the writes that change only the message. Each brings another step at once, so an
// error that carries a request ID would otherwise defeat the back-off.
func (r *Reconciler) mayReword(claim *v1alpha1.NodeClaim) (allowed bool) {
	r.remember(claim.Name, func(m *memo) {
		if allowed = r.Clock.Since(m.rewordedAt) >= rewordInterval; allowed {
			m.rewordedAt = r.Clock.Now()
		}
	})
	return allowed
}

// stalled shows on the claim an error that is about to be retried, and returns it.
func (c *call) stalled(ctx context.Context, err error) error {
	return errors.Join(err, c.save(ctx, c.claim, func(status *v1alpha1.NodeClaimStatus) { status.Message = err.Error() }))
}

// identify records which instance the attempt got.
func (c *call) identify(status *v1alpha1.NodeClaimStatus, instance providers.Instance) {
	if instance.ID != "" {
		status.InstanceID = instance.ID
	}
	if status.LaunchTime == nil {
		status.LaunchTime = new(metav1.NewTime(c.Clock.Now()))
	}
}

// terminated marks a claim's instance as gone, which ends its bill.
func (r *Reconciler) terminated(claim *v1alpha1.NodeClaim, message string) {
	if claims.Held(claim) && claim.Status.Phase != v1alpha1.ClaimTerminated {
		claims.SetSpent(claim, r.Clock.Now())
		claim.Status.Billing.Until = new(metav1.NewMicroTime(r.Clock.Now()))
	}
	claim.Status.Phase, claim.Status.Message = v1alpha1.ClaimTerminated, message
}

// refuse records that the attempt has no instance and never will, which frees placement to try another.
func (c *call) refuse(ctx context.Context, refusal error) error {
	// A leader that was replaced knows nothing of the launches that its successor has made for this attempt.
	if err := c.Ledger.Leading(ctx); err != nil {
		return err
	}
	result, scope, _ := providers.Refusal(refusal)
	if result == v1alpha1.AttemptNoCapacity && scope == v1alpha1.ScopeOffer && len(c.claim.Spec.Disks) > 0 {
		scope = v1alpha1.ScopeClaim // its volumes may be why, or may tie it to the one zone that is sold out
	}
	message := text.Clip(refusal.Error(), maxAnswer)
	until := metav1.NewMicroTime(c.Clock.Now().Add(wait.Jitter(c.claim.Spec.Failover.BlocklistTTL.Duration, blocklistJitter)))
	err := c.save(ctx, c.claim, func(status *v1alpha1.NodeClaimStatus) {
		*status = v1alpha1.NodeClaimStatus{Phase: v1alpha1.ClaimProvisioning, Attempts: status.Attempts}
		claims.Answer(c.claim, v1alpha1.Attempt{Result: result, Message: message, Scope: scope, BlockedUntil: &until}, c.Clock.Now())
	})
	if err != nil {
		return err
	}
	pod := c.claim.Spec.PodRef
	regarding := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}}
	c.Recorder.Eventf(regarding, c.claim, corev1.EventTypeWarning, ReasonLaunchRefused, "Launch", "%s: %s", claims.Describe(c.claim.Spec.Target), message)
	return nil
}
