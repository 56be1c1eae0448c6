package groups

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/nodegroup"
)

const lowestPrice = "lowest-price"

// shape is the part of an Auto Scaling group that the spec decides. Its desired capacity is not part of it.
type shape struct {
	Min, Max            int32
	Subnets             []string
	TemplateID, Version string

	// The rest is a mixed instances policy. Weights are empty if all are 1.
	Types, Weights               []string
	Strategy, SpotPrice          string
	Pools, Base, OnDemandPercent int32
}

func (g *group) shape(t template, inputs nodegroup.Inputs) shape {
	spec := g.object.Spec.EKS
	s := shape{Min: spec.MinSize, Max: spec.MaxSize, Subnets: inputs.Subnets, TemplateID: t.id, Version: fmt.Sprint(t.version)}
	policy := spec.Configuration.MixedInstancesPolicy
	if policy == nil {
		return s
	}
	s.Base, s.OnDemandPercent, s.SpotPrice = policy.BaseCapacity, 100-policy.SpotPercent(), price(spec.Configuration.SpotPrice)
	switch policy.Strategy {
	case "LowestPrice":
		s.Strategy, s.Pools = lowestPrice, cmp.Or(policy.SpotPools, 2)
	case "PriceCapacityOptimized":
		s.Strategy = "price-capacity-optimized"
	default:
		s.Strategy = "capacity-optimized"
	}

	types, weights := []string{string(spec.Configuration.InstanceType)}, map[string]int32{}
	for _, listed := range policy.InstanceTypes {
		types = append(types, string(listed.Type))
		weights[string(listed.Type)] = listed.Weight
	}
	weighted := slices.ContainsFunc(policy.InstanceTypes, func(t v1alpha1.WeightedType) bool { return t.Weight > 1 })
	for _, name := range append(types, inputs.Pool...) {
		if slices.Contains(s.Types, name) {
			continue
		}
		s.Types = append(s.Types, name)
		if weighted {
			s.Weights = append(s.Weights, fmt.Sprint(max(weights[name], 1)))
		}
	}
	return s
}

// price writes a price one way, so that 0.50 and 0.5 are no drift.
func price(text string) string {
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return ""
	}
	return strconv.FormatFloat(value, 'f', -1, 64)
}

func templateOf(have *astypes.AutoScalingGroup) *astypes.LaunchTemplateSpecification {
	spec := have.LaunchTemplate
	if mixed := have.MixedInstancesPolicy; mixed != nil && mixed.LaunchTemplate != nil {
		spec = mixed.LaunchTemplate.LaunchTemplateSpecification
	}
	return cmp.Or(spec, &astypes.LaunchTemplateSpecification{})
}

func shapeOf(have *astypes.AutoScalingGroup) shape {
	s := shape{
		Min: sdk.ToInt32(have.MinSize), Max: sdk.ToInt32(have.MaxSize), Subnets: distinct(strings.Split(sdk.ToString(have.VPCZoneIdentifier), ",")),
		TemplateID: sdk.ToString(templateOf(have).LaunchTemplateId), Version: sdk.ToString(templateOf(have).Version),
	}
	mixed := have.MixedInstancesPolicy
	if mixed == nil || mixed.LaunchTemplate == nil {
		return s
	}
	for _, override := range mixed.LaunchTemplate.Overrides {
		s.Types = append(s.Types, sdk.ToString(override.InstanceType))
		if override.WeightedCapacity != nil {
			s.Weights = append(s.Weights, *override.WeightedCapacity)
		}
	}
	if d := mixed.InstancesDistribution; d != nil {
		s.Strategy, s.SpotPrice = sdk.ToString(d.SpotAllocationStrategy), price(sdk.ToString(d.SpotMaxPrice))
		s.Base, s.OnDemandPercent = sdk.ToInt32(d.OnDemandBaseCapacity), sdk.ToInt32(d.OnDemandPercentageAboveBaseCapacity)
		if s.Strategy == lowestPrice {
			s.Pools = sdk.ToInt32(d.SpotInstancePools)
		}
	}
	return s
}

// request returns one of the two ways in which a group names its template.
func (s shape) request() (*astypes.LaunchTemplateSpecification, *astypes.MixedInstancesPolicy) {
	plain := &astypes.LaunchTemplateSpecification{LaunchTemplateId: &s.TemplateID, Version: &s.Version}
	if len(s.Types) == 0 {
		return plain, nil
	}
	overrides := make([]astypes.LaunchTemplateOverrides, len(s.Types))
	for i := range overrides {
		overrides[i].InstanceType = &s.Types[i]
		if len(s.Weights) > 0 {
			overrides[i].WeightedCapacity = &s.Weights[i]
		}
	}
	return nil, &astypes.MixedInstancesPolicy{
		LaunchTemplate: &astypes.LaunchTemplate{LaunchTemplateSpecification: plain, Overrides: overrides},
		InstancesDistribution: &astypes.InstancesDistribution{
			OnDemandAllocationStrategy: new("prioritized"), OnDemandBaseCapacity: &s.Base, OnDemandPercentageAboveBaseCapacity: &s.OnDemandPercent,
			SpotAllocationStrategy: &s.Strategy, SpotInstancePools: optional(s.Pools), SpotMaxPrice: optional(s.SpotPrice),
		},
	}
}

// outdates reports whether the group would no longer launch an instance such as this.
func (s shape) outdates(i *astypes.Instance, zones []string) bool {
	return i.LaunchTemplate == nil || sdk.ToString(i.LaunchTemplate.LaunchTemplateId) != s.TemplateID || sdk.ToString(i.LaunchTemplate.Version) != s.Version ||
		len(s.Types) > 0 && !slices.Contains(s.Types, sdk.ToString(i.InstanceType)) || !slices.Contains(zones, sdk.ToString(i.AvailabilityZone))
}
