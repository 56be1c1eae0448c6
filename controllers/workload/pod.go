package workload

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/podpatch"
	"github.com/nebula/nebula/internal/podstatus"
	"github.com/nebula/nebula/internal/text"
	"github.com/nebula/nebula/providers"
)

// work is one pass over one Pod.
type work struct {
	*Reconciler
	// pod takes the pass's changes, once it has begun; stored is what the API server has.
	pod, stored *corev1.Pod
	// claim shares memory with the cache.
	claim *v1alpha1.NodeClaim
	memo  *memo

	// account and ref are set once the instance has been located.
	account providers.Account
	ref     providers.Ref
}

// begin gives the pass a copy of the Pod to change. One that waits for its lane has none yet.
func (w *work) begin() *work {
	w.pod = w.stored.DeepCopy()
	return w
}

// ending is why a Pod ends before it has finished by itself.
type ending struct {
	reason, message string
	// disruption marks an ending that is no fault of the Pod, which a Job's podFailurePolicy can ignore.
	disruption bool
}

// fail gives the Pod its final status, in memory, unless it can restart in a new instance.
func (w *work) fail(end ending) {
	now := w.Clock.Now()
	w.clearStopping()
	if w.renewable(end) {
		podstatus.BeginRenewal(w.pod, end.message, now)
		return
	}
	podstatus.Fail(w.pod, end.reason, end.message, now)
	if end.disruption && podstatus.Condition(&w.pod.Status, corev1.DisruptionTarget) == nil {
		podstatus.SetCondition(&w.pod.Status, corev1.DisruptionTarget, true, end.reason, end.message, now)
	}
}

// saveStatus writes the Pod's status if it changed. The lock keeps a stale pass from undoing a newer one.
func (w *work) saveStatus(ctx context.Context) error {
	if equality.Semantic.DeepEqual(w.stored.Status, w.pod.Status) {
		return nil
	}
	if err := w.Client.Status().Patch(ctx, w.pod, podpatch.Status(w.stored)); err != nil {
		return client.IgnoreNotFound(fmt.Errorf("saving the Pod's status: %w", err))
	}
	if status := w.pod.Status; status.Phase == corev1.PodFailed && status.Reason != "" && w.pod.DeletionTimestamp == nil {
		w.warn(status.Reason, status.Message)
	}
	w.wrote()
	return nil
}

func (w *work) wrote() {
	w.written.Wrote(w.pod)
	w.stored = w.pod.DeepCopy()
}

func (w *work) warn(reason, message string) {
	w.Recorder.Eventf(w.pod, nil, corev1.EventTypeWarning, reason, "Run", "%s", text.Message(message))
}

// remaining returns what is left of a timeout, not counting the time before this leader started.
func (w *work) remaining(since time.Time, timeout time.Duration) time.Duration {
	return timeout - w.Clock.Since(podstatus.Later(since, w.started))
}
