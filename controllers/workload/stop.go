package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/lanes"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/internal/podstatus"
	"github.com/nebula/nebula/providers"
)

const (
	// ReasonLogsNotKept is the event on a finished Pod whose logs could not be archived.
	ReasonLogsNotKept = "LogsNotKept"
	// logAttempts bounds how long a finished Pod's instance is paid for just to save its logs.
	logAttempts = 3
	// noticeMargin is kept back from a cloud's notice to collect the exit codes and logs.
	noticeMargin = 5 * time.Second
	// overdraft is the longest grace period that a spent budget pays for.
	overdraft = 5 * time.Minute
)

var deleted = ending{reason: v1alpha1.PodReasonTerminated, message: "the Pod was deleted before it finished"}

func revoked(why *v1alpha1.Revocation) ending {
	return ending{reason: why.Reason, message: why.Message, disruption: true}
}

// stopOrder is a reason to stop a Pod, and how long it may take.
type stopOrder struct {
	ending
	grace time.Duration
}

// stopOrder returns why the Pod must stop now, or else how long until a deadline could say so.
// It follows from stored objects alone, so a new leader reaches the same one.
func (w *work) stopOrder(seen bool) (*stopOrder, time.Duration) {
	pod := w.pod
	grace := w.grace()
	order := func(end ending) (*stopOrder, time.Duration) {
		return &stopOrder{ending: end, grace: grace}, 0
	}
	if pod.DeletionTimestamp != nil {
		return order(deleted)
	}
	if why := w.claim.Status.Revocation; why != nil {
		return order(revoked(why))
	}
	if w.claim.DeletionTimestamp != nil {
		return order(ending{reason: v1alpha1.PodReasonTerminated, message: "the Pod's NodeClaim was deleted", disruption: true})
	}

	end, next := w.activeDeadline()
	if end != nil {
		return order(*end)
	}
	if expiry := w.expiry(); expiry.Due(w.Clock.Now()) {
		return &stopOrder{ending: expired, grace: expiry.Grace}, 0
	} else if !expiry.StopAt.IsZero() {
		next = lanes.Sooner(next, expiry.StopAt.Sub(w.Clock.Now()))
	}
	since, container := podstatus.StalledSince(pod)
	if podstatus.Renewing(pod) {
		since, container = w.claim.Answer().Time.Time, &pod.Status.ContainerStatuses[0]
	}
	// An instance that took the Pod and then went out of sight may well be running it.
	taken := podstatus.Condition(&pod.Status, corev1.PodReadyToStartContainers)
	unknown := !seen && taken != nil && taken.Status == corev1.ConditionTrue
	if container != nil && !unknown {
		left := w.remaining(since, w.Timeouts.Start)
		if left <= 0 {
			message := fmt.Sprintf("container %s did not start within %s", container.Name, w.Timeouts.Start)
			if waiting := container.State.Waiting; waiting != nil {
				message += fmt.Sprintf(" (%s)", cmp.Or(waiting.Message, waiting.Reason))
			}
			if !podstatus.HasRun(pod) {
				grace = 0 // there is no process to be graceful to
			}
			return order(ending{reason: v1alpha1.PodReasonStartTimeout, message: message})
		}
		next = lanes.Sooner(next, left)
	}
	return nil, next
}

