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

// tenant is a Runtime whose Pod starts only behind the guard, and hears when the instance is taken back.
type tenant struct {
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

func newTenant(options Options) *tenant {
	return &tenant{
		Runtime: options.Runtime, raise: options.Guard, outbound: &outbound{calls: make(chan *net.TCPConn)},
		graceFile: filepath.Join(options.Dir, graceName), stale: make(chan struct{}),
	}
}

func (t *tenant) guard(ctx context.Context) error {
	t.guardMu.Lock()
	defer t.guardMu.Unlock()
	if err := t.raise(ctx); err != nil {
		return fmt.Errorf("cannot keep the Pod from instance metadata; use an image with iptables and cgroup v2: %w", err)
	}
	return nil
}

func (t *tenant) Start(ctx context.Context, workload wire.Workload) error {
	if err := t.guard(ctx); err != nil {
		return err
	}
	// Calls that come before any gateway does must wait, not fail.
	if callsHome(workload.Pod) {
		if err := t.open(ctx); err != nil {
			return err
		}
	}
	if pod := workload.Pod; pod != nil && pod.Spec.TerminationGracePeriodSeconds != nil {
		if err := os.WriteFile(t.graceFile, fmt.Appendf(nil, "%ds", *pod.Spec.TerminationGracePeriodSeconds), 0o600); err != nil {
			return err
		}
	}
	return t.Runtime.Start(ctx, workload)
}

func (t *tenant) Stop(ctx context.Context, grace time.Duration) error {
	t.stopping.Store(true)
	return t.Runtime.Stop(ctx, grace)
}

func (t *tenant) Status() (wire.Status, <-chan struct{}) {
	t.mu.Lock()
	notice, stale := t.notice, t.stale
	t.mu.Unlock()
	status, _ := t.Runtime.Status()
	status.Notice = notice
	return status, stale
}

// follow passes on the runtime's changes.
func (t *tenant) follow(ctx context.Context) {
	for {
		_, stale := t.Runtime.Status()
		t.changed()
		select {
		case <-ctx.Done():
			return
		case <-stale:
		}
	}
}

func (t *tenant) changed() {
	t.mu.Lock()
	defer t.mu.Unlock()
	close(t.stale)
	t.stale = make(chan struct{})
}

// interrupt publishes the notice, and stops the Pod if no manager does.
func (t *tenant) interrupt(ctx context.Context, notice wire.Notice) {
	if status, _ := t.Status(); status.Finished() {
		// The Pod ended by itself, which the notice must not turn into a disruption.
		return
	}
	slog.Info(notice.Message)
	t.mu.Lock()
	t.notice = &notice
	t.mu.Unlock()
	t.changed()

	for pause.For(ctx, min(managerFirst, max(time.Until(notice.Deadline)/10, time.Second))) && !t.stopping.Load() {
		if status, _ := t.Status(); !status.Started {
			continue
		}
		err := t.Runtime.Stop(ctx, max(0, min(t.grace(), time.Until(notice.Deadline))))
		if err == nil {
			return
		}
		slog.Error("Cannot stop the Pod", "cause", err)
	}
}

func (t *tenant) grace() time.Duration {
	text, _ := os.ReadFile(t.graceFile)
	if grace, err := time.ParseDuration(string(text)); err == nil {
		return grace
	}
	return defaultGrace
}
