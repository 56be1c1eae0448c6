package workload

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/lanes"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/internal/podstatus"
)

// A server outlives its instance's lifetime by restarting in another. Its status says Renewing
// first; then its claim is deleted; and only when that is gone, and its instance with it, does
// placement make the next. The Pod therefore never has two instances, wherever the manager dies.

var expired = ending{reason: v1alpha1.PodReasonLifetimeExceeded, message: "the instance reached the end of its lifetime", disruption: true}

// renewable reports whether an ending is only a restart for this Pod.
func (w *work) renewable(end ending) bool {
	return end == expired && w.pod.Spec.RestartPolicy == corev1.RestartPolicyAlways && podspec.OptedIn(w.pod) && w.claim.Spec.Gang == nil &&
		w.stored.Status.Phase == corev1.PodRunning && w.pod.DeletionTimestamp == nil && w.claim.DeletionTimestamp == nil
}

// betweenInstances reports whether a renewing Pod has no usable instance yet.
func (w *work) betweenInstances() bool {
	return podstatus.Renewing(w.pod) &&
		(!claims.Serves(w.claim, w.pod) || w.claim.Status.Phase != v1alpha1.ClaimBound || w.claim.DeletionTimestamp != nil || w.expiry().Due(w.Clock.Now()))
}

// awaitRenewal gives up a spent claim and leaves the rest to placement, unless no instance should come.
func (w *work) awaitRenewal(ctx context.Context) (time.Duration, error) {
	end, left := w.activeDeadline()
	if end == nil && !podspec.OptedIn(w.pod) {
		end = &expired // placement does not see it
	}
	if end == nil && metav1.GetControllerOf(w.pod) != nil {
		// This Pod is bound to one provider. Its replacement can go to any in the pool.
		patience := w.remaining(podstatus.Condition(&w.pod.Status, v1alpha1.PodRenewing).LastTransitionTime.Time, w.Timeouts.Start)
		if left = lanes.Sooner(left, patience); patience <= 0 {
			end = &ending{reason: expired.reason, message: fmt.Sprintf("%s, and no other came within %s", expired.message, w.Timeouts.Start), disruption: true}
		}
	}
	if end != nil {
		w.fail(*end)
		return 0, w.saveStatus(ctx)
	}
	if !claims.Serves(w.claim, w.pod) || w.claim.DeletionTimestamp != nil {
		return left, nil
	}
	return left, client.IgnoreNotFound(w.Client.Delete(ctx, w.claim, client.Preconditions{UID: &w.claim.UID}))
}

func (w *work) expiry() claims.Expiry { return claims.ExpiryOf(w.claim, w.pod) }
