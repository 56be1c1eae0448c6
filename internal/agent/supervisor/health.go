package supervisor

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/internal/pause"
)

// firstHealth says whether a run is started and ready before any probe or hook.
func (r *run) firstHealth() (started *bool, ready bool) {
	c := r.container
	started = new(c.StartupProbe == nil && (c.Lifecycle == nil || c.Lifecycle.PostStart == nil))
	return started, *started && c.ReadinessProbe == nil
}

// watchHealth runs the postStart hook and then the probes. It calls report from the moment that the run counts as started.
func (r *run) watchHealth(report func(ready bool)) {
	c, began := r.container, time.Now()
	if c.Lifecycle != nil && c.Lifecycle.PostStart != nil {
		if err := r.hook(c.Lifecycle.PostStart); err != nil {
			r.condemn("the postStart hook failed: "+err.Error(), c.grace)
			return
		}
	}
	if c.StartupProbe != nil && !r.awaitStartup(began) {
		return
	}
	report(c.ReadinessProbe == nil)
	if c.LivenessProbe != nil {
		go func() {
			for err := range r.verdicts(c.LivenessProbe, began) {
				if err != nil {
					r.condemn("the liveness probe failed: "+err.Error(), c.graceAfter(c.LivenessProbe))
					return
				}
			}
		}()
	}
	if c.ReadinessProbe != nil {
		for err := range r.verdicts(c.ReadinessProbe, began) {
			report(err == nil)
		}
	}
}

func (r *run) awaitStartup(began time.Time) bool {
	probe := r.container.StartupProbe
	for err := range r.verdicts(probe, began) {
		if err != nil {
			r.condemn("the startup probe failed: "+err.Error(), r.container.graceAfter(probe))
		}
		return err == nil
	}
	return false
}

func (c *container) graceAfter(probe *corev1.Probe) time.Duration {
	if probe.TerminationGracePeriodSeconds != nil {
		return seconds(*probe.TerminationGracePeriodSeconds)
	}
	return c.grace
}

// verdicts probes until the run ends, and yields each result that has met its threshold.
func (r *run) verdicts(probe *corev1.Probe, began time.Time) iter.Seq[error] {
	return func(yield func(error) bool) {
		if !pause.For(r.ctx, time.Until(began.Add(seconds(probe.InitialDelaySeconds)))) {
			return
		}
		var successes, failures int32
		for {
			next := time.Now().Add(seconds(cmp.Or(probe.PeriodSeconds, 10)))
			err := r.probe(probe)
			if err == nil {
				successes, failures = successes+1, 0
			} else {
				successes, failures = 0, failures+1
			}
			decided := successes >= cmp.Or(probe.SuccessThreshold, 1) || failures >= cmp.Or(probe.FailureThreshold, 3)
			if r.main.done() || decided && !yield(err) || !pause.For(r.ctx, time.Until(next)) {
				return
			}
		}
	}
}

func (r *run) probe(probe *corev1.Probe) (err error) {
	ctx, cancel := context.WithTimeout(r.ctx, seconds(cmp.Or(probe.TimeoutSeconds, 1)))
	defer cancel()
	switch {
	case probe.Exec != nil:
		err = r.execAction(ctx, r.container.expand(probe.Exec.Command))
	case probe.HTTPGet != nil:
		err = r.container.httpAction(ctx, probe.HTTPGet, true)
	default:
		err = r.container.tcpAction(ctx, probe.TCPSocket)
	}
	if err != nil && ctx.Err() != nil {
		return errors.New("it timed out")
	}
	return err
}

func (r *run) hook(hook *corev1.LifecycleHandler) error {
	switch {
	case hook.Exec != nil:
		return r.execAction(r.ctx, literal(hook.Exec.Command))
	case hook.HTTPGet != nil:
		return r.container.httpAction(r.ctx, hook.HTTPGet, false)
	case hook.Sleep != nil:
		pause.For(r.ctx, seconds(hook.Sleep.Seconds))
		return nil
	}
	return errors.New("a hook must be exec, httpGet or sleep")
}
