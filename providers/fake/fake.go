// Package fake is a provider that runs nothing and costs nothing, for trying policy and for benchmarks.
package fake

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/providers"
)

// Name is what NodePools call the provider.
const Name = "fake"

// Driver opens the fake provider.
type Driver struct {
	// Clock paces simulated containers. Nil means real time.
	Clock clock.WithDelayedExecution
}

var (
	_ providers.Driver    = Driver{}
	_ providers.Addresser = (*provider)(nil)
)

// Name implements providers.Driver.
func (Driver) Name() string { return Name }

// Capabilities implements providers.Driver. Where nothing runs, nearly everything is trivially honoured.
func (Driver) Capabilities() providers.Capabilities {
	return providers.Capabilities{RegionalDisks: true, Features: []providers.Feature{
		providers.FeatureMultipleContainers,
		providers.FeatureInitContainers,
		providers.FeatureSidecars,
		providers.FeatureLifecycleHooks,
		providers.FeatureGRPCProbes,
		providers.FeatureStdin,
		providers.FeatureSecurityContext,
		providers.FeaturePrivileged,
		providers.FeatureHostAccess,
		providers.FeatureUserNamespaces,
		providers.FeatureSharedProcessNamespace,
		providers.FeatureCustomDNS,
		providers.FeatureMemoryVolumes,
		providers.FeatureImageVolumes,
		providers.FeatureRelaxedEnvNames,
		providers.FeatureEgress,
		providers.FeatureClusterAccess,
		providers.FeatureGang,
		providers.FeatureDisks,
	}}
}

// Open implements providers.Driver.
func (d Driver) Open(cfg providers.Config) (providers.Provider, error) {
	if !cfg.Settings.Enabled() {
		return nil, fmt.Errorf("%w: set providers.fake.enabled=true to turn it on", providers.ErrNotConfigured)
	}
	p := &provider{install: cfg.InstallID, home: cfg.Home, clock: d.Clock, log: cfg.Log}
	if p.clock == nil {
		p.clock = clock.RealClock{}
	}
	return p, nil
}

type provider struct {
	install string
	home    client.Reader
	clock   clock.WithDelayedExecution
	log     logr.Logger

	mu sync.Mutex
	// instances is keyed by ID. It is nil until lock has restored it.
	instances map[string]*instance
	volumes   sets.Set[providers.DiskRef]
	// notify is nil unless Run is running.
	notify func(providers.Event)
	// missed is what happened before Run.
	missed []providers.Event
}

type instance struct {
	ref providers.Ref
	workload
	// timer fires when a simulated container next exits or restarts.
	timer clock.Timer
}

func instanceID(key providers.Key) string { return Name + "-" + key.Token() }

func (p *provider) Identify(context.Context) (string, error) { return Name, nil }

func (p *provider) Run(ctx context.Context, notify func(providers.Event)) {
	for p.lock(ctx) != nil {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
	}
	p.notify = notify
	notify(providers.Event{Kind: providers.OffersChanged})
	for _, event := range p.missed {
		notify(event)
	}
	p.missed = nil
	for _, inst := range p.instances {
		p.setTimer(inst)
	}
	p.mu.Unlock()

	<-ctx.Done()

	p.mu.Lock()
	defer p.mu.Unlock()
	p.notify = nil
	for _, inst := range p.instances {
		inst.stopTimer()
	}
}

// lock takes the mutex, unless it returns an error, and restores the instances on first use.
func (p *provider) lock(ctx context.Context) error {
	p.mu.Lock()
	if p.instances != nil {
		return nil
	}
	instances, err := p.restore(ctx)
	if err == nil {
		p.volumes, err = p.restoreVolumes(ctx)
	}
	if err != nil {
		p.mu.Unlock()
		return fmt.Errorf("restoring simulated instances: %w", err)
	}
	p.instances = instances
	return nil
}

// with calls fn under the mutex, with the instance brought up to the present.
func (p *provider) with(ctx context.Context, ref providers.Ref, fn func(*instance) error) error {
	if err := p.lock(ctx); err != nil {
		return err
	}
	defer p.mu.Unlock()
	id := ref.ID
	if id == "" {
		id = instanceID(ref.Key)
	}
	inst, ok := p.instances[id]
	if !ok {
		return fmt.Errorf("%w: %s", providers.ErrNotFound, id)
	}
	if inst.ref.Key != ref.Key {
		return fmt.Errorf("%w: %s", providers.ErrNotOwned, id)
	}
	inst.advance(p.clock.Now())
	return fn(inst)
}

func (p *provider) emit(kind providers.EventKind, inst *instance) {
	event := providers.Event{Kind: kind, Key: inst.ref.Key}
	if p.notify == nil {
		p.missed = append(p.missed, event)
		return
	}
	p.notify(event)
}

// changed announces a workload's new status and sets the timer for its next one. The mutex is held.
func (p *provider) changed(inst *instance) {
	p.emit(providers.WorkloadChanged, inst)
	p.setTimer(inst)
}

func (p *provider) setTimer(inst *instance) {
	inst.stopTimer()
	if next := inst.next(); next != nil && p.notify != nil {
		// A test clock calls back with its own lock held, hence the goroutine.
		inst.timer = p.clock.AfterFunc(next.due.Sub(p.clock.Now()), func() { go p.tick(inst) })
	}
}

func (p *provider) tick(inst *instance) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.instances[inst.ref.ID] == inst {
		inst.advance(p.clock.Now())
		p.changed(inst)
	}
}

func (i *instance) stopTimer() {
	if i.timer != nil {
		i.timer.Stop()
		i.timer = nil
	}
}
