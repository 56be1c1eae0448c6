package pod

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/podspec"
)

// Default prepares an opted-in Pod for placement. Running it again changes nothing. It only edits in
// place and appends, because moving a list's items would part them from fields that we cannot decode.
func (w *Webhook) Default(ctx context.Context, pod *corev1.Pod) error {
	if !w.handles(pod) {
		return nil
	}
	// The API server would refuse a gate beside a nodeName before our validation could explain.
	if pod.Spec.NodeName == "" && !podspec.Gated(pod) {
		pod.Spec.SchedulingGates = append(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: v1alpha1.SchedulingGate})
	}
	tolerate(&pod.Spec, v1alpha1.LabelProvider, corev1.TaintEffectNoSchedule)
	// A virtual node gets these taints while the manager is down, though its instances are well.
	tolerate(&pod.Spec, corev1.TaintNodeNotReady, corev1.TaintEffectNoExecute)
	tolerate(&pod.Spec, corev1.TaintNodeUnreachable, corev1.TaintEffectNoExecute)
	// A cloud's route controller brings this one on a node that it cannot route to, and no Pod of ours needs a route.
	tolerate(&pod.Spec, corev1.TaintNodeNetworkUnavailable, corev1.TaintEffectNoSchedule)
	defaultGPUCount(pod)
	w.readyForLocalGang(ctx, pod)
	return nil
}

// tolerate makes the Pod tolerate a taint for good, whatever its value. Adding a toleration is not
// enough, because eviction obeys the first one that matches.
func tolerate(spec *corev1.PodSpec, key string, effect corev1.TaintEffect) {
	for i, t := range spec.Tolerations {
		if (t.Key == key || t.Key == "") && t.Effect == effect {
			spec.Tolerations[i].TolerationSeconds = nil
		}
	}
	want := corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect}
	if !slices.Contains(spec.Tolerations, want) {
		spec.Tolerations = append(spec.Tolerations, want)
	}
}

// defaultGPUCount writes down the one GPU that a bare type implies, so that a ResourceQuota counts it.
func defaultGPUCount(pod *corev1.Pod) {
	if pod.Labels[v1alpha1.LabelAcceleratorType] == "" || len(pod.Spec.Containers) == 0 {
		return
	}
	for _, c := range podspec.Containers(pod) {
		_, limited := c.Resources.Limits[v1alpha1.ResourceGPU]
		_, requested := c.Resources.Requests[v1alpha1.ResourceGPU]
		if limited || requested {
			return
		}
	}
	resources := &pod.Spec.Containers[0].Resources
	if resources.Limits == nil {
		resources.Limits = corev1.ResourceList{}
	}
	resources.Limits[v1alpha1.ResourceGPU] = resource.MustParse("1")
}
