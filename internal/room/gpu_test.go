package room

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/api/v1alpha1"
)

func TestAGPUTypeMatchesItsProductsAndNoOthers(t *testing.T) {
	for _, tc := range []struct {
		gpuType, product string
		want             bool
	}{
		{"H100", "h100", true},
		{"A100-80GB", "a100_80gb", true},
		{"T4", "Tesla-T4", true},
		{"H100", "NVIDIA-H100-80GB-HBM3", true},
		{"A100-80GB", "NVIDIA-A100-SXM4-80GB", true},
		{"RTX-4090", "NVIDIA-GeForce-RTX-4090", true},
		{"T4-SHARED", "Tesla-T4-SHARED", true},
		{"T4", "Tesla-T4-SHARED", false},
		{"A100-40GB", "NVIDIA-A100-SXM4-40GB-MIG-1g.5gb", false},
		{"A100-80GB", "NVIDIA-A100-SXM4-40GB", false},
		{"L4", "NVIDIA-L40S", false},
		{"80GB", "NVIDIA-H100-80GB-HBM3", false},
		{"NVIDIA", "NVIDIA-L4", false},
		{"T4", "", false},
	} {
		NewWithT(t).Expect(sameGPU(tc.gpuType, tc.product)).To(Equal(tc.want), "%s on %s", tc.gpuType, tc.product)
	}
}

func TestTheAdministratorsLabelOverrulesTheProduct(t *testing.T) {
	g := NewWithT(t)
	n := &corev1.Node{}
	n.Labels = map[string]string{LabelGPUProduct: "NVIDIA-H100-PCIe"}
	g.Expect(GPULabel(n, "H100")).To(Equal(LabelGPUProduct))
	n.Labels[v1alpha1.LabelAcceleratorType] = "reserved"
	g.Expect(GPULabel(n, "H100")).To(BeEmpty())
	g.Expect(GPULabel(n, "RESERVED")).To(Equal(v1alpha1.LabelAcceleratorType))
}
