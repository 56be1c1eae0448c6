package supervisor

import (
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// exitStartError is the exit code of a container whose process never started.
const exitStartError = 128

// supervise runs the container until its restartPolicy, or Stop, says no more.
func (s *Supervisor) supervise() {
	restarts := backOff{first: s.options.FirstBackOff, limit: s.options.MaxBackOff}
	for {
		began := time.Now()
		end, ok := s.runOnce()
		if !ok {
			break
		}
		delay := restarts.next(time.Since(began))
		if !s.conclude(end, delay) {
			return
		}
		select {
		case <-s.stopping:
		case <-time.After(delay):
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state.interrupt()
	s.publish()
}

// backOff spaces out restarts. The first comes at once.
type backOff struct{ first, limit, coming time.Duration }

// next returns how long to wait after a run of the given length.
func (b *backOff) next(ran time.Duration) time.Duration {
	if ran >= 2*b.limit {
		b.coming = 0
	}
	delay := b.coming
	b.coming = min(max(2*delay, b.first), b.limit)
	return delay
}

// ending is how a run ended.
type ending struct {
	*corev1.ContainerStateTerminated
	// unhealthy means that a probe or a hook had it killed, and interrupted that Stop did.
	unhealthy, interrupted bool
}

// runOnce runs the container and waits for its end. It returns false if Stop came first.
func (s *Supervisor) runOnce() (ending, bool) {
	err := s.prepare()
	id, began := idPrefix+strings.ToLower(rand.Text()), metav1.Now()

	s.mu.Lock()
	if s.stopped() {
		s.mu.Unlock()
		return ending{}, false
	}
	status := s.status()
	if status.ContainerID != "" {
		status.RestartCount++
	}
	status.ContainerID, s.state.Status.Phase = id, corev1.PodRunning
	var r *run
	if err == nil {
		r, err = s.launch(id)
	}
	if err != nil {
		s.mu.Unlock()
		return ending{ContainerStateTerminated: &corev1.ContainerStateTerminated{
			ExitCode: exitStartError, Reason: "StartError", Message: err.Error(), StartedAt: began, FinishedAt: began, ContainerID: id,
		}}, true
	}
	s.run, s.state.Group = r, r.main.pid
	status.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: began}}
	status.Started, status.Ready = r.firstHealth()
	s.publish()
	s.mu.Unlock()

	go r.watchHealth(func(ready bool) { s.setHealth(r, ready) })
	end := r.wait()
	end.StartedAt, end.ContainerID = began, id
	return end, true
}

// prepare puts in place what the process expects to find.
func (s *Supervisor) prepare() error {
	c := s.container
	if s.options.OwnsHostname {
		// $HOSTNAME is right even where this is refused.
		_ = syscall.Sethostname([]byte(c.hostname))
	}
	if err := c.volumes.Place(); err != nil {
		return err
	}
	c.resetTerminationMessage()
	return os.MkdirAll(c.dir, 0o755)
}

// setHealth records that a run has finished starting, and whether it is ready.
func (s *Supervisor) setHealth(r *run, ready bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if status := s.status(); s.run == r && (!*status.Started || status.Ready != ready) {
		status.Started, status.Ready = new(true), ready
		s.publish()
	}
}

// conclude records the end of a run, and reports whether another is to follow after delay.
func (s *Supervisor) conclude(end ending, delay time.Duration) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.publish()
	status, policy := s.status(), s.container.restartPolicy
	s.run, s.state.Group = nil, 0
	status.Ready, status.Started = false, new(false)
	status.State = corev1.ContainerState{Terminated: end.ContainerStateTerminated}

	again := policy == corev1.RestartPolicyAlways || policy == corev1.RestartPolicyOnFailure && (end.ExitCode != 0 || end.unhealthy)
	switch {
	case end.interrupted, again && s.stopped():
		s.state.interrupt()
	case again:
		waiting := &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}
		if delay > 0 {
			waiting.Reason, waiting.Message = "CrashLoopBackOff", fmt.Sprintf("back-off %s restarting container %s", delay, status.Name)
		}
		status.State, status.LastTerminationState = corev1.ContainerState{Waiting: waiting}, status.State
		return true
	case end.ExitCode == 0:
		s.state.Status.Phase, s.state.Status.Reason, s.state.Status.Message = corev1.PodSucceeded, "", ""
	default:
		s.state.Status.Phase = corev1.PodFailed
	}
	return false
}
