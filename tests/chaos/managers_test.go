package chaos

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"time"

	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/internal/uninstall"
	"github.com/nebula/nebula/tests/clouds"
	"github.com/nebula/nebula/tests/testenv/release"
)

const (
	// admission is the replica that serves the webhooks. The gate keeps the Lease from it.
	admission = "admission"
	// wakeTime outlasts the ten seconds that a leader runs on without its Lease.
	wakeTime = 15 * time.Second
)

// point is a moment in the manager's life: just before a kind of call takes effect, or just after and before its reply.
type point struct {
	call  string
	after bool
}

func (p point) String() string {
	if p.after {
		return "after " + p.call
	}
	return "before " + p.call
}

// trap is for the first manager that reaches one of its points.
type trap struct {
	points []point
	// caught, if it is set, is given that manager alive, and its call waits for release. Otherwise it is killed.
	caught  chan *process
	release chan struct{}
}

// managers keeps one manager running, and kills or pauses it at points.
type managers struct {
	*world
	webhookPort int
	stop        func()
	// turn is held by the one fault that may set a trap.
	turn sync.Mutex

	mu      sync.Mutex
	current *process
	trap    *trap
	// points has each point that a manager could have been killed at, and whether one was.
	points map[point]bool
	// rival is set while an old leader lives, whose calls to a cloud cannot be told from the new one's.
	rival bool
}

// start returns once Pods are admitted.
func (m *managers) start() {
	replica, err := m.spawn(admission, m.webhookPort)
	m.Expect(err).NotTo(HaveOccurred())
	ctx, cancel := context.WithCancel(m.t.Context())
	var supervising sync.WaitGroup
	supervising.Go(func() { m.supervise(ctx) })
	m.stop = func() {
		cancel()
		supervising.Wait()
		replica.kill()
	}
	m.t.Cleanup(m.stop)
	m.Eventually(func() error { return m.admin.Create(ctx, doomedPod("probe", withGate), client.DryRunAll) }, 5*time.Minute, 100*time.Millisecond).Should(Succeed())
}

func (m *managers) supervise(ctx context.Context) {
	for n := 1; ctx.Err() == nil; n++ {
		p, err := m.spawn(fmt.Sprint("manager-", n), m.freePort())
		if !m.must(err) {
			return
		}
		m.mu.Lock()
		m.current = p
		m.mu.Unlock()
		select {
		case <-p.exited:
		case <-p.paused:
		case <-ctx.Done():
			p.kill()
		}
		m.mu.Lock()
		p.deposed = true
		m.mu.Unlock()
		// This stands for the fifteen seconds in which the Lease would run out.
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: release.Namespace, Name: uninstall.LeaderLease}}
		m.must(client.IgnoreNotFound(m.admin.Patch(ctx, lease, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"holderIdentity":""}}`)))))
	}
}

// named returns the current manager if it has the name.
func (m *managers) named(name string) *process {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.current != nil && m.current.name == name {
		return m.current
	}
	return nil
}

func (m *managers) elected(p *process) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p.leading = true
}

// leader returns the current manager if it has the Lease.
func (m *managers) leader() *process {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p := m.current; p != nil && p.leading && !p.deposed {
		return p
	}
	return nil
}

func (m *managers) aroundCloud(prefix string) clouds.Around {
	return func(call string, carryOut func()) { m.around(m.leader(), prefix+call, carryOut) }
}

// around carries out a call, unless its caller is killed first. The caller is nil if it is not to be touched.
func (m *managers) around(caller *process, call string, carryOut func()) {
	if m.reach(caller, point{call: call}) {
		carryOut()
		m.reach(caller, point{call: call, after: true})
	}
}

// reach reports whether a manager gets past a point.
func (m *managers) reach(p *process, at point) bool {
	m.mu.Lock()
	if p == nil || p.deposed || m.rival {
		m.mu.Unlock()
		return true
	}
	killed, sprung := m.points[at], m.trap
	if sprung != nil && slices.Contains(sprung.points, at) {
		m.trap = nil
	} else {
		sprung = nil
	}
	pause := sprung != nil && sprung.caught != nil
	kill := !pause && (sprung != nil || m.plan.thorough && !killed)
	m.points[at], p.deposed, m.rival = killed || kill, kill || pause, pause
	m.mu.Unlock()

	switch {
	case pause:
		sprung.caught <- p
		<-sprung.release
	case kill:
		p.kill()
		m.fired.add(killKind(at.after))
		m.history.note("%s was killed %s", p.name, at)
	}
	return !kill
}

func killKind(after bool) string {
	if after {
		return "manager killed after a call"
	}
	return "manager killed before a call"
}

// set reports whether a trap sprang in time.
func (m *managers) set(ctx context.Context, t *trap) bool {
	swap := func(next *trap) (was *trap) {
		m.mu.Lock()
		defer m.mu.Unlock()
		was, m.trap = m.trap, next
		return was
	}
	swap(t)
	awaitFor(ctx, faultPatience, func() bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		return m.trap == nil
	})
	return swap(nil) == nil
}

// killAt counts its own fault, as the kills that no trap asks for do.
func (m *managers) killAt(ctx context.Context, at []point) {
	m.turn.Lock()
	defer m.turn.Unlock()
	m.set(ctx, &trap{points: at})
}

// pauseAt freezes the leader as it is about to make a call, and wakes it once another has led for a time. Its call
// then lands, and it runs on until it finds out.
func (m *managers) pauseAt(ctx context.Context, at []point, length time.Duration) bool {
	m.turn.Lock()
	defer m.turn.Unlock()
	t := &trap{points: at, caught: make(chan *process, 1), release: make(chan struct{})}
	if !m.set(ctx, t) {
		return false
	}
	old := <-t.caught
	_ = old.Signal(syscall.SIGSTOP)
	m.history.note("%s was paused", old.name)
	close(old.paused)
	woken := await(ctx, func() bool { return m.leader() != nil }) && last(ctx, length)

	asleep := m.history.wake()
	m.history.note("%s woke up", old.name)
	close(t.release)
	_ = old.Signal(syscall.SIGCONT)
	if !m.plan.thorough {
		last(ctx, length)
	} else if !awaitFor(ctx, 4*wakeTime, func() bool { return closed(old.exited) }) && ctx.Err() == nil {
		m.t.Errorf("%s never found out that it had lost its Lease", old.name)
	}
	old.kill()
	asleep()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.rival = false
	return woken
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// coverage returns the calls that managers reached, by where one was killed: before, after, both or neither.
func (m *managers) coverage() map[sides][]string {
	m.mu.Lock()
	defer m.mu.Unlock()
	calls := map[sides][]string{}
	for at := range m.points {
		killed := sides{m.points[point{at.call, false}], m.points[point{at.call, true}]}
		if !slices.Contains(calls[killed], at.call) {
			calls[killed] = append(calls[killed], at.call)
			slices.Sort(calls[killed])
		}
	}
	return calls
}

// spared returns the decisive calls that no manager has been killed before, or none after.
func (m *managers) spared() []string {
	killed := m.coverage()[sides{before: true, after: true}]
	return slices.DeleteFunc(slices.Concat(decisive...), func(call string) bool { return slices.Contains(killed, call) })
}

type sides struct{ before, after bool }
