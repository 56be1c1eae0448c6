package aws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nebula/nebula/providers"
)

const pageSize = 1000

// instance is what EC2 says of one. Its Key is zero unless it has the ownership tags.
type instance struct {
	providers.Instance
	ec2State     types.InstanceStateName
	instanceType string
	zone         string
	// address is where the agent listens, once EC2 has assigned it.
	address string
	// privateAddress is where its gang reaches it.
	privateAddress string
	groups         []string
	// reclaimed means that EC2 took a Spot instance back.
	reclaimed    bool
	bootstrapped bool
}

// leaving reports whether EC2 needs no telling to end the instance.
func (i instance) leaving() bool {
	return i.ec2State == types.InstanceStateNameShuttingDown || i.ec2State == types.InstanceStateNameTerminated
}

func (r *region) instanceOf(in *types.Instance) instance {
	tags := map[string]string{}
	for _, tag := range in.Tags {
		tags[sdk.ToString(tag.Key)] = sdk.ToString(tag.Value)
	}
	i := instance{instanceType: string(in.InstanceType), address: sdk.ToString(in.PublicIpAddress), bootstrapped: tags[tagBootstrapped] != ""}
	i.Key, _ = providers.KeyFromTags(tags)
	i.Region, i.ID, i.State = r.name, sdk.ToString(in.InstanceId), providers.Held
	i.privateAddress = sdk.ToString(in.PrivateIpAddress)
	for _, group := range in.SecurityGroups {
		i.groups = append(i.groups, sdk.ToString(group.GroupId))
	}
	if in.Placement != nil {
		i.zone = sdk.ToString(in.Placement.AvailabilityZone)
	}
	if in.State != nil {
		i.ec2State = in.State.Name
	}
	// One that runs without a public address was launched under other settings.
	if r.settings.PrivateAddress || i.address == "" && i.ec2State == types.InstanceStateNameRunning {
		i.address = i.privateAddress
	}
	switch i.ec2State {
	case types.InstanceStateNamePending, types.InstanceStateNameRunning:
		return i
	case types.InstanceStateNameShuttingDown:
		i.State = providers.Ending
	case types.InstanceStateNameTerminated:
		i.State = providers.Gone
	case types.InstanceStateNameStopping, types.InstanceStateNameStopped:
		// Its Pod is lost. The Terminate that follows Gone removes the rest.
		i.State, i.Message = providers.Gone, "someone stopped it"
		return i
	}
	if reason := in.StateReason; reason != nil {
		i.Message = cmp.Or(sdk.ToString(reason.Message), sdk.ToString(reason.Code))
		if i.reclaimed = sdk.ToString(reason.Code) == "Server.SpotInstanceTermination"; i.reclaimed {
			i.Message = "EC2 took the Spot instance back (Server.SpotInstanceTermination)"
		}
	}
	return i
}

// describe uses filters, never InstanceIds, with which one unknown ID fails the call.
func (r *region) describe(ctx context.Context, filters ...types.Filter) ([]instance, error) {
	var found []instance
	pages := ec2.NewDescribeInstancesPaginator(r.ec2, &ec2.DescribeInstancesInput{Filters: filters, MaxResults: new(int32(pageSize))})
	err := eachPage(ctx, pages, func(page *ec2.DescribeInstancesOutput) {
		for _, reservation := range page.Reservations {
			for i := range reservation.Instances {
				found = append(found, r.instanceOf(&reservation.Instances[i]))
			}
		}
	})
	if err != nil {
		return nil, err
	}
	r.observe(found)
	return found, nil
}

func (r *region) describeIDs(ctx context.Context, ids []string) ([]instance, error) {
	return r.describe(ctx, filter("instance-id", ids...))
}

func (r *region) describeClaims(ctx context.Context, claims []string) ([]instance, error) {
	return r.describe(ctx, r.ours(), filter("tag:"+providers.TagClaim, claims...))
}

// list returns this install's instances that EC2 has not finished terminating.
func (r *region) list(ctx context.Context) ([]instance, error) {
	found, err := r.describe(ctx, r.ours(), filter("instance-state-name", "pending", "running", "shutting-down", "stopping", "stopped"))
	return slices.DeleteFunc(found, func(i instance) bool { return i.Key.Install != r.account.install }), err
}

func (r *region) find(ctx context.Context, ref providers.Ref) (instance, error) {
	lookUp, value := &r.byID, ref.ID
	if ref.ID == "" {
		lookUp, value = &r.byClaim, string(ref.Key.Claim)
	} else if !resourceID.MatchString(ref.ID) {
		return instance{}, providers.ErrNotFound // in a filter it could be a pattern
	}
	answers, err := lookUp.ask(ctx, value)
	if err != nil {
		return instance{}, err
	}
	found, err := instance{}, providers.ErrNotFound
	for _, i := range answers {
		ours := i.Key == ref.Key && i.Key.Install == r.account.install
		switch {
		case i.ID == ref.ID && !ours && i.Key == providers.Key{} && (i.leaving() || r.inventory.awaited(ref)):
			// Tags come a moment after an instance, and go before it.
		case i.ID == ref.ID && !ours:
			return instance{}, fmt.Errorf("%w: %s", providers.ErrNotOwned, ref.ID)
		case ours && (i.ID == ref.ID || ref.ID == "") && (err != nil || found.leaving()):
			found, err = i, nil
		}
	}
	return found, err
}

// Find implements providers.Instances.
func (p *provider) Find(ctx context.Context, ref providers.Ref) (providers.Instance, error) {
	r, err := p.region(ref.Region)
	if err != nil {
		return providers.Instance{}, providers.ErrNotFound
	}
	found, err := r.find(ctx, ref)
	return found.Instance, err
}

// List implements providers.Instances.
func (p *provider) List(ctx context.Context) ([]providers.Instance, error) {
	instances, err := p.ListReachable(ctx)
	if err != nil {
		return nil, err
	}
	return instances, nil
}

// ListReachable implements providers.PartialLister.
func (p *provider) ListReachable(ctx context.Context) ([]providers.Instance, error) {
	var mu sync.Mutex
	var instances []providers.Instance
	err := p.inEachRegion(ctx, callTimeout, func(ctx context.Context, r *region) error {
		found, err := r.list(ctx)
		mu.Lock()
		defer mu.Unlock()
		for _, i := range found {
			if i.State == providers.Gone {
				i.State = providers.Ending // it is stopped, and its disk is still billed
			}
			instances = append(instances, i.Instance)
		}
		return err
	})
	return instances, err
}

// Terminate implements providers.Instances.
func (p *provider) Terminate(ctx context.Context, ref providers.Ref) error {
	r, err := p.region(ref.Region)
	if err != nil {
		return nil // there is no such region, so no such instance
	}
	found, err := r.find(ctx, ref)
	switch {
	case errors.Is(err, providers.ErrNotFound) && r.inventory.awaited(ref):
		return fmt.Errorf("%w: EC2 does not show %s yet", providers.ErrThrottled, ref.ID)
	case errors.Is(err, providers.ErrNotFound), err == nil && found.leaving():
		return nil
	case err != nil:
		return err
	}
	defer r.inventory.hurry()
	return r.terminations.do(ctx, found.ID)
}

func (r *region) terminate(ctx context.Context, ids []string) error {
	_, err := r.ec2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: ids})
	return translate(err)
}
