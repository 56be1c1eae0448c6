package planner

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"slices"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/room"
	"github.com/nebula/nebula/providers"
)

// candidate is an offer for one Pod, with its places in the orders of preference.
type candidate struct {
	provider, account, accelerator string
	offer                          *providers.Offer
	size                           room.Size
	snapshot                       *room.Snapshot
	node                           string
	rank
}

// rank is how well a candidate suits. Lower is better, except for room.
type rank struct {
	// overflow is false only for real nodes that the pool lists first.
	overflow bool
	// overShare and draw are what weigh says of the provider.
	overShare bool
	// lastTried is the number of the Pod's latest attempt at the offer, or zero.
	lastTried int32
	// These are indexes: tier in the pool's capacityTypes, position in its providers, region in that
	// provider's regions, and gpuType in the Pod's own type followed by its alternatives.
	tier, position, region, gpuType int
	draw                            float64
	price                           providers.Price
	// room is how many such Pods the cluster could take.
	room int64
}

func (c *candidate) local() bool { return c.provider == v1alpha1.ProviderLocal }

func (c *candidate) site() Site { return Site{c.provider, c.account, c.offer.Region} }

func (c *candidate) target() v1alpha1.Target {
	target := v1alpha1.Target{
		Provider: c.provider, Account: c.account, Region: c.offer.Region, CapacityType: c.offer.CapacityType, InstanceType: c.offer.InstanceType,
	}
	if c.local() {
		target.InstanceType = c.node
	}
	return target
}

func (c *candidate) charge() Usage {
	return Charge(c.size, c.provider, c.offer.SpareGPUs, c.offer.Price)
}

func (c *candidate) choice() Choice {
	return Choice{Target: c.target(), Accelerator: c.accelerator, Price: c.offer.Price, SpareGPUs: c.offer.SpareGPUs, Note: c.offer.Note}
}

// compare ranks two candidates. Offers that the Pod has not tried come first: otherwise refusals that
// take longer than the blocklist's TTL would keep it circling the top of the list.
func compare(strategy v1alpha1.Strategy, a, b *candidate) int {
	if order := cmp.Or(compareBools(a.overflow, b.overflow), int(a.lastTried-b.lastTried), a.tier-b.tier); order != 0 {
		return order
	}
	switch {
	case strategy == v1alpha1.StrategyLowestPrice && a.price != b.price:
		return cmp.Compare(a.price, b.price)
	case strategy == v1alpha1.StrategyWeighted && a.position != b.position:
		return cmp.Or(compareBools(a.overShare, b.overShare), cmp.Compare(a.draw, b.draw), a.position-b.position)
	}
	return cmp.Or(a.position-b.position, a.region-b.region, a.gpuType-b.gpuType, cmp.Compare(a.price, b.price), cmp.Compare(b.room, a.room))
}

func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

func localFirst(position int, entry v1alpha1.PoolProvider) bool {
	return position == 0 && entry.Name == v1alpha1.ProviderLocal
}

func triedIn(history []v1alpha1.Attempt, provider, region string) bool {
	for i := range history {
		if t := &history[i].Target; t.Region == region && t.Provider == provider {
			return true
		}
	}
	return false
}

// lastTried returns the number of the latest attempt at a candidate, or zero.
func lastTried(history []v1alpha1.Attempt, c *candidate) int32 {
	for i := range slices.Backward(history) {
		if t := &history[i].Target; t.InstanceType == c.offer.InstanceType && t.Region == c.offer.Region && *t == c.target() {
			return history[i].Number
		}
	}
	return 0
}

// weigh places a provider under strategy Weighted. One that has its share of the pool's instances goes
// last, which holds a burst to the weights. Among the rest the Pod draws lots by rendezvous hashing,
// which does the same for Pods that come and go one at a time.
func (s *search) weigh(entry v1alpha1.PoolProvider) (overShare bool, draw float64) {
	if s.Pool.Strategy != v1alpha1.StrategyWeighted || entry.Weight == nil {
		return false, math.Inf(1)
	}
	instances, weights := int64(len(s.Pods)), int64(0)
	for position, other := range s.Pool.Providers {
		if other.Weight != nil && !localFirst(position, other) {
			instances, weights = instances+int64(s.Placed[other.Name]), weights+int64(*other.Weight)
		}
	}
	sum := sha256.Sum256([]byte(string(s.Pods[0].UID) + "/" + entry.Name))
	uniform := (float64(binary.BigEndian.Uint32(sum[:])) + 1) / (1 << 32)
	return int64(s.Placed[entry.Name])*weights >= instances*int64(*entry.Weight), -math.Log(uniform) / float64(*entry.Weight)
}
