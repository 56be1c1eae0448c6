package memory

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

const (
	// SettingAccount names the account that some settings open.
	SettingAccount = "account"
	// Refused is an account whose credentials the cloud rejects.
	Refused = "refused"
	// Note is on every offer.
	Note = "it is larger than asked"
	// Price is the usual one, of any instance.
	Price = 3*providers.Dollar + 950_000
	// VisibilityDelay is how long the cloud is allowed to hide a new instance.
	VisibilityDelay = 3 * time.Second
)

// Driver opens a Cloud under any provider's name. Of the optional features it has only Connect, disks, gangs and the security settings.
type Driver struct {
	Cloud *Cloud
	As    string
}

// Name implements providers.Driver.
func (d Driver) Name() string { return d.As }

// Capabilities implements providers.Driver.
func (Driver) Capabilities() providers.Capabilities {
	return providers.Capabilities{
		Features:        []providers.Feature{providers.FeatureConnect, providers.FeatureDisks, providers.FeatureGang, providers.FeatureSecurityContext, providers.FeaturePrivileged},
		VisibilityDelay: VisibilityDelay, MaxLifetime: 24 * time.Hour, RegionalDisks: true,
	}
}

// Open implements providers.Driver.
func (d Driver) Open(config providers.Config) (providers.Provider, error) {
	account := config.Settings.Text(SettingAccount)
	if account == "" {
		return nil, fmt.Errorf("%w: no credentials", providers.ErrNotConfigured)
	}
	return &provider{Cloud: d.Cloud, account: account}, nil
}

type provider struct {
	*Cloud
	account string
}

func (p *provider) Identify(context.Context) (string, error) {
	if p.account == Refused {
		return "", fmt.Errorf("%w: the token was revoked", providers.ErrCredentials)
	}
	return p.account, nil
}

func (p *provider) Run(ctx context.Context, notify func(providers.Event)) {
	p.mu.Lock()
	if p.listeners == nil {
		p.listeners = map[*provider]func(providers.Event){}
	}
	p.listeners[p] = notify
	p.mu.Unlock()
	notify(providers.Event{Kind: providers.OffersChanged})
	<-ctx.Done()
	p.mu.Lock()
	delete(p.listeners, p)
	p.mu.Unlock()
}

func (p *provider) Offers(needs providers.Needs) []providers.Offer {
	p.mu.Lock()
	defer p.mu.Unlock()
	var offers []providers.Offer
	for _, name := range slices.Sorted(maps.Keys(p.regions)) {
		offers = append(offers, providers.Offer{
			Region: name, ByNameOnly: true, CapacityType: v1alpha1.CapacityOnDemand,
			InstanceType: cmp.Or(needs.GPUString(), "cpu"), Price: cmp.Or(p.regions[name].faults.Price, Price), Note: Note,
		})
	}
	return offers
}

func (p *provider) BillingLimit() (limit string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range p.regions {
		limit += r.faults.BillingLimit
	}
	return limit
}

// Launch honours a repeated key only while the first instance is hidden. A controller that
// launches again when it could have looked therefore shows up in the ledger as a double.
func (p *provider) Launch(ctx context.Context, req providers.LaunchRequest) (providers.Instance, error) {
	if p.BeforeLaunch != nil {
		p.BeforeLaunch(req)
	}
	var result providers.Instance
	err := p.call(ctx, req.Offer.Region, "Launch", func(faults Faults) error {
		ref := providers.Ref{Key: req.Key, Region: req.Offer.Region}
		if err := p.makeVolumes(ref.Region, req.Disks); err != nil {
			return err
		}
		instance, err := p.get(ref)
		if err != nil || !faults.Hide {
			ref.ID = fmt.Sprintf("i-%d", len(p.ledger))
			instance = &Instance{Instance: providers.Instance{Ref: ref, State: providers.Held}, Account: p.account, Pod: req.Pod.UID}
			instance.Offer, instance.Gang = req.Offer, req.Gang
			here := 0
			for _, other := range p.ledger {
				if other.State != providers.Gone {
					if instance.Beside = append(instance.Beside, other.ID); other.Region == ref.Region {
						here++
					}
				}
			}
			if faults.Capacity > 0 && here >= faults.Capacity {
				return fmt.Errorf("%w: all %d are taken", providers.ErrNoCapacity, here)
			}
			if faults.Queue {
				instance.State, instance.Message = providers.Queued, "position 7"
			}
			if faults.Lifetime > 0 {
				instance.Expiry = time.Now().Add(faults.Lifetime)
			}
			instance.Overlapped = slices.ContainsFunc(p.ledger, func(i *Instance) bool { return i.Pod == instance.Pod && i.State != providers.Gone })
			p.ledger = append(p.ledger, instance)
		}
		if faults.LoseReplies {
			return context.DeadlineExceeded
		}
		result = instance.Instance
		return nil
	})
	return result, err
}

func (p *provider) Find(ctx context.Context, ref providers.Ref) (providers.Instance, error) {
	var result providers.Instance
	err := p.with(ctx, ref, "Find", func(instance *Instance, faults Faults) error {
		if faults.Hide {
			return providers.ErrNotFound
		}
		result = instance.Instance
		return nil
	})
	return result, err
}

func (p *provider) List(ctx context.Context) ([]providers.Instance, error) {
	list, err := p.ListReachable(ctx)
	if err != nil {
		return nil, err
	}
	return list, nil
}

// ListReachable also returns other installs' instances, as a careless provider might.
func (p *provider) ListReachable(context.Context) (list []providers.Instance, failure error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range p.regions {
		r.calls = append(r.calls, "List")
	}
	for _, instance := range p.ledger {
		faults := p.regions[instance.Region].faults
		if err := faults.Errors["List"]; err != nil {
			failure = err
		} else if instance.Account == p.account && instance.State != providers.Gone && !faults.Hide && !faults.Unlist {
			list = append(list, instance.Instance)
		}
	}
	return list, failure
}

func (p *provider) Terminate(ctx context.Context, ref providers.Ref) error {
	return p.call(ctx, ref.Region, "Terminate", func(faults Faults) error {
		if instance, err := p.get(ref); err == nil && !faults.IgnoreTerminate && instance.State != providers.Gone {
			instance.State = providers.Gone
			p.announce(instance)
		}
		return nil
	})
}

func (p *provider) with(ctx context.Context, ref providers.Ref, method string, do func(*Instance, Faults) error) error {
	return p.call(ctx, ref.Region, method, func(faults Faults) error {
		instance, err := p.get(ref)
		if err != nil {
			return err
		}
		return do(instance, faults)
	})
}

func (p *provider) get(ref providers.Ref) (*Instance, error) {
	for _, instance := range p.ledger {
		switch {
		case instance.Account != p.account:
		case instance.ID == ref.ID && instance.Key != ref.Key:
			return nil, providers.ErrNotOwned
		case instance.ID == ref.ID, ref.ID == "" && instance.Key == ref.Key:
			return instance, nil
		}
	}
	return nil, providers.ErrNotFound
}
