package aws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/nebula/nebula/internal/agentclient"
	"github.com/nebula/nebula/internal/pause"
	"github.com/nebula/nebula/internal/vm"
	"github.com/nebula/nebula/providers"
)

// bootRetry is how often a booting instance is tried. The client's own back-off would find it late.
const bootRetry = time.Second

var errNoAddress = errors.New("EC2 has not shown its address yet")

// machine is one instance and the session with its agent.
type machine struct {
	region *region
	ref    providers.Ref
	// since is when this process learned of the instance, and launched whether it did so by launching it.
	since    time.Time
	launched bool

	agent *agentclient.Client
	// connect starts the session. Only an instance whose Pod is asked about gets one.
	connect func()
	life    context.Context
	end     context.CancelFunc

	mu   sync.Mutex
	seen machineView
}

type machineView struct {
	// state is empty until EC2 has shown the instance.
	state                 providers.State
	instanceType, address string
	privateAddress        string
	// reached is set by the first session, and reclaimed by the first sign of a Spot interruption.
	reached, reclaimed bool
	bootstrapped       bool
	ended              time.Time
}

func newMachine(r *region, ref providers.Ref, instanceType string) *machine {
	m := &machine{region: r, ref: ref, since: time.Now(), launched: instanceType != "", seen: machineView{instanceType: instanceType}}
	m.life, m.end = context.WithCancel(r.account.life)
	m.agent = agentclient.New(m.dial, m.agentChanged)
	m.connect = sync.OnceFunc(func() {
		go m.agent.Run(m.life)
		go func() {
			ctx, cancel := context.WithTimeout(m.life, firstContact)
			defer cancel()
			_ = m.awaitBoot(ctx) // Status has the cause
		}()
	})
	return m
}

func (m *machine) view() machineView {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.seen
}

// update changes the view, and has an offer avoided the first time that its instance is reclaimed.
func (m *machine) update(change func(*machineView)) (before, after machineView) {
	m.mu.Lock()
	before = m.seen
	change(&m.seen)
	after = m.seen
	m.mu.Unlock()
	if after.reclaimed && !before.reclaimed {
		m.region.avoidSpot(after.instanceType)
	}
	return before, after
}

func (m *machine) unaddressed() bool {
	seen := m.view()
	return seen.address == "" && seen.ended.IsZero() && time.Since(m.since) < visibilityDelay
}

func (m *machine) observe(i instance) {
	before, after := m.update(func(v *machineView) {
		// Answers can overtake each other, and an instance never comes back.
		if v.state == providers.Gone || v.state == providers.Ending && i.State == providers.Held {
			return
		}
		v.state, v.reclaimed, v.bootstrapped = i.State, v.reclaimed || i.reclaimed, v.bootstrapped || i.bootstrapped
		v.instanceType, v.address = cmp.Or(i.instanceType, v.instanceType), cmp.Or(i.address, v.address)
		v.privateAddress = cmp.Or(i.privateAddress, v.privateAddress)
		if i.State == providers.Gone {
			v.ended = time.Now()
		}
	})
	if after.state == before.state || after.state == providers.Held {
		return
	}
	if after.state == providers.Gone {
		m.end()
		m.region.account.announce(providers.WorkloadChanged, m.ref.Key)
	}
	m.region.account.announce(providers.InstanceChanged, m.ref.Key)
}

func (m *machine) dial(ctx context.Context) (io.ReadWriteCloser, error) {
	address := m.view().address
	if address == "" {
		return nil, errNoAddress
	}
	account := m.region.account
	return vm.NewIdentity(account.installKey, m.ref.Key).Dialer(address, account.agentPath, m)(ctx)
}

func (m *machine) agentChanged() {
	if status, err := m.agent.Status(); err != nil {
		m.region.inventory.hurry() // the instance may have ended
	} else {
		m.update(func(v *machineView) { v.reached, v.reclaimed = true, v.reclaimed || status.Notice != nil })
	}
	m.region.account.announce(providers.WorkloadChanged, m.ref.Key)
}

// awaitBoot returns once there is a session. After the first, it tries only once.
func (m *machine) awaitBoot(ctx context.Context) error {
	for {
		err := m.agent.Connect(ctx)
		if seen := m.view(); err == nil || seen.reached || !seen.ended.IsZero() || m.life.Err() != nil || !pause.For(ctx, bootRetry) {
			return m.explain(err)
		}
	}
}

// explain says what the lack of a session means.
func (m *machine) explain(err error) error {
	seen := m.view()
	switch {
	case !errors.Is(err, agentclient.ErrDisconnected):
		return err
	case !seen.ended.IsZero():
		return fmt.Errorf("%w: %s has ended", providers.ErrNotFound, m.ref.ID)
	case seen.state == providers.Ending:
		return fmt.Errorf("instance %s is shutting down", m.ref.ID)
	case seen.reached:
		return fmt.Errorf("instance %s: %w", m.ref.ID, err)
	case seen.bootstrapped, seen.state == "" && !m.launched:
		return earlyError{fmt.Errorf("instance %s: %w", m.ref.ID, err)}
	}
	return earlyError{fmt.Errorf("instance %s is booting, or its port %d cannot be reached from the manager: %w", m.ref.ID, vm.Port, err)}
}

// earlyError is for a call that came before the first session. Nothing happened, so it can be repeated.
type earlyError struct{ error }

func (e earlyError) Unwrap() []error { return []error{e.error, providers.ErrThrottled} }
