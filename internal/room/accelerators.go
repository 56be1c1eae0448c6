package room

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nebula/nebula/api/v1alpha1"
)

// Accelerators returns each node's GPU type as a Pod would name it: by one of the usual names, if that fits.
func (s *Snapshot) Accelerators(usual []string) (types []string) {
	for _, node := range s.nodes {
		label := cmp.Or(node.Labels[v1alpha1.LabelAcceleratorType], node.Labels[LabelGPUProduct])
		if label == "" || SizeOf(node.Status.Allocatable).GPUs == 0 {
			continue
		}
		name := strings.Join(gpuWords(label), "-")
		if i := slices.IndexFunc(usual, func(gpuType string) bool { return sameGPU(gpuType, label) }); i >= 0 {
			name = usual[i]
		}
		types = append(types, name)
	}
	return types
}
