package room

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nebula/nebula/api/v1alpha1"
)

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
