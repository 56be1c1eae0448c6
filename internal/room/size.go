package room

import (
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nebula/nebula/api/v1alpha1"
)

// Size is an amount of each thing that a node runs out of.
type Size struct{ Pods, GPUs, MilliCPU, Memory, Disk int64 }

// maxAmount is far beyond any machine, and small enough for thousands of them to be added up.
const maxAmount = 1 << 50

// SizeOf reads a resource list.
func SizeOf(list corev1.ResourceList) Size {
	amount := func(name corev1.ResourceName, scale resource.Scale) int64 {
		quantity := list[name]
		if quantity.Cmp(*resource.NewScaledQuantity(maxAmount, scale)) > 0 {
			return maxAmount
		}
		return max(quantity.ScaledValue(scale), 0)
	}
	return Size{
		Pods: amount(corev1.ResourcePods, 0), GPUs: amount(v1alpha1.ResourceGPU, 0), MilliCPU: amount(corev1.ResourceCPU, resource.Milli),
		Memory: amount(corev1.ResourceMemory, 0), Disk: amount(corev1.ResourceEphemeralStorage, 0),
	}
}

// List reverses SizeOf, and leaves out what is zero.
func (s Size) List() corev1.ResourceList {
	list := corev1.ResourceList{}
	for name, quantity := range map[corev1.ResourceName]*resource.Quantity{
		corev1.ResourcePods:             resource.NewQuantity(s.Pods, resource.DecimalSI),
		v1alpha1.ResourceGPU:            resource.NewQuantity(s.GPUs, resource.DecimalSI),
		corev1.ResourceCPU:              resource.NewMilliQuantity(s.MilliCPU, resource.DecimalSI),
		corev1.ResourceMemory:           resource.NewQuantity(s.Memory, resource.BinarySI),
		corev1.ResourceEphemeralStorage: resource.NewQuantity(s.Disk, resource.BinarySI),
	} {
		if !quantity.IsZero() {
			list[name] = *quantity
		}
	}
	return list
}

func (s Size) plus(other Size, sign int64) Size {
	return Size{
		Pods: s.Pods + sign*other.Pods, GPUs: s.GPUs + sign*other.GPUs, MilliCPU: s.MilliCPU + sign*other.MilliCPU,
		Memory: s.Memory + sign*other.Memory, Disk: s.Disk + sign*other.Disk,
	}
}

// holds returns how many of a size fit in this one.
func (s Size) holds(each Size) int64 {
	fit := int64(math.MaxInt32)
	for _, pair := range [...][2]int64{{s.Pods, each.Pods}, {s.GPUs, each.GPUs}, {s.MilliCPU, each.MilliCPU}, {s.Memory, each.Memory}, {s.Disk, each.Disk}} {
		if pair[1] > 0 {
			fit = min(fit, pair[0]/pair[1])
		}
	}
	return max(fit, 0)
}
