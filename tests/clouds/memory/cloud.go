// Package memory is a cloud that lives in a test's memory and outlives the managers that use it.
// It keeps a ledger of every instance there has been, and misbehaves on request, region by region.
package memory

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula/nebula/providers"
)

// Faults are the ways in which a region misbehaves.
type Faults struct {
	// Errors are returned by the named methods of providers.Provider, which then do nothing.
	Errors map[string]error
	// Hang makes the named methods wait until the fault is lifted.
	Hang []string
	// LoseReplies makes Launch create its instance and then time out.
	LoseReplies bool
	// Queue leaves new instances Queued.
	Queue bool
	// Hide keeps instances from Find and List; Unlist, from List alone. Hide also keeps a volume from ListDisks for the VisibilityDelay.
	Hide, Unlist bool
	// IgnoreTerminate and IgnoreStop make those calls succeed and do nothing.
	IgnoreTerminate, IgnoreStop bool
	// FailPulls keeps started containers waiting for their image.
	FailPulls bool
	// Lifetime limits the life of new instances.
	Lifetime time.Duration
	// Price replaces the usual one.
	Price providers.Price
	// Capacity, if set, is how many instances the region has.
	Capacity int
	// BillingLimit is the account's, for as long as any region has one.
	BillingLimit string
}

// Instance is an entry of the ledger.
type Instance struct {
	providers.Instance
	Account string
	Pod     types.UID
	// Offer and Gang are what was asked for.
	Offer providers.Offer
	Gang  string
	// Beside are the IDs of the instances that were not Gone when this one was launched.
	Beside []string
	// Overlapped means that the Pod had another instance when this one was launched.
	Overlapped bool
	// Runs counts how often the workload was started.
	Runs   int
	Inputs providers.Inputs
	Status providers.Status
	// Grace is what the last Stop allowed.
	Grace *time.Duration
}

// Cloud is safe for concurrent use. The zero value has no regions.
type Cloud struct {
	// BeforeLaunch, if set before any manager starts, sees each request before the cloud does.
	BeforeLaunch func(providers.LaunchRequest)

	mu        sync.Mutex
	regions   map[string]*region
	ledger    []*Instance
	volumes   []*Volume
	listeners map[*provider]func(providers.Event)
}

type region struct {
	faults Faults
	calls  []string
	// changed is closed when the faults are replaced.
	changed chan struct{}
}

// Set creates a region or replaces its faults.
func (c *Cloud) Set(name string, faults Faults) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.regions == nil {
		c.regions = map[string]*region{}
	}
	next := &region{faults: faults, changed: make(chan struct{})}
	if previous := c.regions[name]; previous != nil {
		next.calls = previous.calls
		close(previous.changed)
	}
	c.regions[name] = next
	for _, notify := range c.listeners {
		notify(providers.Event{Kind: providers.OffersChanged})
	}
	for _, instance := range c.ledger {
		if instance.Region == name {
			c.announce(instance)
		}
	}
}

// Calls returns the methods that were called in a region, in order.
func (c *Cloud) Calls(region string) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.regions[region].calls)
}

// Ledger returns every instance that there has been in some regions, oldest first.
func (c *Cloud) Ledger(regions ...string) []Instance {
	c.mu.Lock()
	defer c.mu.Unlock()
	var found []Instance
	for _, instance := range c.ledger {
		if slices.Contains(regions, instance.Region) {
			found = append(found, *instance)
		}
	}
	return found
}

// Billing returns the instances of some regions that are not Gone.
func (c *Cloud) Billing(regions ...string) []Instance {
	return slices.DeleteFunc(c.Ledger(regions...), func(i Instance) bool { return i.State == providers.Gone })
}

// Add puts an instance in the ledger, as if some other process had launched it.
func (c *Cloud) Add(instance Instance) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ledger = append(c.ledger, &instance)
}

// Change edits an instance and announces it. It must replace slices, not write into them.
func (c *Cloud) Change(id string, change func(*Instance)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	instance := c.ledger[slices.IndexFunc(c.ledger, func(i *Instance) bool { return i.ID == id })]
	change(instance)
	c.announce(instance)
}

func (c *Cloud) announce(instance *Instance) {
	for _, notify := range c.listeners {
		notify(providers.Event{Kind: providers.InstanceChanged, Key: instance.Key})
		notify(providers.Event{Kind: providers.WorkloadChanged, Key: instance.Key})
	}
}

// call runs one method against a region, under the lock, after its faults have had their say.
func (c *Cloud) call(ctx context.Context, regionName, method string, do func(Faults) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.regions[regionName].calls = append(c.regions[regionName].calls, method)
	for r := c.regions[regionName]; slices.Contains(r.faults.Hang, method) && ctx.Err() == nil; r = c.regions[regionName] {
		c.mu.Unlock()
		select {
		case <-r.changed:
		case <-ctx.Done():
		}
		c.mu.Lock()
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	faults := c.regions[regionName].faults
	if err := faults.Errors[method]; err != nil {
		return err
	}
	return do(faults)
}
