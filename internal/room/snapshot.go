package room

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Snapshot is a cluster's usable nodes at one moment. It never changes.
type Snapshot struct {
	nodes  []*corev1.Node
	free   []Size
	index  map[string]int
	guests map[string]seat
}

type seat struct {
	node string
	size Size
}

// Resident is a Pod that has a node and has not finished.
type Resident struct {
	// Guest is the name by which bookings know the Pod, or empty for one that is not Nebula's.
	Guest string
	Node  string
	Size  Size
}

// NewSnapshot keeps the nodes that are Ready and not cordoned, and takes the residents' room from them.
func NewSnapshot(nodes []*corev1.Node, residents []Resident) *Snapshot {
	s := &Snapshot{index: map[string]int{}, guests: map[string]seat{}}
	s.nodes = slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool { return !usable(node) })
	slices.SortFunc(s.nodes, func(a, b *corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	for i, node := range s.nodes {
		s.index[node.Name], s.free = i, append(s.free, SizeOf(node.Status.Allocatable))
	}
	for _, resident := range residents {
		if i, ok := s.index[resident.Node]; ok {
			s.free[i] = s.free[i].plus(resident.Size, -1)
		}
		if resident.Guest != "" {
			s.guests[resident.Guest] = seat{node: resident.Node, size: resident.Size}
		}
	}
	return s
}

func usable(node *corev1.Node) bool {
	return !node.Spec.Unschedulable && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}
