package aws

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/go-logr/logr"
	"golang.org/x/time/rate"

	"github.com/nebula/nebula/providers"
)

// region has its own clients, pace and memory, so that its troubles are no other's.
type region struct {
	account  *provider
	name     string
	settings regionSettings
	ec2      *ec2.Client
	ssm      *ssm.Client
	log      logr.Logger

	// openMarket starts following the region's types and prices, and returns when each was tried once.
	openMarket func()
	market     market
	shared     shared
	gangs      gangs
	inventory  inventory

	fleetPace, instancePace *rate.Limiter
	byID, byClaim           batcher[[]instance]
	terminations, markings  *mutation
}

func newRegion(p *provider, name string) *region {
	config := p.login.config
	config.Region, config.HTTPClient = name, newHTTPClient()
	r := &region{
		account: p, name: name, settings: p.settings.in(name),
		ec2: ec2.NewFromConfig(config), ssm: ssm.NewFromConfig(config), log: p.log.WithValues("region", name),
		market: newMarket(), shared: newShared(), gangs: gangs{used: map[string]time.Time{}}, inventory: newInventory(),
		// Each pace leaves some of EC2's bucket to the account's other users.
		fleetPace: rate.NewLimiter(4, 40), instancePace: rate.NewLimiter(1.8, 900),
	}
	r.openMarket = sync.OnceFunc(r.followMarket)
	r.byID = batcher[[]instance]{pace: rate.NewLimiter(4, 8), call: r.describeIDs}
	r.byClaim = batcher[[]instance]{pace: rate.NewLimiter(4, 8), call: r.describeClaims}
	r.terminations, r.markings = newMutation(r.terminate), newMutation(r.markBootstrapped)
	return r
}

// group returns the region's group, if it has one. GovCloud is no part of "us".
func (r *region) group() string {
	area, rest, _ := strings.Cut(r.name, "-")
	if slices.Contains([]string{"us", "eu", "ap", "ca", "sa"}, area) && strings.Count(rest, "-") == 1 {
		return area
	}
	return ""
}

// ours selects what this install made.
func (r *region) ours() types.Filter { return filter("tag:"+providers.TagInstall, r.account.install) }
