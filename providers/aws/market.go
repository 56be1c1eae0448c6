package aws

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nebula/nebula/internal/pause"
	"github.com/nebula/nebula/providers"
)

const (
	catalogInterval  = 6 * time.Hour
	spotInterval     = 15 * time.Minute
	onDemandInterval = 24 * time.Hour
	// interruptionMemory is how long a Spot offer is left out after EC2 took an instance of it back.
	interruptionMemory = 10 * time.Minute
)

// prices are by instance type.
type prices map[string]providers.Price

type listing struct {
	*shape
	price providers.Price
}

// market is what a region sells, and for how much.
type market struct {
	catalog memo[struct{}, catalog]

	mu                         sync.RWMutex
	shapes                     catalog
	spotPrices, onDemandPrices prices
	// spot and onDemand are derived from the above, cheapest first.
	spot, onDemand []listing
	interrupted    map[string]time.Time
}

func newMarket() market {
	return market{catalog: memo[struct{}, catalog]{keep: catalogInterval}, interrupted: map[string]time.Time{}}
}

// followMarket reads each source by itself, so that one that fails or is slow costs only its own part.
func (r *region) followMarket() {
	var tried sync.WaitGroup
	follow := func(what string, interval time.Duration, read func(context.Context) (apply func(), err error)) {
		tried.Add(1)
		done := sync.OnceFunc(tried.Done)
		go repeat(r.account.life, r.log, interval, func(ctx context.Context) error {
			defer done()
			apply, err := read(ctx)
			if err != nil {
				return fmt.Errorf("reading %s: %w", what, err)
			}
			r.market.update(apply)
			r.account.announce(providers.OffersChanged, providers.Key{})
			return nil
		})
	}
	follow("instance types", catalogInterval, func(ctx context.Context) (func(), error) {
		shapes, err := r.catalog(ctx)
		return func() { r.market.shapes = shapes }, err
	})
	follow("Spot prices", spotInterval, func(ctx context.Context) (func(), error) {
		found, err := r.describeSpotPrices(ctx)
		return func() { r.market.spotPrices = found }, err
	})
	follow("on-demand prices (built-in ones stand in)", onDemandInterval, func(ctx context.Context) (func(), error) {
		found, err := r.account.priceList.read(ctx, r.name)
		return func() { r.market.onDemandPrices = found }, err
	})
	tried.Wait()
}

func (m *market) update(apply func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	apply()
	m.spot, m.onDemand = nil, nil
	for _, s := range m.shapes {
		listPrice := cmp.Or(m.onDemandPrices[s.name], builtInPrice(s))
		if s.onDemand {
			m.onDemand = append(m.onDemand, listing{s, listPrice})
		}
		// Spot never costs more than the list price, which stands in until there is any history.
		if price, sold := m.spotPrices[s.name]; s.spot && (sold || len(m.spotPrices) == 0) {
			m.spot = append(m.spot, listing{s, cmp.Or(price, listPrice)})
		}
	}
	for _, listings := range [][]listing{m.spot, m.onDemand} {
		slices.SortFunc(listings, func(a, b listing) int {
			return cmp.Or(cmp.Compare(a.price, b.price), cmp.Compare(a.vCPUs, b.vCPUs), cmp.Compare(a.memoryMiB, b.memoryMiB), cmp.Compare(a.name, b.name))
		})
	}
}

// describeSpotPrices returns each type's price in its dearest zone, since a fleet may choose any.
func (r *region) describeSpotPrices(ctx context.Context) (prices, error) {
	type pool struct{ instanceType, zone string }
	latest := map[pool]types.SpotPrice{}
	err := eachPage(ctx, ec2.NewDescribeSpotPriceHistoryPaginator(r.ec2, &ec2.DescribeSpotPriceHistoryInput{
		ProductDescriptions: []string{"Linux/UNIX"}, StartTime: new(time.Now()), MaxResults: new(int32(1000)),
	}), func(page *ec2.DescribeSpotPriceHistoryOutput) {
		for _, entry := range page.SpotPriceHistory {
			key := pool{string(entry.InstanceType), sdk.ToString(entry.AvailabilityZone)}
			if !sdk.ToTime(entry.Timestamp).Before(sdk.ToTime(latest[key].Timestamp)) {
				latest[key] = entry
			}
		}
	})
	found := prices{}
	for key, entry := range latest {
		if price, ok := parsePrice(sdk.ToString(entry.SpotPrice)); ok {
			found[key.instanceType] = max(found[key.instanceType], price)
		}
	}
	return found, err
}

// avoidSpot leaves a type's Spot offer out for a while.
func (r *region) avoidSpot(instanceType string) {
	r.market.mu.Lock()
	r.market.interrupted[instanceType] = time.Now().Add(interruptionMemory)
	r.market.mu.Unlock()
	changed := func() { r.account.announce(providers.OffersChanged, providers.Key{}) }
	changed()
	go func() {
		if pause.For(r.account.life, interruptionMemory) {
			changed()
		}
	}()
}
