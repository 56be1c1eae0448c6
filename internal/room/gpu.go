package room

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nebula/nebula/api/v1alpha1"
)

// LabelGPUProduct is set by NVIDIA's GPU Feature Discovery.
const LabelGPUProduct = "nvidia.com/gpu.product"

// GPUToleration lets a Pod onto the nodes that are kept for Pods with GPUs.
var GPUToleration = corev1.Toleration{Key: string(v1alpha1.ResourceGPU), Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}

// isGPUTaint reports whether GPUToleration tolerates a taint.
func isGPUTaint(taint corev1.Taint) bool {
	return taint.Key == GPUToleration.Key && taint.Effect == GPUToleration.Effect
}

// GPULabel returns the label by which a node has a type of GPU, or nothing if it has another. The
// administrator's label, where there is one, overrules the product name.
func GPULabel(node *corev1.Node, gpuType string) string {
	key := v1alpha1.LabelAcceleratorType
	if _, ok := node.Labels[key]; !ok {
		key = LabelGPUProduct
	}
	if !sameGPU(gpuType, node.Labels[key]) {
		return ""
	}
	return key
}

// sameGPU reports whether a product, such as NVIDIA-A100-SXM4-80GB, is of a type, such as A100-80GB.
func sameGPU(gpuType, product string) bool {
	want, have := gpuWords(gpuType), sets.New(gpuWords(product)...)
	if len(want) == 0 || !have.HasAll(want...) || want[0] != gpuWords(product)[0] {
		return false
	}
	// A slice or a time share of a GPU passes for one only when it is asked for by name.
	return !have.Delete(want...).HasAny("MIG", "SHARED")
}

func gpuWords(name string) []string {
	words := strings.FieldsFunc(strings.ToUpper(name), func(r rune) bool { return r == '-' || r == '_' || r == '.' })
	return slices.DeleteFunc(words, func(w string) bool { return w == "NVIDIA" || w == "TESLA" || w == "GEFORCE" })
}
