package aws

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/pause"
	"github.com/nebula/nebula/internal/vm"
	"github.com/nebula/nebula/providers"
)

const (
	// maxTurnWait is the longest that a launch waits for its turn, rather than ask to be repeated.
	maxTurnWait = 5 * time.Second
	// prepareTimeout leaves the fleet most of a launch's minute.
	prepareTimeout = 25 * time.Second
)

// Launch implements providers.Instances. It asks for one instant fleet over all zones, because a
// fleet's client token holds for the region, where that of RunInstances holds for one zone.
func (p *provider) Launch(ctx context.Context, req providers.LaunchRequest) (providers.Instance, error) {
	r, err := p.region(req.Offer.Region)
	if err != nil {
		return providers.Instance{}, err
	}
	if len(p.installKey) == 0 {
		return providers.Instance{}, misconfigured("the manager has no install key to derive the instance's identity from")
	}
	if _, err := os.Stat(p.agentPath); err != nil {
		return providers.Instance{}, misconfigured("the manager has no agent to deliver; check --agent-dir: %v", err)
	}
	r.shared.inUse.RLock()
	defer r.shared.inUse.RUnlock()
	input, err := r.fleetFor(ctx, req)
	if err != nil {
		return providers.Instance{}, nothingLaunched(err)
	}
	// Turns taken before a slow preparation would all be used at once after it.
	if err := r.awaitTurn(ctx); err != nil {
		return providers.Instance{}, err
	}

	// Were the SDK to retry, its last error could hide an earlier attempt that launched.
	out, err := r.ec2.CreateFleet(ctx, input, func(o *ec2.Options) { o.Retryer = sdk.NopRetryer{} })
	ref := providers.Ref{Key: req.Key, Region: r.name}
	switch code := codeOf(err); {
	case code == codeTokenMismatch:
		// An earlier call had other parameters, such as an older AMI, and may have launched.
		if earlier, findErr := p.Find(ctx, ref); findErr == nil {
			return earlier, nil
		}
		return providers.Instance{}, translate(err)
	case err != nil && r.vanished(code, err.Error(), req.Gang):
		r.shared.forget()
		return providers.Instance{}, notYet("the launch template or its security group")
	case err != nil:
		return providers.Instance{}, withGangLimit(withQuotaName(translate(err), req.Offer), req.Gang)
	}
	for _, launched := range out.Instances {
		if len(launched.InstanceIds) > 0 {
			ref.ID = launched.InstanceIds[0]
			r.track(ref, req.Offer.InstanceType)
			return providers.Instance{Ref: ref, State: providers.Held}, nil
		}
	}
	return providers.Instance{}, withGangLimit(withQuotaName(r.fleetError(out.Errors, req.Gang), req.Offer), req.Gang)
}

func (r *region) awaitTurn(ctx context.Context) error {
	now := time.Now()
	fleet, instance := r.fleetPace.ReserveN(now, 1), r.instancePace.ReserveN(now, 1)
	delay := max(fleet.DelayFrom(now), instance.DelayFrom(now))
	if delay <= maxTurnWait && (delay == 0 || pause.For(ctx, delay)) {
		return nil
	}
	fleet.CancelAt(now)
	instance.CancelAt(now)
	return providers.RetryAfter(fmt.Errorf("%w: waiting for a turn within EC2's request limits", providers.ErrThrottled), delay)
}

// nothingLaunched makes definite an error that came before the fleet was asked for.
func nothingLaunched(err error) error {
	if _, _, definite := providers.Refusal(err); definite || errors.Is(err, providers.ErrThrottled) {
		return err
	}
	return fmt.Errorf("%w: preparing the launch: %w", providers.ErrUnreachable, err)
}

