// Package modal runs each Pod in a Modal Sandbox, under Nebula's agent.
package modal

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	sdk "github.com/modal-labs/modal-client/go"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/nebula/nebula/internal/pause"
	"github.com/nebula/nebula/providers"
)

// Name is what NodePools call the provider.
const Name = "modal"

const (
	// appPrefix begins the name of the Modal App that holds an install's sandboxes.
	appPrefix = "nebula"
	// appMemory is short because stopping the App in Modal's dashboard gives its name a new ID.
	appMemory = time.Minute
	// visibilityDelay is how long Modal may deny that a new sandbox exists.
	visibilityDelay = 5 * time.Second
)

// Driver opens Modal workspaces.
type Driver struct {
	// AgentDir holds the static agent, as agent-linux-amd64.
	AgentDir string
}

// Name implements providers.Driver.
func (Driver) Name() string { return Name }

// Capabilities implements providers.Driver.
func (Driver) Capabilities() providers.Capabilities {
	return providers.Capabilities{
		Features: []providers.Feature{
			providers.FeatureLifecycleHooks, providers.FeatureRelaxedEnvNames, providers.FeatureModalVolumes,
			providers.FeatureConnect, providers.FeatureEgress, providers.FeatureDisks,
		},
		VisibilityDelay: visibilityDelay,
		MaxLifetime:     maxLifetime,
		PullsAtLaunch:   true,
	}
}

// Open implements providers.Driver.
func (d Driver) Open(cfg providers.Config) (providers.Provider, error) {
	settings, err := parseSettings(cfg.Settings)
	if err != nil {
		return nil, err
	}
	p := &provider{
		install:    cfg.InstallID,
		settings:   settings,
		log:        cfg.Log,
		agent:      agentIn(d.AgentDir),
		calls:      connection{dialing: semaphore.NewWeighted(1)},
		polls:      connection{dialing: semaphore.NewWeighted(1)},
		pacer:      newPacer(settings.createRate),
		images:     memo[imageSource, image]{keep: imageMemory, timeout: buildTimeout},
		configs:    memo[imageSource, imageConfig]{keep: imageMemory, timeout: callTimeout},
		resumePace: rate.NewLimiter(resumeRate, resumeRate),
		queuePace:  rate.NewLimiter(queueRate, queueRate),
		watchers:   map[providers.Key]*watcher{},
		notify:     func(providers.Event) {},
	}
	p.life, p.end = context.WithCancel(context.Background())
	return p, nil
}

type provider struct {
	install  string
	settings settings
	log      logr.Logger
	agent    func() (agentBinary, error)

	// life bounds the work that outlasts a call: builds and watchers. It ends with Run.
	life context.Context
	end  context.CancelFunc

	// Long polls have their own connection, lest they use up the streams that Modal allows one.
	calls, polls connection

	pacer      *pacer
	billing    billing
	images     memo[imageSource, image]
	configs    memo[imageSource, imageConfig]
	resumePace *rate.Limiter
	queuePace  *rate.Limiter

	mu       sync.Mutex
	app      string
	appSeen  time.Time
	watchers map[providers.Key]*watcher
	notify   func(providers.Event)
}

type connection struct {
	dialing *semaphore.Weighted
	client  *client // guarded by dialing
}

var (
	_ providers.Tunneler        = Driver{}
	_ providers.Cataloger       = (*provider)(nil)
	_ providers.DiskKeeper      = (*provider)(nil)
	_ providers.Meter           = (*provider)(nil)
	_ providers.LifetimeLimiter = (*provider)(nil)
	_ providers.FileUpdater     = (*provider)(nil)
	_ providers.Connector       = (*provider)(nil)
	_ providers.BillingReporter = (*provider)(nil)
)

// Identify implements providers.Provider. The ID is workspace/environment, with the workspace's ID,
// which outlasts a change of its name.
func (p *provider) Identify(ctx context.Context) (string, error) {
	return call(ctx, p, callTimeout, func(_ context.Context, c *client) (string, error) {
		return c.workspace + "/" + c.environment, nil
	})
}

// MaxLifetime implements providers.LifetimeLimiter.
func (p *provider) MaxLifetime() time.Duration { return p.settings.lifetime }

// Run implements providers.Provider. The watchers do the rest, one for each sandbox that is asked about.
func (p *provider) Run(ctx context.Context, notify func(providers.Event)) {
	p.mu.Lock()
	p.notify = notify
	p.mu.Unlock()
	p.announce(providers.OffersChanged, providers.Key{})
	for pause.For(ctx, time.Minute) {
		if p.billing.expire(time.Now()) {
			p.announce(providers.OffersChanged, providers.Key{})
		}
	}
	p.end()
}

func (p *provider) announce(kind providers.EventKind, key providers.Key) {
	p.mu.Lock()
	notify := p.notify
	p.mu.Unlock()
	notify(providers.Event{Kind: kind, Key: key})
}

// connect dials once. A provider whose credentials never work is left with nothing to close.
func (p *provider) connect(ctx context.Context, conn *connection) (*client, error) {
	if err := conn.dialing.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer conn.dialing.Release(1)
	if conn.client == nil {
		c, err := dial(ctx, p.settings.profile, p.log)
		if err != nil {
			return nil, fmt.Errorf("connecting to Modal: %w", err)
		}
		conn.client = c
		// Calls that are under way when Run ends get their time.
		context.AfterFunc(p.life, func() { time.AfterFunc(callTimeout, c.Close) })
	}
	return conn.client, nil
}

// call gives some work a connection and a deadline, and translates its error.
func call[T any](ctx context.Context, p *provider, timeout time.Duration, work func(context.Context, *client) (T, error)) (result T, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	c, err := p.connect(ctx, &p.calls)
	if err == nil {
		result, err = work(ctx, c)
	}
	return result, translate(err)
}

func (p *provider) appName() string { return appPrefix + "-" + p.install }

// appID returns nothing if the App does not exist and is not to be created. Only a launch creates
// it, since a workspace at its spending limit cannot.
func (p *provider) appID(ctx context.Context, c *client, create bool) (string, error) {
	p.mu.Lock()
	id, fresh := p.app, time.Since(p.appSeen) < appMemory
	p.mu.Unlock()
	if fresh {
		return id, nil
	}
	app, err := c.Apps.FromName(ctx, p.appName(), &sdk.AppFromNameParams{CreateIfMissing: create})
	if isNotFound(err) && !create {
		return "", nil
	} else if err != nil {
		return "", err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.app, p.appSeen = app.AppID, time.Now()
	return p.app, nil
}
