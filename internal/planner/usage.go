package planner

import (
	"fmt"
	"math"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/room"
	"github.com/nebula/nebula/providers"
)

// Dimension is something that a queue or a pool can run out of.
type Dimension int

// A queue bounds what Pods request. A pool bounds what is rented for them.
const (
	GPUs Dimension = iota
	MilliCPU
	Memory
	Disk
	Pods
	Instances
	RentedGPUs
	Hourly
	dimensions
)

var requestNames = [...]corev1.ResourceName{
	GPUs: v1alpha1.ResourceGPU, MilliCPU: corev1.ResourceCPU, Memory: corev1.ResourceMemory, Disk: corev1.ResourceEphemeralStorage, Pods: corev1.ResourcePods,
}

// Usage is an amount in every Dimension.
type Usage [dimensions]int64

// unlimited leaves room for arithmetic.
const unlimited = math.MaxInt64 / 2

// Unlimited is the limit of a pool or queue that sets none.
var Unlimited = Usage{unlimited, unlimited, unlimited, unlimited, unlimited, unlimited, unlimited, unlimited}

// Requested returns the Usage of a Pod that has rented nothing.
func Requested(size room.Size) Usage {
	return Usage{GPUs: size.GPUs, MilliCPU: size.MilliCPU, Memory: size.Memory, Disk: size.Disk, Pods: size.Pods}
}

// Charge returns the Usage of a Pod that is placed on an offer.
func Charge(size room.Size, provider string, spareGPUs int64, price providers.Price) Usage {
	usage := Requested(size)
	if provider != v1alpha1.ProviderLocal {
		usage[Instances], usage[RentedGPUs] = 1, size.GPUs+spareGPUs
	}
	if price != providers.PriceUnknown {
		usage[Hourly] = int64(price)
	}
	return usage
}

// Size reverses Requested.
func (u Usage) Size() room.Size {
	return room.Size{GPUs: u[GPUs], MilliCPU: u[MilliCPU], Memory: u[Memory], Disk: u[Disk], Pods: u[Pods]}
}

// Plus returns the sum.
func (u Usage) Plus(other Usage) Usage {
	for d := range u {
		u[d] += other[d]
	}
	return u
}

// Minus returns the difference.
func (u Usage) Minus(other Usage) Usage {
	for d := range u {
		u[d] -= other[d]
	}
	return u
}

func (u Usage) times(n int) Usage {
	for d := range u {
		u[d] *= int64(n)
	}
	return u
}

// Exceeds returns the first Dimension in which the usage wants something, and more than is left.
func (u Usage) Exceeds(left Usage) (Dimension, bool) {
	for d := range dimensions {
		if u[d] > 0 && u[d] > left[d] {
			return d, true
		}
	}
	return 0, false
}

// Fills names a part of a limit that the usage takes all of, or nothing.
func (u Usage) Fills(limit Usage) string {
	for d := range dimensions {
		if u[d] > 0 && u[d] >= limit[d] {
			return limit.describe(d)
		}
	}
	return ""
}

func (u Usage) atMost(other Usage) Usage {
	for d := range u {
		u[d] = min(u[d], other[d])
	}
	return u
}

// describe names one Dimension of a limit as its owner wrote it.
func (u Usage) describe(d Dimension) string {
	switch d {
	case Instances:
		return fmt.Sprintf("limits.instances of %d", u[d])
	case RentedGPUs:
		return fmt.Sprintf("limits.gpus of %d", u[d])
	case Hourly:
		return fmt.Sprintf("limits.hourlyCost of $%s", providers.Price(u[d]))
	default:
		amount := u.Size().List()[requestNames[d]]
		return fmt.Sprintf("capability of %s %s", &amount, requestNames[d])
	}
}

// QueueLimit returns a queue's capability.
func QueueLimit(queue *v1alpha1.QueueSpec) Usage {
	limit, capability := Unlimited, Requested(room.SizeOf(queue.Capability))
	for d, name := range requestNames {
		if _, set := queue.Capability[name]; set {
			limit[d] = capability[d]
		}
	}
	return limit
}

// PoolLimit returns a pool's limits on what it rents in all.
func PoolLimit(pool *v1alpha1.NodePoolSpec) Usage {
	limit := Unlimited
	if pool.Limits == nil {
		return limit
	}
	if n := pool.Limits.Instances; n != nil {
		limit[Instances] = int64(*n)
	}
	if n := pool.Limits.GPUs; n != nil {
		limit[RentedGPUs] = int64(*n)
	}
	if cost := pool.Limits.HourlyCost; cost != nil {
		limit[Hourly] = int64(Amount(*cost))
	}
	return limit
}

// Amount reads dollars that the API server has checked. Any others allow nothing.
func Amount(dollars v1alpha1.Dollars) providers.Price {
	amount, err := providers.ParsePrice(dollars.String())
	if err != nil {
		return 0
	}
	return amount
}