// fleetFor depends on nothing that varies between two calls with one key, short of a new AMI or settings.
func (r *region) fleetFor(ctx context.Context, req providers.LaunchRequest) (*ec2.CreateFleetInput, error) {
	ctx, cancel := context.WithTimeout(ctx, prepareTimeout)
	defer cancel()
	shapes, err := r.catalog(ctx)
	if err != nil {
		return nil, err
	}
	s := shapes[req.Offer.InstanceType]
	if s == nil {
		return nil, fmt.Errorf("%w: %s does not offer %s", providers.ErrNoCapacity, r.name, req.Offer.InstanceType)
	}
	net, err := r.shared.network.get(ctx, struct{}{}, r.describeNetwork)
	if err != nil {
		return nil, err
	}
	zones, err := r.zonesFor(ctx, s, req.Disks)
	if err != nil {
		return nil, err
	}
	var overrides []types.FleetLaunchTemplateOverridesRequest
	for _, zone := range zones {
		if subnet, ok := net.subnet(zone, req.Key); ok {
			overrides = append(overrides, types.FleetLaunchTemplateOverridesRequest{InstanceType: types.InstanceType(s.name), SubnetId: &subnet})
		}
	}
	if len(overrides) == 0 {
		return nil, fmt.Errorf("%w: %s is sold in %s, where there is no subnet to use", providers.ErrNoCapacity, s.name, strings.Join(zones, ", "))
	}
	template, err := r.template(ctx, req.Needs, net.vpc, req.Gang)
	if err != nil {
		return nil, err
	}

	userData := vm.NewIdentity(r.account.installKey, req.Key).UserData(vm.Options{Silence: r.account.settings.silence, FirstContact: firstContact})
	tags := map[string]string{"Name": "nebula"}
	if req.Pod != nil {
		tags["Name"] = nameTag(req.Pod.Namespace, req.Pod.Name)
	}
	maps.Copy(tags, r.settings.Tags)
	maps.Copy(tags, req.Key.Tags())
	input := &ec2.CreateFleetInput{
		Type:        types.FleetTypeInstant,
		ClientToken: new(req.Key.Token()),
		LaunchTemplateConfigs: []types.FleetLaunchTemplateConfigRequest{{
			LaunchTemplateSpecification: &types.FleetLaunchTemplateSpecificationRequest{
				LaunchTemplateName: &template, Version: new("1"),
				LaunchTemplateSpecificationUserData: new(base64.StdEncoding.EncodeToString(userData)),
			},
			Overrides: overrides,
		}},
		TargetCapacitySpecification: &types.TargetCapacitySpecificationRequest{TotalTargetCapacity: new(int32(1))},
		TagSpecifications:           tagged(tags, types.ResourceTypeFleet, types.ResourceTypeInstance, types.ResourceTypeVolume, types.ResourceTypeNetworkInterface),
	}
	if req.Offer.CapacityType == v1alpha1.CapacitySpot {
		input.TargetCapacitySpecification.DefaultTargetCapacityType = types.DefaultTargetCapacityTypeSpot
		input.SpotOptions = &types.SpotOptionsRequest{AllocationStrategy: types.SpotAllocationStrategyPriceCapacityOptimized}
	} else {
		input.TargetCapacitySpecification.DefaultTargetCapacityType = types.DefaultTargetCapacityTypeOnDemand
		input.OnDemandOptions = &types.OnDemandOptionsRequest{AllocationStrategy: types.FleetOnDemandAllocationStrategyLowestPrice}
	}
	return input, nil
}

// vanished reports whether a code denies something that we made: it is too new, or someone removed it.
func (r *region) vanished(code, message, gang string) bool {
	switch code {
	case "InvalidLaunchTemplateName.NotFoundException", "InvalidLaunchTemplateId.NotFound", "InvalidLaunchTemplateId.VersionNotFound":
		return true
	case "InvalidGroup.NotFound", "InvalidSecurityGroupID.NotFound":
		theirs := r.settings.SecurityGroups
		return len(theirs) == 0 || gang != "" && !slices.ContainsFunc(theirs, func(id string) bool { return strings.Contains(message, id) })
	}
	return false
}

// fleetError explains a fleet that was accepted and launched nothing. It has an error for each zone.
func (r *region) fleetError(failures []types.CreateFleetError, gang string) error {
	if len(failures) == 0 {
		return errors.New("the fleet reported neither an instance nor an error")
	}
	// First comes an unknown outcome, then what the administrator can mend.
	order := []error{nil, providers.ErrCredentials, providers.ErrQuota, providers.ErrInvalidRequest, providers.ErrNoCapacity, providers.ErrThrottled}
	worst := slices.MinFunc(failures, func(a, b types.CreateFleetError) int {
		return cmp.Compare(slices.Index(order, kindOf(sdk.ToString(a.ErrorCode))), slices.Index(order, kindOf(sdk.ToString(b.ErrorCode))))
	})
	failure := cloudError{operation: "CreateFleet", code: sdk.ToString(worst.ErrorCode), message: sdk.ToString(worst.ErrorMessage)}
	if r.vanished(failure.code, failure.message, gang) {
		r.shared.forget()
	} else if !errors.Is(kindOf(failure.code), providers.ErrThrottled) {
		return failure.typed()
	}
	// The token is spent and would only bring this answer again, so the Pod needs another attempt.
	return providers.WithScope(fmt.Errorf("%w: %w", providers.ErrNoCapacity, failure), v1alpha1.ScopeClaim)
}

// withQuotaName says which quota to raise. Those of GPU instances are zero in a new account.
func withQuotaName(err error, offer providers.Offer) error {
	if code := codeOf(err); code != "VcpuLimitExceeded" && code != "MaxSpotInstanceCountExceeded" && code != "InstanceLimitExceeded" {
		return err
	}
	family, onDemand, spot := "Standard (A, C, D, H, I, M, R, T, Z)", "L-1216C47A", "L-34B43A08"
	switch {
	case strings.HasPrefix(offer.InstanceType, "g"):
		family, onDemand, spot = "G and VT", "L-DB2E81BA", "L-3819A6DF"
	case strings.HasPrefix(offer.InstanceType, "p"):
		family, onDemand, spot = "P", "L-417A185B", "L-7212CCBC"
	}
	name, code := "Running On-Demand "+family+" instances", onDemand
	if offer.CapacityType == v1alpha1.CapacitySpot {
		name, code = "All "+family+" Spot Instance Requests", spot
	}
	// The advice comes first, since a long message is cut short.
	cause, _ := errors.AsType[cloudError](err)
	return fmt.Errorf("%w: raise the vCPU quota %q (%s) in %s: %w", providers.ErrQuota, name, code, offer.Region, cause)
}
