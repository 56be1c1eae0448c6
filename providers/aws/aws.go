// Package aws runs each Pod on its own EC2 instance, under a real kubelet that Nebula's agent feeds.
package aws

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/go-logr/logr"

	"github.com/nebula/nebula/internal/agentclient"
	"github.com/nebula/nebula/providers"
)

// Name is what NodePools call the provider.
const Name = "aws"

const (
	// visibilityDelay is how long EC2 tells its callers to wait for a new instance to show.
	visibilityDelay = 5 * time.Minute
	callTimeout     = 20 * time.Second
	// askTimeout leaves time to ask a second region while an account is being opened.
	askTimeout = 4 * time.Second
	// offersPatience keeps one slow region from holding back the offers of the others.
	offersPatience = 8 * time.Second
)

// Driver opens AWS accounts.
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
			providers.FeatureMultipleContainers, providers.FeatureInitContainers, providers.FeatureSidecars,
			providers.FeatureLifecycleHooks, providers.FeatureGRPCProbes, providers.FeatureStdin,
			providers.FeatureSecurityContext, providers.FeaturePrivileged, providers.FeatureHostAccess,
			providers.FeatureSharedProcessNamespace, providers.FeatureCustomDNS, providers.FeatureMemoryVolumes,
			providers.FeatureRelaxedEnvNames, providers.FeatureGang, providers.FeatureDisks, providers.FeatureClusterAccess,
		},
		VisibilityDelay: visibilityDelay,
		RegionalDisks:   true,
	}
}

// Open implements providers.Driver.
func (d Driver) Open(cfg providers.Config) (providers.Provider, error) {
	settings, err := parseSettings(cfg.Settings)
	if err != nil {
		return nil, err
	}
	login, err := newLogin(cfg.Settings, settings)
	if err != nil {
		return nil, err
	}
	p := &provider{
		install:        cfg.InstallID,
		installKey:     cfg.InstallKey,
		agentPath:      filepath.Join(d.AgentDir, agentclient.Binary),
		settings:       settings,
		login:          login,
		priceList:      newPriceList(login.config),
		log:            cfg.Log,
		enabledRegions: memo[struct{}, []string]{keep: time.Hour},
		regions:        map[string]*region{},
		notify:         func(providers.Event) {},
	}
	p.life, p.end = context.WithCancel(context.Background())
	return p, nil
}

type provider struct {
	install    string
	installKey []byte
	agentPath  string
	settings   settings
	login      login
	priceList  *priceList
	log        logr.Logger

	// life bounds the work that outlasts a call. It ends with Run.
	life context.Context
	end  context.CancelFunc

	enabledRegions memo[struct{}, []string]

	mu      sync.Mutex
	regions map[string]*region
	// offering are the regions that take new Pods, in order of preference.
	offering []*region
	notify   func(providers.Event)
}

var (
	_ providers.Tunneler      = Driver{}
	_ providers.Cataloger     = (*provider)(nil)
	_ providers.DiskKeeper    = (*provider)(nil)
	_ providers.FileUpdater   = (*provider)(nil)
	_ providers.Attacher      = (*provider)(nil)
	_ providers.Addresser     = (*provider)(nil)
	_ providers.Meter         = (*provider)(nil)
	_ providers.Cleaner       = (*provider)(nil)
	_ providers.PartialLister = (*provider)(nil)
)

// Identify implements providers.Provider. The ID is the account's number.
func (p *provider) Identify(ctx context.Context) (string, error) {
	if err := p.login.check(ctx); err != nil {
		return "", err
	}
	caller, err := askAnywhere(ctx, p, func(ctx context.Context, config sdk.Config) (*sts.GetCallerIdentityOutput, error) {
		return sts.NewFromConfig(config).GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	})
	if err != nil {
		return "", err
	}
	if sdk.ToString(caller.Account) == "" {
		return "", errors.New("STS named no account; check the endpoint")
	}
	return *caller.Account, nil
}

// Run implements providers.Provider. It keeps the list of regions, and each region keeps itself.
func (p *provider) Run(ctx context.Context, notify func(providers.Event)) {
	defer p.end()
	complete := make(chan struct{})
	p.mu.Lock()
	p.notify = func(event providers.Event) {
		if event.Kind != providers.OffersChanged || closed(complete) {
			notify(event)
		}
	}
	p.mu.Unlock()
	finish := sync.OnceFunc(func() {
		close(complete)
		notify(providers.Event{Kind: providers.OffersChanged})
	})
	defer time.AfterFunc(offersPatience, finish).Stop()

	revisit := sync.OnceFunc(func() { p.revisit(ctx) })
	repeat(ctx, p.log, time.Hour, func(ctx context.Context) error {
		defer finish()
		regions, err := p.offeredRegions(ctx)
		if err != nil {
			return fmt.Errorf("listing regions: %w", err)
		}
		p.mu.Lock()
		p.offering = regions
		p.mu.Unlock()
		revisit()
		var surveys sync.WaitGroup
		for _, r := range regions {
			surveys.Go(r.openMarket)
		}
		surveys.Wait()
		p.announce(providers.OffersChanged, providers.Key{})
		return nil
	})
}

func (p *provider) announce(kind providers.EventKind, key providers.Key) {
	p.mu.Lock()
	notify := p.notify
	p.mu.Unlock()
	notify(providers.Event{Kind: kind, Key: key})
}
