package host

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/internal/agent/wire"
	"github.com/nebula/nebula/internal/pause"
)

const (
	// graceName holds the Pod's grace period, for an agent that has restarted since it was given the Pod.
	graceName    = "grace"
	defaultGrace = corev1.DefaultTerminationGracePeriodSeconds * time.Second

	// managerFirst is how long the manager has to mark the Pod as disrupted and stop it.
	managerFirst = 5 * time.Second
)

// guardedRuntime is a Runtime whose Pod starts only behind the guard, and hears when the instance is taken back.
type guardedRuntime struct {
	Runtime
	*outbound
	graceFile string
	stopping  atomic.Bool

	guardMu sync.Mutex
	raise   Guard

	mu     sync.Mutex
	notice *wire.Notice
	stale  chan struct{}
}

func newGuardedRuntime(options Options) *guardedRuntime {
	return &guardedRuntime{
		Runtime: options.Runtime, raise: options.Guard, outbound: &outbound{calls: make(chan *net.TCPConn)},
		graceFile: filepath.Join(options.Dir, graceName), stale: make(chan struct{}),
	}
}

func (r *guardedRuntime) guard(ctx context.Context) error {
	r.guardMu.Lock()
	defer r.guardMu.Unlock()
	if err := r.raise(ctx); err != nil {
		return fmt.Errorf("cannot keep the Pod from instance metadata; use an image with iptables and cgroup v2: %w", err)
	}
	return nil
}

func (r *guardedRuntime) Start(ctx context.Context, workload wire.Workload) error {
	if err := r.guard(ctx); err != nil {
		return err
	}
	// Calls that come before any gateway does must wait, not fail.
	if callsHome(workload.Pod) {
		if err := r.open(ctx); err != nil {
			return err
		}
	}
	if pod := workload.Pod; pod != nil && pod.Spec.TerminationGracePeriodSeconds != nil {
		if err := os.WriteFile(r.graceFile, fmt.Appendf(nil, "%ds", *pod.Spec.TerminationGracePeriodSeconds), 0o600); err != nil {
			return err
		}
	}
	return r.Runtime.Start(ctx, workload)
}

func (r *guardedRuntime) Stop(ctx context.Context, grace time.Duration) error {
	r.stopping.Store(true)
	return r.Runtime.Stop(ctx, grace)
}

func (r *guardedRuntime) Status() (wire.Status, <-chan struct{}) {
	r.mu.Lock()
	notice, stale := r.notice, r.stale
	r.mu.Unlock()
	status, _ := r.Runtime.Status()
	status.Notice = notice
	return status, stale
}

// follow passes on the runtime's changes.
func (r *guardedRuntime) follow(ctx context.Context) {
	for {
		_, stale := r.Runtime.Status()
		r.changed()
		select {
		case <-ctx.Done():
			return
		case <-stale:
		}
	}
}

func (r *guardedRuntime) changed() {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.stale)
	r.stale = make(chan struct{})
}

// interrupt publishes the notice, and stops the Pod if no manager does.
func (r *guardedRuntime) interrupt(ctx context.Context, notice wire.Notice) {
	if status, _ := r.Status(); status.Finished() {
		// The Pod ended by itself, which the notice must not turn into a disruption.
		return
	}
	slog.Info(notice.Message)
	r.mu.Lock()
	r.notice = &notice
	r.mu.Unlock()
	r.changed()

	for pause.For(ctx, min(managerFirst, max(time.Until(notice.Deadline)/10, time.Second))) && !r.stopping.Load() {
		if status, _ := r.Status(); !status.Started {
			continue
		}
		err := r.Runtime.Stop(ctx, max(0, min(r.grace(), time.Until(notice.Deadline))))
		if err == nil {
			return
		}
		slog.Error("Cannot stop the Pod", "cause", err)
	}
}

func (r *guardedRuntime) grace() time.Duration {
	text, _ := os.ReadFile(r.graceFile)
	if grace, err := time.ParseDuration(string(text)); err == nil {
		return grace
	}
	return defaultGrace
}
