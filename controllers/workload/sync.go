package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/lanes"
	"github.com/nebula/nebula/internal/podstatus"
	"github.com/nebula/nebula/internal/text"
	"github.com/nebula/nebula/providers"
)

// startPatience is how long a provider has to reflect Start in its status before Start is repeated.
const startPatience = 10 * time.Second

// sync brings a Pod and its instance into agreement, in both directions.
func (w *work) sync(ctx context.Context) (time.Duration, error) {
	report, err := w.observe(ctx)
	if err == nil {
		w.memo.blindSince = time.Time{}
		// Until the provider has the Pod, the status may hold the reason why Start failed.
		if report.Started || report.Finished() || w.pod.Status.StartTime == nil {
			w.mirror(report)
		}
	}

	// An order stands even if stopping the Pod removes its cause.
	order, nextOrder := w.stopOrder(err == nil)
	if notice := report.Notice; notice != nil && (!report.Finished() || report.Interrupted) {
		order = w.heed(*notice, cmp.Or(order, w.memo.order))
	}
	order = cmp.Or(order, w.memo.order)
	if w.memo.order = order; order == nil && err == nil {
		w.clearStopping() // an earlier leader's order may have lost its cause
	}
	switch {
	case report.Finished():
		return 0, w.finish(ctx, report, order)
	case order != nil:
		return w.stop(ctx, *order)
	case err != nil:
		return w.blind(ctx, err, nextOrder)
	case !report.Started:
		return w.start(ctx)
	}
	w.warnOfEdits()
	if err := w.saveStatus(ctx); err != nil {
		return 0, err
	}
	nextConnect, connectErr := w.connect(ctx)
	nextFiles, filesErr := w.refreshFiles(ctx)
	return lanes.Sooner(nextOrder, lanes.Sooner(nextConnect, nextFiles)), errors.Join(connectErr, filesErr)
}

// observe asks the provider what the Pod is doing.
func (w *work) observe(ctx context.Context) (providers.Status, error) {
	var ok bool
	if w.account, ok = w.Registry.Account(claims.Account(w.claim)); !ok {
		return providers.Status{}, fmt.Errorf("account %s is not connected", claims.Account(w.claim))
	}
	w.ref = claims.Instance(w.InstallID, w.claim)
	report, err := w.account.Status(ctx, w.ref)
	if err != nil {
		return providers.Status{}, fmt.Errorf("reading the Pod's status from %s: %w", w.claim.Spec.Provider, err)
	}
	if !report.Started && !report.Finished() && podstatus.HasRun(w.stored) && !podstatus.Renewing(w.stored) {
		// Starting it again could run a Job's Pod twice.
		return providers.Status{}, fmt.Errorf("%s has no trace of a Pod that has run", w.claim.Spec.Provider)
	}
	return report, nil
}

func (w *work) mirror(report providers.Status) {
	now := w.Clock.Now()
	if report.Started {
		podstatus.EndRenewal(w.pod, now)
	}
	podstatus.Mirror(w.pod, report, now)
	podstatus.SetCondition(&w.pod.Status, v1alpha1.PodPlaced, true, v1alpha1.ReasonPlaced, claims.Placement(w.claim), now)
}

// start hands the Pod, and only now its secrets, to the instance.
func (w *work) start(ctx context.Context) (time.Duration, error) {
	if w.Clock.Since(w.memo.startedAt) < startPatience {
		return startPatience, w.saveStatus(ctx)
	}
	introduced, err := w.introduced(ctx)
	if err != nil || !introduced && w.claim.Status.Gang.Address != "" {
		return startPatience, errors.Join(err, w.saveStatus(ctx))
	}
	reason := "CreateContainerConfigError"
	in, err := w.Resolver.Inputs(ctx, w.pod, claims.GangEnv(w.claim)...)
	if err == nil {
		reason, in.Restarts, in.Peers = "ContainerCreating", podstatus.Restarts(w.pod), claims.Peers(w.claim)
		if introduced {
			pod := w.Policy.Portable(w.pod)
			pod.Spec.HostAliases = append(pod.Spec.HostAliases, claims.HostAliases(w.claim, w.ClusterDomain)...)
			err = w.account.Start(ctx, w.ref, pod, in)
		} else if err = w.reportAddress(ctx, in); err == nil || apierrors.IsConflict(err) {
			return startPatience, errors.Join(err, w.saveStatus(ctx))
		}
	}
	if after := providers.RetryDelay(err); after > 0 {
		return after, w.saveStatus(ctx) // the instance is still booting
	}
	// A ReplicaSet replaces a failed Pod at once and without end, so its Pods wait for the start timeout.
	if errors.Is(err, providers.ErrInvalidRequest) && w.pod.Spec.RestartPolicy != corev1.RestartPolicyAlways {
		w.fail(ending{reason: v1alpha1.PodReasonStartError, message: err.Error()})
		return 0, w.saveStatus(ctx)
	}
	if err != nil {
		// Each write brings another pass at once, so an error that varies would defeat the back-off.
		if w.Clock.Since(w.memo.explainedAt) >= startPatience {
			w.memo.explainedAt = w.Clock.Now()
			w.mirror(waitingFor(w.pod, reason, err))
		}
		return startPatience, errors.Join(fmt.Errorf("starting the Pod: %w", err), w.saveStatus(ctx))
	}
	w.memo.startedAt = w.Clock.Now()
	w.sentFiles(in.Files)
	// On a quick provider the Pod already runs, and one write says so.
	return w.sync(ctx)
}

// waitingFor is the report of a Pod that has not started because of an error.
func waitingFor(pod *corev1.Pod, reason string, err error) providers.Status {
	report := podstatus.Last(pod)
	report.Started = false
	for _, containers := range [][]corev1.ContainerStatus{report.InitContainers, report.Containers} {
		for i := range containers {
			containers[i].State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: text.Message(err.Error())}}
		}
	}
	return report
}

// blind handles a Pod whose provider gives no status. Unknown is not dead: the Pod keeps its phase,
// and after a while stops claiming to be Ready, like one on an unreachable node.
func (w *work) blind(ctx context.Context, cause error, nextOrder time.Duration) (time.Duration, error) {
	if w.memo.blindSince.IsZero() {
		w.memo.blindSince = w.Clock.Now()
	}
	if errors.Is(cause, providers.ErrNotFound) {
		w.Registry.Notify(providers.Event{Kind: providers.InstanceChanged, Key: w.ref.Key})
	}
	left := w.remaining(w.memo.blindSince, w.Timeouts.Blind)
	if w.pod.Status.StartTime == nil {
		w.mirror(providers.Status{}) // the start timeout counts from here
	}
	// The first cause is kept: an error that varies must not cost a write per retry.
	if ready := podstatus.Condition(&w.pod.Status, corev1.PodReady); left <= 0 && (ready == nil || ready.Reason != v1alpha1.ReasonStatusUnknown) {
		podstatus.SetCondition(&w.pod.Status, corev1.PodReady, false, v1alpha1.ReasonStatusUnknown, cause.Error(), w.Clock.Now())
	}
	return lanes.Sooner(left, nextOrder), errors.Join(cause, w.saveStatus(ctx))
}
