// Package supervisor runs a Pod's one container as a child process, and treats it as a kubelet would.
package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/internal/agent/logfile"
	"github.com/nebula/nebula/internal/agent/wire"
)

var (
	errNotStarted = errors.New("the Pod has not been started")
	errNotRunning = errors.New("the container is not running")
)

// Options configure a Supervisor. All but Dir default to what a kubelet does.
type Options struct {
	// Dir holds the state and the logs.
	Dir string
	// OwnsHostname says that the process has a UTS namespace to itself, which may take the Pod's name.
	OwnsHostname bool
	// FirstBackOff doubles up to MaxBackOff, and is forgotten after a run of twice that.
	FirstBackOff, MaxBackOff time.Duration
	// LogFileSize is the size of each of a run's two log files.
	LogFileSize int64
}

// Supervisor is a server.Runtime. It reaps and kills every child of its process, so a process has one and starts nothing else.
type Supervisor struct {
	options  Options
	children *children
	// stopping is closed by the first Stop.
	stopping chan struct{}

	mu    sync.Mutex
	state state
	stale chan struct{}
	// container is nil until Start, and for good if an earlier agent took the Start.
	container *container
	// run is the container's current run, if it has a process.
	run *run
	// log belongs to the newest run, whose ID is logID.
	log   *logfile.Log
	logID string
}

// New returns a Supervisor. If an earlier one died in the same directory, it reports that and runs nothing.
func New(options Options) (*Supervisor, error) {
	options.FirstBackOff = cmp.Or(options.FirstBackOff, 10*time.Second)
	options.MaxBackOff = cmp.Or(options.MaxBackOff, 5*time.Minute)
	options.LogFileSize = cmp.Or(options.LogFileSize, 10<<20)
	state, err := recoverState(options.Dir)
	if err != nil {
		return nil, err
	}
	return &Supervisor{
		options: options, children: adoptChildren(), state: state,
		stopping: make(chan struct{}), stale: make(chan struct{}),
	}, nil
}

// Start runs the Pod, unless it has been started or stopped before.
func (s *Supervisor) Start(_ context.Context, workload wire.Workload) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state.Status.Started || s.state.Status.Finished() {
		return nil
	}
	executable, err := os.Executable()
	if err != nil {
		return err
	}
	c, err := newContainer(workload, []string{s.options.Dir, executable})
	if err != nil {
		return wire.Errorf(wire.CodeInvalid, "%v", err)
	}
	started := state{Status: wire.Status{Started: true, Phase: corev1.PodPending, Containers: []corev1.ContainerStatus{{
		Name: c.Name, Image: c.Image, ImageID: workload.Images[c.Name].ID, RestartCount: workload.Restarts[c.Name], Started: new(false),
		State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}},
	}}}}
	// The record comes first, so that no later agent can run the Pod again.
	if err := started.save(s.options.Dir); err != nil {
		return fmt.Errorf("recording the start: %w", err)
	}
	s.state, s.container = started, c
	s.announce()
	go s.supervise()
	return nil
}

// Status returns the status, and a channel that is closed when it is out of date.
func (s *Supervisor) Status() (wire.Status, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state.Status.DeepCopy(), s.stale
}

// Stop ends the Pod within grace and does not wait.
func (s *Supervisor) Stop(_ context.Context, grace time.Duration) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stop(grace)
}

// Shutdown stops the Pod with its own grace period because the instance is going away, and waits for that.
func (s *Supervisor) Shutdown() error {
	s.mu.Lock()
	var grace time.Duration
	if s.container != nil {
		grace = s.container.grace
	}
	if !s.stopped() && !s.state.Status.Finished() {
		s.state.Status.Reason, s.state.Status.Message = "Terminated", "the instance told the agent to shut down"
	}
	err := s.stop(grace)
	s.mu.Unlock()
	for status, stale := s.Status(); !status.Finished(); status, stale = s.Status() {
		<-stale
	}
	return err
}

func (s *Supervisor) stop(grace time.Duration) error {
	if !s.stopped() {
		close(s.stopping)
	}
	switch {
	case s.run != nil:
		s.run.interrupt(grace)
	case !s.state.Status.Started:
		s.state.interrupt()
		s.announce()
		return s.state.save(s.options.Dir)
	}
	return nil
}

func (s *Supervisor) stopped() bool {
	select {
	case <-s.stopping:
		return true
	default:
		return false
	}
}

// UpdateFiles replaces the content of volumes.
func (s *Supervisor) UpdateFiles(_ context.Context, files map[string][]wire.File) error {
	s.mu.Lock()
	c, finished := s.container, s.state.Status.Finished()
	s.mu.Unlock()
	switch {
	case finished:
		return nil
	case c == nil:
		return errNotStarted
	}
	return c.volumes.Update(files)
}

// status is the container's status, for a caller that holds the lock and knows that the Pod has been started.
func (s *Supervisor) status() *corev1.ContainerStatus { return &s.state.Status.Containers[0] }

// publish saves and announces a change.
func (s *Supervisor) publish() {
	// On a full disk the truth is still in memory, and an agent that recovers the older state reports a failure.
	_ = s.state.save(s.options.Dir)
	s.announce()
}

func (s *Supervisor) announce() {
	close(s.stale)
	s.stale = make(chan struct{})
}

// checkName makes sure that the Pod has been started and has this container. An empty name means the only one.
func (s *Supervisor) checkName(name string) error {
	switch {
	case len(s.state.Status.Containers) == 0:
		return errNotStarted
	case name != "" && name != s.status().Name:
		return fmt.Errorf("the Pod has no container %q", name)
	}
	return nil
}
