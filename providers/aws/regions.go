package aws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/nebula/nebula/providers"
)

// largeRegions cost least and have the most GPUs, so they win a tie.
var largeRegions = []string{"us-east-1", "us-east-2", "us-west-2"}

// region returns any region, offered or not: a claim may be older than the settings.
func (p *provider) region(name string) (*region, error) {
	if !regionName.MatchString(name) {
		return nil, fmt.Errorf("%w: %q is no region of AWS", providers.ErrInvalidRequest, name)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.regions[name] == nil {
		r := newRegion(p, name)
		p.regions[name] = r
		go r.watch(p.life)
		go r.keepTidy(p.life)
		go r.keepSweepingGangs(p.life)
	}
	return p.regions[name], nil
}

// offeredRegions returns the regions that the account has enabled and the settings allow.
func (p *provider) offeredRegions(ctx context.Context) ([]*region, error) {
	names, err := p.enabledRegions.get(ctx, struct{}{}, p.describeRegions)
	if err != nil {
		// The last answer will do, since regions seldom change.
		if last := p.lastOffered(); len(last) > 0 {
			return last, nil
		}
		return nil, err
	}
	var regions []*region
	for _, name := range names {
		if !p.settings.allows(name) {
			continue
		}
		if r, err := p.region(name); err == nil {
			regions = append(regions, r)
		}
	}
	return regions, nil
}

// lastOffered is offeredRegions from memory, as Run last found them.
func (p *provider) lastOffered() []*region {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.offering
}

// revisit looks in the regions that the settings leave out. One in which earlier settings left
// something is swept and tidied from then on.
func (p *provider) revisit(ctx context.Context) {
	names, _ := p.enabledRegions.get(ctx, struct{}{}, p.describeRegions) // Run has just read them
	for _, name := range slices.DeleteFunc(slices.Clone(names), p.settings.allows) {
		go func() {
			ctx, cancel := context.WithTimeout(ctx, callTimeout)
			defer cancel()
			if newRegion(p, name).hasLeftovers(ctx) {
				_, _ = p.region(name)
			}
		}()
	}
}

func (p *provider) preferredRegions() []string {
	if len(p.settings.regions) == 0 {
		return largeRegions
	}
	return p.settings.regions
}

// askAnywhere asks about the account as a whole. Any region can answer, and the first may be down or forbidden.
func askAnywhere[Answer any](ctx context.Context, p *provider, ask func(context.Context, sdk.Config) (*Answer, error)) (*Answer, error) {
	var first error
	config := p.login.config
	for _, config.Region = range slices.Compact(append([]string{config.Region}, p.preferredRegions()...)) {
		ctx, cancel := context.WithTimeout(ctx, askTimeout)
		answer, err := ask(ctx, config)
		cancel()
		if err == nil {
			return answer, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, translate(first)
}

// describeRegions returns those that the account has enabled, in order of preference.
func (p *provider) describeRegions(ctx context.Context) ([]string, error) {
	out, err := askAnywhere(ctx, p, func(ctx context.Context, config sdk.Config) (*ec2.DescribeRegionsOutput, error) {
		return ec2.NewFromConfig(config).DescribeRegions(ctx, &ec2.DescribeRegionsInput{})
	})
	if err != nil {
		return nil, err
	}
	var names []string
	for _, r := range out.Regions {
		if name := sdk.ToString(r.RegionName); sdk.ToString(r.OptInStatus) != "not-opted-in" && regionName.MatchString(name) {
			names = append(names, name)
		}
	}
	for _, name := range p.settings.regions {
		if !slices.Contains(names, name) {
			p.log.Info("leaving out a region that the account has not enabled", "region", name)
		}
	}
	rank := func(name string) uint { return uint(slices.Index(p.preferredRegions(), name)) } // the others come last
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b)) })
	return names, nil
}

// inEachRegion works in parallel in the regions that are offered, that a claim has named or that have leftovers.
func (p *provider) inEachRegion(ctx context.Context, timeout time.Duration, work func(context.Context, *region) error) error {
	_, err := p.offeredRegions(ctx)
	p.mu.Lock()
	regions := slices.Collect(maps.Values(p.regions))
	p.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	errs := make([]error, len(regions))
	var wg sync.WaitGroup
	for i, r := range regions {
		wg.Go(func() {
			if err := work(ctx, r); err != nil {
				errs[i] = fmt.Errorf("%s: %w", r.name, err)
			}
		})
	}
	wg.Wait()
	// A region that the account forbids, while others answer, holds nothing of ours unless we know better.
	if slices.Contains(errs, nil) {
		for i, r := range regions {
			if errors.Is(errs[i], providers.ErrCredentials) && !r.inventory.occupied() && !r.shared.launchedHere() && !r.gangs.known() {
				errs[i] = nil
			}
		}
	}
	return errors.Join(append(errs, err)...)
}
