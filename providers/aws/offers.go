package aws

import (
	"fmt"
	"math"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

const (
	// alternatives is how many types a region offers in each tier. More would be much dearer than the best.
	alternatives = 3

	// The kernel sees less memory than a type advertises, and the kubelet, runtime and agent need their share.
	systemMilliCPU     = 100
	systemMemoryMiB    = 512
	usableMemoryFactor = 0.925

	// Every disk has room for the system and for images, which are far larger with CUDA.
	baseDiskGiB    = 40
	baseGPUDiskGiB = 100
	maxDiskGiB     = 16 << 10
	// diskHeadroom covers what the file system keeps for itself.
	diskHeadroom = 1.1
)

// Offers implements providers.Instances.
func (p *provider) Offers(needs providers.Needs) []providers.Offer {
	if diskGiB(needs) > maxDiskGiB {
		return nil
	}
	needs.Accelerator = strings.ToUpper(needs.Accelerator)
	var offers []providers.Offer
	for _, r := range p.lastOffered() {
		r.market.mu.RLock()
		offers = append(offers, r.offers(needs, v1alpha1.CapacitySpot, r.market.spot)...)
		offers = append(offers, r.offers(needs, v1alpha1.CapacityOnDemand, r.market.onDemand)...)
		r.market.mu.RUnlock()
	}
	return offers
}

// Accelerators implements providers.Cataloger.
func (p *provider) Accelerators() (types []string) {
	for _, r := range p.lastOffered() {
		r.market.mu.RLock()
		for _, s := range r.market.shapes {
			if s.gpu != "" {
				types = append(types, s.gpu)
			}
		}
		r.market.mu.RUnlock()
	}
	return types
}

// offers returns the cheapest of the listings that fit with the fewest GPUs.
func (r *region) offers(needs providers.Needs, tier v1alpha1.CapacityType, listings []listing) []providers.Offer {
	fewest := int64(math.MaxInt64)
	for _, l := range listings {
		if l.gpus < fewest && l.fits(needs) {
			fewest = l.gpus
		}
	}
	var offers []providers.Offer
	for _, l := range listings {
		if l.gpus != fewest || !l.fits(needs) || tier == v1alpha1.CapacitySpot && time.Now().Before(r.market.interrupted[l.name]) {
			continue
		}
		offer := providers.Offer{Region: r.name, Group: r.group(), CapacityType: tier, InstanceType: l.name, Price: l.price, SpareGPUs: l.gpus - needs.GPUs}
		if offer.Price != providers.PriceUnknown {
			offer.Price += r.extras(needs)
		}
		if offer.SpareGPUs > 0 {
			offer.Note = fmt.Sprintf("%s has no instance with %s that fits the Pod, so it pays for the %d GPUs of a %s", r.name, needs.GPUString(), l.gpus, l.name)
		}
		offers = append(offers, offer)
		if len(offers) == alternatives {
			break
		}
	}
	return offers
}

func (s *shape) fits(needs providers.Needs) bool {
	if !s.has(needs.Accelerator) || s.gpus < needs.GPUs {
		return false
	}
	memoryMiB := int64(float64(s.memoryMiB)*usableMemoryFactor) - systemMemoryMiB
	return needs.Memory.CmpInt64(memoryMiB<<20) <= 0 && needs.CPU.Cmp(*resource.NewMilliQuantity(s.vCPUs*1000-systemMilliCPU, resource.DecimalSI)) <= 0
}

func (s *shape) has(gpu string) bool {
	return s.gpu == gpu || gpu == "A10" && s.gpu == "A10G" || gpu == "A100" && strings.HasPrefix(s.gpu, "A100-")
}

// diskGiB rounds up to tens, so that similar Pods share a launch template.
func diskGiB(needs providers.Needs) int32 {
	base := float64(baseDiskGiB)
	if needs.Accelerator != "" {
		base = baseGPUDiskGiB
	}
	size := base + needs.Disk.AsApproximateFloat64()*diskHeadroom/(1<<30)
	return int32(math.Ceil(min(size, 2*maxDiskGiB)/10)) * 10
}
