// Package room says what still fits on a cluster's real nodes: this cluster's own, or a member's.
// It is an estimate of what the cluster's scheduler will say, from requests alone.
package room

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Reporter is a provider whose capacity can be seen.
type Reporter interface {
	// Room answers from memory, or returns nil while the capacity is not known. Run announces with
	// OffersChanged when room is freed.
	Room() *Snapshot
}

// Request is a Pod that wants a node.
type Request struct {
	Size Size
	// Accelerator is the GPU type, or empty for CPU only.
	Accelerator string
	// Admits reports whether the Pod's selectors and tolerations allow a node. Without it, the Pod
	// has none but a toleration of the GPU taint.
	Admits func(*corev1.Node) bool
}

// Booking is room that is promised to a Pod, which the cluster may not show yet.
type Booking struct {
	// Guest is the name by which the Tracker knows the Pod.
	Guest string
	// Node is empty if the cluster's scheduler is left to choose.
	Node    string
	Request Request
}

// Sheet is a Snapshot being booked.
type Sheet struct {
	*Snapshot
	left []Size
}

// Open returns a sheet on which the bookings are made, and from which the leaving guests have gone.
func (s *Snapshot) Open(bookings []Booking, leaving []string) *Sheet {
	sheet := &Sheet{Snapshot: s, left: slices.Clone(s.free)}
	for _, guest := range leaving {
		if i, ok := s.index[s.guests[guest].node]; ok {
			sheet.left[i] = sheet.left[i].plus(s.guests[guest].size, 1)
		}
	}
	for _, booking := range bookings {
		sheet.Book(booking)
	}
	return sheet
}

// Clone returns a sheet to try bookings on.
func (s *Sheet) Clone() *Sheet { return &Sheet{Snapshot: s.Snapshot, left: slices.Clone(s.left)} }

// Book takes a booking's room, unless its Pod is on a node already. It returns the node, if there is one.
func (s *Sheet) Book(booking Booking) string {
	if seat, seen := s.guests[booking.Guest]; seen {
		return seat.node
	}
	if booking.Node == "" {
		booking.Node, _ = s.Find(booking.Request)
	}
	if i, ok := s.index[booking.Node]; ok {
		s.left[i] = s.left[i].plus(booking.Request.Size, -1)
	}
	return booking.Node
}

// Within takes from the sheet whatever another of the same Snapshot lacks, so that what fits here fits there too.
func (s *Sheet) Within(other *Sheet) {
	for i, a := range s.left {
		b := other.left[i]
		s.left[i] = Size{
			Pods: min(a.Pods, b.Pods), GPUs: min(a.GPUs, b.GPUs), MilliCPU: min(a.MilliCPU, b.MilliCPU),
			Memory: min(a.Memory, b.Memory), Disk: min(a.Disk, b.Disk),
		}
	}
}

// Find returns the node for a request, and how many such Pods fit on all nodes together. It packs
// GPUs tightly, so that whole nodes stay free for large Pods, and otherwise spreads.
func (s *Sheet) Find(request Request) (node string, count int64) {
	best := -1
	for i, left := range s.left {
		fit := left.holds(request.Size)
		if fit == 0 || !request.allows(s.nodes[i]) {
			continue
		}
		count += fit
		if best < 0 || left.GPUs < s.left[best].GPUs || left.GPUs == s.left[best].GPUs && left.MilliCPU > s.left[best].MilliCPU {
			best, node = i, s.nodes[i].Name
		}
	}
	return node, count
}

func (r Request) allows(node *corev1.Node) bool {
	if r.Accelerator != "" && GPULabel(node, r.Accelerator) == "" {
		return false
	}
	if r.Admits != nil {
		return r.Admits(node)
	}
	return !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && (r.Accelerator == "" || !isGPUTaint(taint))
	})
}
