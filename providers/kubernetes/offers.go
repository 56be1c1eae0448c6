package kubernetes

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/room"
	"github.com/nebula/nebula/providers"
)

// Why an offer is unavailable. The words never vary, because each change is written to every waiting Pod.
const (
	unavailableFailing  = "the member cluster cannot be reached, or refuses Nebula's credentials"
	unavailableUnlisted = "the member cluster's nodes and Pods have not been listed yet"
)

// Offers says what the member's nodes could run if they were empty. Room says what is free.
func (m *member) Offers(needs providers.Needs) []providers.Offer {
	offer := providers.Offer{
		Region:       m.region,
		CapacityType: v1alpha1.CapacityOnDemand,
		InstanceType: shape(needs),
		Price:        m.prices.of(needs),
		Network:      m.networkName,
	}
	switch {
	case m.watch.failing():
		offer.Unavailable = unavailableFailing
	case m.watch.tracker.Room() == nil:
		offer.Unavailable = unavailableUnlisted
	}
	if needs.Accelerator != "" {
		nodes, listed := m.watch.tracker.Nodes()
		if listed && !slices.ContainsFunc(nodes, func(n *corev1.Node) bool { return gpuLabel(n, needs) != "" }) {
			return nil
		}
	}
	return []providers.Offer{offer}
}

// Room implements room.Reporter.
func (m *member) Room() *room.Snapshot {
	if m.watch.failing() {
		return nil
	}
	return m.watch.tracker.Room()
}

// guest returns the namespace/name at home of one of this install's remote Pods.
func (m *member) guest(pod *corev1.Pod) string {
	if _, ok := m.owns(pod); !ok {
		return ""
	}
	return pod.Annotations[annotationHomePod]
}

// shape names a Pod's size, so that one too large for the member does not block the smaller ones.
func shape(needs providers.Needs) string {
	name := "pod"
	if needs.Accelerator != "" {
		name += fmt.Sprintf("-%sx%d", strings.ToLower(needs.Accelerator), needs.GPUs)
	}
	if !needs.CPU.IsZero() {
		name += "-cpu" + needs.CPU.String()
	}
	if !needs.Memory.IsZero() {
		name += "-mem" + needs.Memory.String()
	}
	if !needs.Disk.IsZero() {
		name += "-disk" + needs.Disk.String()
	}
	return name
}

// nodeTerms returns the node affinity that keeps a remote Pod on real nodes with the right GPUs.
func (m *member) nodeTerms(ctx context.Context, needs providers.Needs) ([]corev1.NodeSelectorTerm, error) {
	without := func(key string) corev1.NodeSelectorRequirement {
		return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpDoesNotExist}
	}
	if needs.Accelerator == "" {
		return []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{without(v1alpha1.LabelProvider)}}}, nil
	}
	nodes, err := m.nodes(ctx)
	if err != nil {
		return nil, err
	}
	var terms []corev1.NodeSelectorTerm
	for _, key := range []string{v1alpha1.LabelAcceleratorType, room.LabelGPUProduct} {
		spellings := sets.New[string]()
		for _, node := range nodes {
			if gpuLabel(node, needs) == key {
				spellings.Insert(node.Labels[key])
			}
		}
		if spellings.Len() == 0 {
			continue
		}
		match := []corev1.NodeSelectorRequirement{
			without(v1alpha1.LabelProvider),
			{Key: key, Operator: corev1.NodeSelectorOpIn, Values: sets.List(spellings)},
		}
		if key == room.LabelGPUProduct {
			match = append(match, without(v1alpha1.LabelAcceleratorType))
		}
		terms = append(terms, corev1.NodeSelectorTerm{MatchExpressions: match})
	}
	if len(terms) == 0 {
		return nil, fmt.Errorf("%w: no node has %s; label those that do with %s=%s",
			providers.ErrNoCapacity, needs.GPUString(), v1alpha1.LabelAcceleratorType, needs.Accelerator)
	}
	return terms, nil
}

func (m *member) nodes(ctx context.Context) ([]*corev1.Node, error) {
	if nodes, listed := m.watch.tracker.Nodes(); listed {
		return nodes, nil
	}
	list, err := m.core.Nodes().List(ctx, metav1.ListOptions{LabelSelector: room.RealNodes})
	if err != nil {
		return nil, classify(err)
	}
	nodes := make([]*corev1.Node, len(list.Items))
	for i := range list.Items {
		nodes[i] = &list.Items[i]
	}
	return nodes, nil
}

// gpuLabel returns the label by which a node has as many GPUs as are needed, or nothing if it lacks them.
func gpuLabel(node *corev1.Node, needs providers.Needs) string {
	if count := node.Status.Allocatable[v1alpha1.ResourceGPU]; count.Value() < max(needs.GPUs, 1) {
		return ""
	}
	return room.GPULabel(node, needs.Accelerator)
}
