// Package vnode describes the virtual node that stands for a provider, and which Pods it can take.
package vnode

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nebula/nebula/api/v1alpha1"
)

// The platform that every virtual node reports.
const (
	OS           = "linux"
	Architecture = "amd64"
)

// MetricsPath is where a kubelet serves resource metrics. One virtual node's are below it, under the node's name.
const MetricsPath = "/metrics/resource"

// Provider returns the provider that a node's name stands for, if it has the shape of a virtual node's.
func Provider(nodeName string) (string, bool) {
	return strings.CutPrefix(nodeName, v1alpha1.VirtualNodePrefix)
}

// Labels returns the labels of a provider's node.
func Labels(provider string) map[string]string {
	return map[string]string{
		v1alpha1.LabelProvider:           provider,
		corev1.LabelHostname:             v1alpha1.VirtualNodeName(provider),
		corev1.LabelOSStable:             OS,
		corev1.LabelArchStable:           Architecture,
		corev1.LabelNodeExcludeBalancers: "true",
		// Otherwise our outage could count as the cluster's, which stops evictions from real nodes that fail.
		"node.kubernetes.io/exclude-disruption": "true",
		// Node agents' charts stay off such a node, and Cluster Autoscaler leaves it out of the cluster's size.
		"type": "virtual-kubelet",
		// EKS's DaemonSets tolerate every taint, and this is the one value that all their affinities exclude.
		"eks.amazonaws.com/compute-type": "fargate",
		// Azure's controllers then neither delete the node nor route to it.
		"kubernetes.azure.com/managed": "false",
	}
}

// Annotations returns the annotations of a provider's node.
func Annotations(provider string) map[string]string {
	// All virtual nodes have one address, so only the path can tell which of them metrics-server is asking about.
	return map[string]string{"metrics.k8s.io/resource-metrics-path": MetricsPath + "/" + v1alpha1.VirtualNodeName(provider)}
}

// ProviderID returns the ID of a provider's node in a cluster that has these real nodes.
//
// A cloud's controller deletes a silent node that it cannot find, and looks by name for one with no ID.
// It leaves alone a node whose ID it cannot parse.
func ProviderID(provider string, machines []corev1.Node) string {
	if slices.ContainsFunc(machines, func(n corev1.Node) bool { return strings.HasPrefix(n.Spec.ProviderID, "aws://") }) {
		// Older Cluster Autoscalers on AWS stop scaling at any other scheme. Without "i-" it names no instance.
		return "aws:///nebula/" + v1alpha1.VirtualNodeName(provider)
	}
	return "nebula://" + provider
}

// Taint keeps Pods that did not opt in off a provider's node.
func Taint(provider string) corev1.Taint {
	return corev1.Taint{Key: v1alpha1.LabelProvider, Value: provider, Effect: corev1.TaintEffectNoSchedule}
}

// Capacity is more than any fleet, since the provider decides what fits and the scheduler must not.
func Capacity() corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourcePods:             resource.MustParse("1M"),
		corev1.ResourceCPU:              resource.MustParse("10M"),
		corev1.ResourceMemory:           resource.MustParse("64Pi"),
		corev1.ResourceEphemeralStorage: resource.MustParse("64Pi"),
		v1alpha1.ResourceGPU:            resource.MustParse("1M"),
	}
}
