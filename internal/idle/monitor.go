// Package idle finds the Sandboxes that nobody uses.
//
// Only time that this process has watched counts as idle, and whatever cannot be seen counts as use.
package idle

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/kubeletapi"
	"github.com/nebula/nebula/internal/text"
	"github.com/nebula/nebula/providers"
)

// ReasonUnknown is the event on a Sandbox that cannot be looked into, and so is never idle.
const ReasonUnknown = "ActivityUnknown"

const (
	minInterval, maxInterval = time.Second, 30 * time.Second
	// maxGap is how long the kernel remembers a closed connection. Samples further apart may have missed one.
	maxGap = time.Minute
	// patience is how many probes in a row may fail before the user is told.
	patience = 3
)

// Monitor watches the Sandboxes that it is asked about. It is a source of requests for their controller.
type Monitor struct {
	Backend  kubeletapi.Backend
	Recorder events.EventRecorder
	Clock    clock.Clock

	mu       sync.Mutex
	start    func(*watch)
	watches  map[client.ObjectKey]*watch
	sessions map[types.UID]int
}

type watch struct {
	sandbox *v1alpha1.Sandbox
	pod     *corev1.Pod
	stop    context.CancelFunc

	timeout time.Duration
	// Nothing happened from quietSince until seen.
	quietSince, seen time.Time
}

// Start implements source.Source. A Sandbox is queued when it has become idle.
func (m *Monitor) Start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.watches = map[client.ObjectKey]*watch{}
	m.start = func(w *watch) {
		ctx, stop := context.WithCancel(ctx)
		w.stop = stop
		go m.run(ctx, w, func() { queue.Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(w.pod)}) })
	}
	return nil
}

// Locate implements kubeletapi.Backend. The Pod has an open session until ctx ends.
func (m *Monitor) Locate(ctx context.Context, pod *corev1.Pod) (providers.Workloads, providers.Ref, error) {
	key, uid := client.ObjectKeyFromObject(pod), pod.UID
	m.countSession(key, uid, 1)
	context.AfterFunc(ctx, func() { m.countSession(key, uid, -1) })
	return m.Backend.Locate(ctx, pod)
}

func (m *Monitor) countSession(key client.ObjectKey, pod types.UID, change int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.sessions == nil {
		m.sessions = map[types.UID]int{}
	}
	if m.sessions[pod] += change; m.sessions[pod] == 0 {
		delete(m.sessions, pod)
	}
	if w := m.watches[key]; w != nil {
		w.quietSince = m.Clock.Now()
	}
}

// HasSession reports whether someone is in a Pod through exec, attach, logs, port-forward or SSH.
func (m *Monitor) HasSession(pod types.UID) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.sessions[pod] > 0
}

// Idle reports whether a Ready Sandbox's idleTimeout has passed. It does not block. The Pod is watched from the first call until Forget.
func (m *Monitor) Idle(sandbox *v1alpha1.Sandbox, pod *corev1.Pod) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	key := client.ObjectKeyFromObject(pod)
	w := m.watches[key]
	if w == nil || w.pod.UID != pod.UID {
		m.forget(key)
		w = &watch{sandbox: sandbox.DeepCopy(), pod: pod.DeepCopy()}
		m.watches[key] = w
		m.start(w)
	}
	w.timeout = sandbox.Spec.IdleTimeout.Duration
	return m.idle(w)
}

func (m *Monitor) idle(w *watch) bool {
	return m.sessions[w.pod.UID] == 0 && m.Clock.Since(w.seen) <= maxGap && w.seen.Sub(w.quietSince) >= w.timeout
}

// Forget stops watching a Sandbox. Its idle time starts again from nothing.
func (m *Monitor) Forget(key client.ObjectKey) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.forget(key)
}

func (m *Monitor) forget(key client.ObjectKey) {
	if w := m.watches[key]; w != nil {
		w.stop()
		delete(m.watches, key)
	}
}

func (m *Monitor) run(ctx context.Context, w *watch, announce func()) {
	var last *sample
	for failures := 0; ; {
		var current *sample
		if !m.HasSession(w.pod.UID) {
			var err error
			if current, err = m.probe(ctx, w.pod); err == nil {
				failures = 0
			} else if failures++; failures == patience && ctx.Err() == nil {
				m.Recorder.Eventf(w.sandbox, nil, corev1.EventTypeWarning, ReasonUnknown, "Probe", "%s",
					text.Message("idleTimeout has no effect while Nebula cannot tell whether the Sandbox is in use: "+err.Error()))
			}
		}
		quiet := current != nil && last != nil && current.at.Sub(last.at) <= maxGap && !current.busySince(last)
		last = current
		idle, timeout := m.record(w, quiet)
		if idle {
			announce()
		}
		select {
		case <-ctx.Done():
			return
		case <-m.Clock.After(min(max(timeout/4, minInterval), maxInterval)):
		}
	}
}

func (m *Monitor) record(w *watch, quiet bool) (idle bool, timeout time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if w.seen = m.Clock.Now(); !quiet {
		w.quietSince = w.seen
	}
	return m.idle(w), w.timeout
}
