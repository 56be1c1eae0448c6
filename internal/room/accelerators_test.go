package room

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nebula/nebula/api/v1alpha1"
)

func TestAcceleratorsAreNamedAsPodsWouldNameThem(t *testing.T) {
	s := &Snapshot{}
	for product, count := range map[string]string{"NVIDIA-A100-SXM4-80GB": "8", "NVIDIA-GeForce-RTX-4090": "1", "Tesla-T4": "0"} {
		node := &corev1.Node{Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{v1alpha1.ResourceGPU: resource.MustParse(count)}}}
		node.Labels = map[string]string{LabelGPUProduct: product}
		s.nodes = append(s.nodes, node)
	}
	NewWithT(t).Expect(s.Accelerators([]string{"T4", "A100-40GB", "A100-80GB"})).To(ConsistOf("A100-80GB", "RTX-4090"))
}