func (w *work) grace() time.Duration {
	seconds := cmp.Or(w.pod.DeletionGracePeriodSeconds, w.pod.Spec.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
	if claims.RevokedFor(w.claim, v1alpha1.BudgetExhausted) {
		return time.Duration(min(*seconds, int64(overdraft/time.Second))) * time.Second
	}
	return time.Duration(*seconds) * time.Second
}

// heed marks a Pod whose instance the cloud is about to take back, and returns an order that stops
// it in time. An order that the Pod already has keeps its reason.
func (w *work) heed(notice providers.Notice, order *stopOrder) *stopOrder {
	podstatus.SetCondition(&w.pod.Status, corev1.DisruptionTarget, true, notice.Reason, notice.Message, w.Clock.Now())
	heeded := *cmp.Or(order, &stopOrder{ending: ending{reason: notice.Reason, message: notice.Message, disruption: true}, grace: w.grace()})
	heeded.grace = min(heeded.grace, max(notice.Deadline.Sub(w.Clock.Now())-noticeMargin, 0))
	return &heeded
}

// activeDeadline returns the ending of a Pod that is past its activeDeadlineSeconds, or else the time left, if it has any.
func (w *work) activeDeadline() (*ending, time.Duration) {
	limit, start := w.pod.Spec.ActiveDeadlineSeconds, w.pod.Status.StartTime
	if limit == nil || start == nil {
		return nil, 0
	}
	if left := time.Duration(*limit)*time.Second - w.Clock.Since(start.Time); left > 0 {
		return nil, left
	}
	return &ending{reason: v1alpha1.PodReasonDeadlineExceeded, message: fmt.Sprintf("the Pod ran past its activeDeadlineSeconds of %d", *limit)}, 0
}

// stop signals the Pod and waits for its provider to report the end, but not forever.
func (w *work) stop(ctx context.Context, order stopOrder) (time.Duration, error) {
	// Stop is repeated when a second delete shortens the grace period.
	if by := w.Clock.Now().Add(order.grace); w.memo.stopBy.IsZero() || by.Before(w.memo.stopBy) {
		w.memo.stopBy, w.memo.stopSent = by, false
	}
	var err error
	if !w.memo.stopSent && w.account.Provider != nil {
		if err = w.account.Stop(ctx, w.ref, max(w.memo.stopBy.Sub(w.Clock.Now()).Round(time.Second), 0)); err == nil {
			w.memo.stopSent = true
			if report, err := w.observe(ctx); err == nil && report.Finished() {
				w.mirror(report)
				return 0, w.finishAtOnce(ctx, report, order)
			}
		} else {
			err = fmt.Errorf("stopping the Pod: %w", err)
		}
	}

	left := w.remaining(w.memo.stopBy, w.Timeouts.Stop)
	if left <= 0 || w.claim.Status.Phase == v1alpha1.ClaimTerminating {
		// Finishing the Pod has its instance terminated, which ends whatever still runs.
		w.fail(order.ending)
		return 0, w.record(ctx)
	}
	if w.pod.DeletionTimestamp == nil {
		podstatus.SetCondition(&w.pod.Status, v1alpha1.PodStopping, true, order.reason, order.message, w.Clock.Now())
	}
	return left, errors.Join(err, w.saveStatus(ctx))
}

func (w *work) clearStopping() {
	w.pod.Status.Conditions = slices.DeleteFunc(w.pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == v1alpha1.PodStopping })
}

// finishAtOnce finishes a Pod that stopped the moment it was told to. If nobody waits for its
// result, it skips that write and releases the instance directly.
func (w *work) finishAtOnce(ctx context.Context, report providers.Status, order stopOrder) error {
	if w.resultWanted() || w.claim.DeletionTimestamp != nil {
		return w.finish(ctx, report, &order)
	}
	err := client.IgnoreNotFound(w.Client.Delete(ctx, w.claim, client.Preconditions{UID: &w.claim.UID}))
	w.memo.released = err == nil
	return err
}

// finish records the end that the provider reports, which has been mirrored.
func (w *work) finish(ctx context.Context, report providers.Status, order *stopOrder) error {
	w.clearStopping()
	if report.Interrupted {
		end := ending{
			reason:     cmp.Or(report.Reason, v1alpha1.PodReasonTerminated),
			message:    cmp.Or(report.Message, "the provider ended the Pod before it finished"),
			disruption: true,
		}
		if order != nil {
			end = order.ending
		}
		w.fail(end)
	}
	return w.record(ctx)
}

// record saves a finished Pod's logs and then its status, in that order: the status releases the instance.
func (w *work) record(ctx context.Context) error {
	if w.pod.DeletionTimestamp == nil && podspec.Finished(w.pod) && podstatus.HasRun(w.pod) && w.account.Provider != nil {
		if err := w.Archive.Save(ctx, w.pod, w.account.Provider, w.ref); err != nil {
			if w.memo.logFailures++; w.memo.logFailures < logAttempts {
				return fmt.Errorf("saving the Pod's logs: %w", err)
			}
			w.warn(ReasonLogsNotKept, "the logs end with the instance: "+err.Error())
		}
	}
	return w.saveStatus(ctx)
}
