// Package planner decides which waiting Pods go next (Admit), and where each is tried (Decide).
// Both are pure functions of their input. Rehearse and Survey run the same code to explain it, for kubectl nebula.
package planner

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/room"
	"github.com/nebula/nebula/providers"
)

// Market says what the providers have. It answers from memory.
type Market interface {
	Offers(provider string, needs providers.Needs) []AccountOffers
}

// AccountOffers are one account's offers for some needs.
type AccountOffers struct {
	Account string
	Offers  []providers.Offer
	// Room is set for a cluster, whose free capacity can be seen.
	Room *room.Snapshot
}

// Pod is what a decision needs to know of one.
type Pod struct {
	UID types.UID
	// Guest is the Pod's namespace/name.
	Guest string
	// Class is the same for Pods that differ in nothing below.
	Class string
	Needs providers.Needs
	// Alternatives are the other GPU types that would do, the better first.
	Alternatives []string
	MaxPrice     *providers.Price
	// PassedOver says, by provider, why it cannot run the Pod at all.
	PassedOver map[string]string
	// Pin is where the Pod's disks live. With no region, it is all of an account.
	Pin *Site
	// Admits reports whether the Pod may run on one of this cluster's real nodes.
	Admits func(*corev1.Node) bool
}

// Size returns what the Pod takes from a node or a queue.
func (p *Pod) Size() room.Size {
	size := room.SizeOf(corev1.ResourceList{
		corev1.ResourceCPU: p.Needs.CPU, corev1.ResourceMemory: p.Needs.Memory, corev1.ResourceEphemeralStorage: p.Needs.Disk,
	})
	size.Pods, size.GPUs = 1, min(p.Needs.GPUs, maxGPUs)
	return size
}

// maxGPUs is beyond any offer, and keeps sums from overflowing.
const maxGPUs = 1 << 20

// Request asks for a place for one Pod, or for all of a gang.
type Request struct {
	Pods []Pod
	// Gang keeps the Pods in one region. Split lets them use several that share a network.
	Gang, Split bool
	// Sites, if set, are the only ones allowed.
	Sites []Site
	// History is the request's own recent attempts, oldest first.
	History []v1alpha1.Attempt
}

// Input is everything that a decision depends on.
type Input struct {
	Request
	Pool   *v1alpha1.NodePoolSpec
	Market Market
	Blocks Blocks
	Now    time.Time

	// Placed counts the pool's instances by provider.
	Placed map[string]int
	// Left is what the pool's limits still allow. Nil means all of them.
	Left *Usage
	// Budgeted means that a budget applies, and Exhausted that it leaves only what is free.
	Budgeted, Exhausted bool

	rooms *rooms
}

// Site is one region of one account.
type Site struct{ Provider, Account, Region string }

func (s Site) String() string {
	return strings.TrimSpace(s.Provider+" "+s.Region) + " (account " + s.Account + ")"
}

func (s Site) contains(other Site) bool {
	return s.Provider == other.Provider && s.Account == other.Account && (s.Region == "" || s.Region == other.Region)
}

// SiteOf returns a target's Site.
func SiteOf(t v1alpha1.Target) Site {
	return Site{Provider: t.Provider, Account: t.Account, Region: t.Region}
}

// Choice is an offer for one Pod to try. On provider local, the instance type is the node.
type Choice struct {
	Target      v1alpha1.Target
	Accelerator string
	Price       providers.Price
	SpareGPUs   int64
	Note        string
}

// Decision is a Choice for each Pod, or the reasons that there are none.
type Decision struct {
	Choices []Choice
	// Answers say why each provider, or each of its offers, is out.
	Answers []string
	// RetryAt is when the first blocked offer comes back, if one is blocked.
	RetryAt time.Time
	// Wanted is the least that would do, if only the pool's limits or a budget are in the way.
	Wanted *Usage
	// Full means that a cluster would do if it had room.
	Full bool
}

// Decide returns the best offers that the pool, the Pods and the limits allow, and no refusal rules out.
func Decide(in Input) Decision {
	if in.rooms == nil {
		in.rooms = newRooms(nil)
	}
	s := newSearch(&in)
	if in.Gang {
		return s.forGang()
	}
	return s.forPod(&in.Pods[0])
}

func (s *search) forPod(pod *Pod) Decision {
	var best candidate
	for c := range s.candidates(pod) {
		if c.snapshot != nil {
			c.node, c.room = s.rooms.sheet(c).Find(s.roomRequest(pod, c))
		}
		if s.beats(c, &best) && s.serves(pod, c, 1) {
			best = *c
		}
	}
	if best.offer != nil {
		return Decision{Choices: []Choice{best.choice()}}
	}
	return s.why
}

// beats is asked first. Nearly every offer loses on rank, so nothing slower is done for those.
func (s *search) beats(c, best *candidate) bool {
	return best.offer == nil || compare(s.Pool.Strategy, c, best) < 0
}

// serves reports whether some copies of a Pod could each be launched on an offer now.
func (s *search) serves(pod *Pod, c *candidate, copies int) bool {
	charge := c.charge().times(copies)
	if c.snapshot == nil && s.dearerThanWanted(charge) && s.beyondMeans(charge) {
		// Whatever else is true of it, it cannot change the decision.
		return false
	}
	return s.allowed(pod, c) && s.withinLimits(c.provider, charge) && s.available(c) && s.roomy(c) && s.affordable(charge)
}
