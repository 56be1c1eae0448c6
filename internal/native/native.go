// Package native describes provider local: which Pods this cluster's real nodes can take, and how one is sent there.
package native

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/room"
	"github.com/nebula/nebula/internal/vnode"
	"github.com/nebula/nebula/providers"
)

// evictAfter is Kubernetes' default for how long a Pod stays on a node that has gone silent.
const evictAfter = 300

// Capabilities are a kubelet's: all that is not a cloud's own, or a policy that a cloud enforces.
var Capabilities = providers.Capabilities{Features: []providers.Feature{
	providers.FeatureMultipleContainers, providers.FeatureInitContainers, providers.FeatureSidecars, providers.FeatureContainerRestartRules,
	providers.FeatureLifecycleHooks, providers.FeatureGRPCProbes, providers.FeatureStdin, providers.FeatureSecurityContext,
	providers.FeaturePrivileged, providers.FeatureHostAccess, providers.FeatureUserNamespaces, providers.FeatureSharedProcessNamespace,
	providers.FeatureCustomDNS, providers.FeatureMemoryVolumes, providers.FeatureImageVolumes, providers.FeatureRelaxedEnvNames,
	providers.FeatureGang, providers.FeatureClusterAccess,
}}

// Offer is the only one. It is free, and the planner chooses its node.
var Offer = providers.Offer{Region: v1alpha1.ProviderLocal, CapacityType: v1alpha1.CapacityOnDemand}

// In reports whether a pool lists provider local.
func In(pool *v1alpha1.NodePool) bool {
	return slices.ContainsFunc(pool.Spec.Providers, func(p v1alpha1.PoolProvider) bool { return p.Name == v1alpha1.ProviderLocal })
}

// Constraints returns a Pod that has only what decides which real nodes may take this one.
func Constraints(pod *corev1.Pod) *corev1.Pod {
	slim := &corev1.Pod{Spec: corev1.PodSpec{NodeSelector: pod.Spec.NodeSelector, Affinity: pod.Spec.Affinity}}
	// What admission added for the virtual nodes must not send it to a real one that is unwell.
	slim.Spec.Tolerations = slices.DeleteFunc(slices.Clone(pod.Spec.Tolerations), func(t corev1.Toleration) bool {
		return toleratesLostNode(t) || t.Key == corev1.TaintNodeNetworkUnavailable
	})
	tolerateGPUs(&slim.Spec, pod)
	return slim
}

// Admits returns a test of whether the scheduler would let a Pod with these Constraints onto a node that has room.
func Admits(constraints *corev1.Pod) func(*corev1.Node) bool {
	return func(node *corev1.Node) bool {
		system, known := node.Labels[corev1.LabelOSStable]
		return (!known || system == vnode.OS) && vnode.Obstacle(constraints, node) == ""
	}
}

// Pin narrows a gated Pod to one node, and has it evicted from there like any other Pod if that node is lost.
func Pin(pod *corev1.Pod, node string) {
	spec := &pod.Spec
	if spec.Affinity == nil {
		spec.Affinity = &corev1.Affinity{}
	}
	if spec.Affinity.NodeAffinity == nil {
		spec.Affinity.NodeAffinity = &corev1.NodeAffinity{}
	}
	required := &spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	if *required == nil {
		*required = &corev1.NodeSelector{NodeSelectorTerms: make([]corev1.NodeSelectorTerm, 1)}
	}
	for i := range (*required).NodeSelectorTerms {
		term := &(*required).NodeSelectorTerms[i]
		term.MatchFields = append(term.MatchFields,
			corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}})
	}

	tolerateGPUs(spec, pod)
	for i, t := range spec.Tolerations {
		if toleratesLostNode(t) {
			spec.Tolerations[i].TolerationSeconds = new(int64(evictAfter))
		}
	}
}

func toleratesLostNode(t corev1.Toleration) bool {
	return t.Effect == corev1.TaintEffectNoExecute && (t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable)
}

func tolerateGPUs(spec *corev1.PodSpec, pod *corev1.Pod) {
	if pod.Labels[v1alpha1.LabelAcceleratorType] != "" && !slices.Contains(spec.Tolerations, room.GPUToleration) {
		spec.Tolerations = append(spec.Tolerations, room.GPUToleration)
	}
}
