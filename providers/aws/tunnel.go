package aws

import (
	"context"
	"sync"
	"time"

	"github.com/nebula/nebula/internal/vm"
	"github.com/nebula/nebula/providers"
)

// addressMemory is how long the gateway dials an address without asking again. It changes only if someone attaches an Elastic IP.
const addressMemory = 10 * time.Minute

// OpenTunnels implements providers.Tunneler.
func (d Driver) OpenTunnels(ctx context.Context, cfg providers.Config) (providers.Tunnels, error) {
	opened, err := d.Open(cfg)
	if err != nil {
		return nil, err
	}
	account := opened.(*provider)
	context.AfterFunc(ctx, account.end)
	return &tunnels{account: account, regions: map[string]*region{}}, nil
}

type tunnels struct {
	account *provider

	mu sync.Mutex
	// regions are not the account's own, which watch and tidy.
	regions map[string]*region
}

func (t *tunnels) To(ctx context.Context, ref providers.Ref) providers.Tunnel {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.regions[ref.Region] == nil {
		t.regions[ref.Region] = newRegion(t.account, ref.Region)
	}
	return vm.NewIdentity(t.account.installKey, ref.Key).Tunnel(ctx, (&locator{region: t.regions[ref.Region], ref: ref}).address)
}

// locator asks EC2 where an instance is. Once it knows, no connection waits for EC2, or fails with it.
type locator struct {
	region *region
	ref    providers.Ref

	mu    sync.Mutex
	known string
	asked time.Time
}

func (l *locator) address(ctx context.Context) (string, error) {
	l.mu.Lock()
	known, stale := l.known, time.Since(l.asked) > addressMemory
	if stale {
		l.asked = time.Now()
	}
	l.mu.Unlock()
	if known == "" {
		return l.lookUp(ctx)
	}
	if stale {
		go func() { _, _ = l.lookUp(l.region.account.life) }()
	}
	return known, nil
}

func (l *locator) lookUp(ctx context.Context) (string, error) {
	found, err := l.region.find(ctx, l.ref)
	if err != nil {
		return "", err
	} else if found.address == "" {
		return "", errNoAddress
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.known = found.address
	return l.known, nil
}
