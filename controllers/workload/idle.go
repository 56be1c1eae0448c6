package workload

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/internal/podstatus"
)

// The steps here are for Pods that have nothing running: before their instance, after it, or without one.

// awaitBinding fails a Pod that keeps an instance waiting. It cannot be gated again, and failing it
// both releases the instance and has its owner make a new Pod.
func (w *work) awaitBinding(ctx context.Context) (time.Duration, error) {
	if w.claim == nil || !claims.Held(w.claim) || podspec.Finished(w.pod) {
		return 0, nil
	}
	if why := w.claim.Status.Revocation; why != nil && !podspec.Gated(w.pod) {
		w.fail(revoked(why))
		return 0, w.saveStatus(ctx)
	}
	if w.claim.Status.Phase != v1alpha1.ClaimBound {
		if podspec.Gated(w.pod) {
			return 0, nil // it will be placed again
		}
		w.fail(lost(w.claim.Status.Message))
		return 0, w.saveStatus(ctx)
	}
	since, ready, err := w.bindableSince(ctx)
	if !ready || err != nil {
		return 0, err
	}
	if left := w.remaining(since, w.Timeouts.Bind); left > 0 {
		return left, nil
	}
	message := fmt.Sprintf("the instance was released because the Pod was not bound within %s", w.Timeouts.Bind)
	if scheduled := podstatus.Condition(&w.pod.Status, corev1.PodScheduled); scheduled != nil && scheduled.Message != "" {
		message += ": " + scheduled.Message
	}
	w.fail(ending{reason: v1alpha1.PodReasonBindTimeout, message: message})
	return 0, w.saveStatus(ctx)
}

// withoutInstance handles a Pod on a virtual node that no cached claim serves.
func (w *work) withoutInstance(ctx context.Context) error {
	deleting := w.pod.DeletionTimestamp != nil
	if podspec.Finished(w.pod) && !deleting {
		return nil
	}
	if live, err := claims.ForPod(ctx, w.Live, w.pod); err != nil || claims.Serves(live, w.pod) {
		return err // the cache will catch up
	}
	if deleting || w.pod.Status.StartTime != nil || w.pod.Annotations[v1alpha1.AnnotationInstanceID] != "" {
		return w.afterInstance(ctx, "its NodeClaim is gone")
	}

	// Failing it would only make a DaemonSet create another, without end.
	w.pod.Status.Reason = v1alpha1.ReasonNotManaged
	w.pod.Status.Message = fmt.Sprintf("%s is a virtual node, and runs only Pods that Nebula placed; "+
		"keep this one off it with a node affinity for %s DoesNotExist", w.pod.Spec.NodeName, v1alpha1.LabelProvider)
	podstatus.SetCondition(&w.pod.Status, v1alpha1.PodPlaced, false, w.pod.Status.Reason, w.pod.Status.Message, w.Clock.Now())
	return w.saveStatus(ctx)
}

// afterInstance finishes a Pod whose instance is gone, and its deletion if that has begun.
func (w *work) afterInstance(ctx context.Context, why string) error {
	if !podspec.Finished(w.pod) && w.resultWanted() {
		end := lost(why)
		if w.pod.DeletionTimestamp != nil {
			end = deleted
		} else if w.expiry().Due(w.Clock.Now()) {
			end = expired
		}
		w.fail(end)
		if err := w.saveStatus(ctx); err != nil {
			return err
		}
	}
	if grace := w.pod.DeletionGracePeriodSeconds; grace == nil || *grace == 0 {
		return nil
	}
	err := w.Client.Delete(ctx, w.pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &w.pod.UID})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("completing the Pod's deletion: %w", err)
	}
	w.written.Removed(w.pod)
	return nil
}

// resultWanted is false for a Pod that is about to vanish with nobody waiting to read how it ended.
func (w *work) resultWanted() bool {
	return w.pod.DeletionTimestamp == nil || len(w.pod.Finalizers) > 0
}

func lost(why string) ending {
	return ending{reason: v1alpha1.PodReasonInstanceLost, message: cmp.Or(why, "the instance ended"), disruption: true}
}
