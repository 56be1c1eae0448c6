package v1alpha1

import (
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"
)

// MixedInstancesPolicy spreads a group over instance types, and over On-Demand and Spot.
// +kubebuilder:validation:XValidation:rule="has(self.instanceTypes) != has(self.instancePool)",message="give either instanceTypes or instancePool"
// +kubebuilder:validation:XValidation:rule="!has(self.spotPools) || has(self.strategy) && self.strategy == 'LowestPrice'",message="goes only with strategy LowestPrice",fieldPath=".spotPools"
type MixedInstancesPolicy struct {
	// Strategy chooses Spot pools: CapacityOptimized (the default), PriceCapacityOptimized or LowestPrice.
	// +kubebuilder:validation:Enum=CapacityOptimized;PriceCapacityOptimized;LowestPrice
	// +optional
	Strategy string `json:"strategy,omitempty"`
	// SpotPools is how many of the cheapest pools LowestPrice uses. The default is 2.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=20
	// +optional
	SpotPools int32 `json:"spotPools,omitempty"`
	// BaseCapacity is how many instances are On-Demand, whatever spotRatio says.
	// +kubebuilder:validation:Minimum=0
	// +optional
	BaseCapacity int32 `json:"baseCapacity,omitempty"`
	// SpotRatio is the percentage of the others that are Spot. The default is 0.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=4
	// +kubebuilder:validation:XValidation:rule="string(self).matches('^([1-9]?[0-9]|100)%?$')",message="must be from 0 to 100, with or without %"
	// +optional
	SpotRatio *intstr.IntOrString `json:"spotRatio,omitempty"`
	// InstanceTypes are the types to use beside the configuration's instanceType, in order of preference.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=39
	// +listType=map
	// +listMapKey=type
	// +optional
	InstanceTypes []WeightedType `json:"instanceTypes,omitempty"`
	// InstancePool SubFamilyFlexible uses every type of instanceType's family and generation with its CPUs, memory and GPUs.
	// +kubebuilder:validation:Enum=SubFamilyFlexible
	// +optional
	InstancePool string `json:"instancePool,omitempty"`
}

// WeightedType is an instance type of a mixed group.
type WeightedType struct {
	// Type is an EC2 instance type.
	Type InstanceType `json:"type"`
	// Weight is how much of the group's size one instance counts for. The default is 1.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=999
	// +optional
	Weight int32 `json:"weight,omitempty"`
}

// SpotPercent is SpotRatio as a number.
func (p *MixedInstancesPolicy) SpotPercent() int32 {
	if p.SpotRatio == nil {
		return 0
	}
	percent, _ := strconv.ParseInt(strings.TrimSuffix(p.SpotRatio.String(), "%"), 10, 32) // admission has checked it
	return int32(percent)
}

// Lifecycle is how the group's instances are bought.
func (g *InstanceGroup) Lifecycle() Lifecycle {
	if managed := g.Spec.EKSManaged; managed != nil {
		if managed.Configuration.CapacityType == "SPOT" {
			return LifecycleSpot
		}
		return LifecycleNormal
	}
	switch c := &g.Spec.EKS.Configuration; {
	case c.MixedInstancesPolicy != nil && c.MixedInstancesPolicy.SpotPercent() > 0:
		return LifecycleMixed
	case c.MixedInstancesPolicy == nil && c.SpotPrice != "":
		return LifecycleSpot
	}
	return LifecycleNormal
}
