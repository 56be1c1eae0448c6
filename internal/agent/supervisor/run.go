package supervisor

import (
	"cmp"
	"context"
	"sync"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/internal/agent/logfile"
)

// minimumGrace is what a kubelet leaves between SIGTERM and SIGKILL when a preStop hook has used up the grace period.
const minimumGrace = 2 * time.Second

// run is one life of the container's main process.
type run struct {
	container *container
	main      *child
	log       *logfile.Log
	meter     *meter
	capturing sync.WaitGroup
	// ctx ends when the main process has.
	ctx    context.Context
	cancel context.CancelFunc

	mu sync.Mutex
	// deadline is when the grace period ends and overdue fires. It is zero until the run is told to end.
	deadline time.Time
	overdue  *time.Timer
	// complaint is why a probe or a hook ended the run.
	complaint   string
	interrupted bool
}

// launch starts the main process.
func (s *Supervisor) launch(id string) (*run, error) {
	log, err := s.newLog(id)
	if err != nil {
		return nil, err
	}
	files, err := openPipes()
	if err != nil {
		log.Close()
		return nil, err
	}
	meter := newMeter()
	main, err := s.container.start(s.children, s.container.command, files)
	if err != nil {
		files.close()
		log.Close()
		return nil, err
	}
	files.feed(nil)
	r := &run{container: s.container, main: main, log: log, meter: meter}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.capturing.Go(func() { log.Capture(logfile.Stdout, outputOf(main, files.out)); files.out.Close() })
	r.capturing.Go(func() { log.Capture(logfile.Stderr, outputOf(main, files.err)); files.err.Close() })
	return r, nil
}

// wait returns once nothing is left of the run and its log is complete.
func (r *run) wait() ending {
	<-r.main.exited
	r.cancel()
	r.mu.Lock()
	end := ending{
		ContainerStateTerminated: &corev1.ContainerStateTerminated{ExitCode: int32(r.main.code), Reason: "Completed", FinishedAt: metav1.Now()},
		unhealthy:                r.complaint != "", interrupted: r.interrupted,
	}
	complaint := r.complaint
	if r.overdue != nil {
		r.overdue.Stop()
	}
	r.mu.Unlock()

	_ = syscall.Kill(-r.main.pid, syscall.SIGKILL)
	r.main.parent.killAll()
	r.capturing.Wait()
	r.log.Close()
	if end.ExitCode != 0 {
		end.Reason = "Error"
	}
	end.Message = cmp.Or(r.terminationMessage(), complaint)
	return end
}

// interrupt ends the run on behalf of Stop, unless it has ended by itself.
func (r *run) interrupt(grace time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.main.done() {
		r.interrupted = true
		r.end(grace)
	}
}

// condemn ends the run because a probe or a hook failed, unless it is ending anyway.
func (r *run) condemn(complaint string, grace time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.main.done() && r.deadline.IsZero() {
		r.complaint = complaint
		r.end(grace)
	}
}

// end begins the grace period, or shortens it.
func (r *run) end(grace time.Duration) {
	deadline := time.Now().Add(grace)
	switch {
	case r.deadline.IsZero():
		r.deadline, r.overdue = deadline, time.NewTimer(grace)
		go r.terminate(r.overdue.C, grace > 0)
	case deadline.Before(r.deadline):
		r.deadline = deadline
		r.overdue.Reset(grace)
	}
}

// terminate runs the preStop hook, sends SIGTERM, and sends SIGKILL when that is overdue.
func (r *run) terminate(overdue <-chan time.Time, graceful bool) {
	if hooks := r.container.Lifecycle; graceful && hooks != nil && hooks.PreStop != nil {
		hooked := make(chan error, 1)
		go func() { hooked <- r.hook(hooks.PreStop) }()
		select {
		case <-hooked:
		case <-overdue:
			overdue = time.After(minimumGrace)
		}
	}
	r.main.terminate()
	select {
	case <-r.main.exited:
	case <-overdue:
		r.main.kill()
	}
}
