package modal

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

// AnyRegion leaves the choice to Modal, which costs least and has the most room.
const AnyRegion = "any"

var (
	broadRegions  = []string{"us", "eu", "ap", "uk", "ca", "me", "sa", "af", "mx"}
	narrowRegions = []string{
		"us-east", "us-central", "us-south", "us-west", "eu-west", "eu-north", "eu-south",
		"ap-northeast", "ap-southeast", "ap-south", "ap-melbourne", "jp", "au",
	}
	gpuAliases = map[string]string{"A10G": "A10", "A100": "A100-40GB"}
)

const (
	minMilliCores = 125
	minMemoryMiB  = 128
	// These two keep a request within the protocol's numbers. Modal's own limits are lower.
	maxVCPUs  = 1 << 10
	maxMemory = 1 << 44
	maxDisk   = 512 << 30
)

// gpuType returns Modal's name for a GPU.
func gpuType(name string) string {
	name = strings.ToUpper(name)
	return cmp.Or(gpuAliases[name], name)
}

func maxGPUs(gpu string) int64 {
	if gpu == "A10" {
		return 4
	}
	return 8
}

// milliCores converts vCPUs to Modal's physical cores, each of which is two.
func milliCores(cpu resource.Quantity) uint32 {
	return uint32(max(minMilliCores, math.Ceil(min(float64(cpu.MilliValue()), maxVCPUs*1000)/2)))
}

func mebibytes(memory resource.Quantity) uint32 {
	return uint32(max(minMemoryMiB, math.Ceil(min(float64(memory.Value()), maxMemory)/(1<<20))))
}

// Accelerators implements providers.Cataloger.
func (p *provider) Accelerators() []string { return slices.Collect(maps.Keys(p.settings.prices.gpus)) }

// Offers implements providers.Instances.
func (p *provider) Offers(needs providers.Needs) []providers.Offer {
	if needs.CPU.CmpInt64(maxVCPUs) > 0 || needs.Memory.CmpInt64(maxMemory) > 0 || needs.Disk.CmpInt64(maxDisk) > 0 {
		return nil
	}
	prices := p.settings.prices
	shape := "cpu"
	dollars := prices.cpuCore*float64(milliCores(needs.CPU))/1000 + prices.memoryGiB*float64(mebibytes(needs.Memory))/1024
	if needs.Accelerator != "" {
		gpu := gpuType(needs.Accelerator)
		each, sold := prices.gpus[gpu]
		if !sold || needs.GPUs < 1 || needs.GPUs > maxGPUs(gpu) {
			return nil
		}
		shape = fmt.Sprintf("%s:%d", gpu, needs.GPUs)
		dollars += each * float64(needs.GPUs)
	}

	offers := make([]providers.Offer, 0, 1+len(broadRegions)+len(narrowRegions))
	add := func(factor float64, regions ...string) {
		for _, region := range regions {
			offers = append(offers, providers.Offer{
				Region: region,
				// A pinned region is a dearer part of AnyRegion, so it is no place to fail over to unasked.
				ByNameOnly:   region != AnyRegion,
				CapacityType: v1alpha1.CapacityOnDemand,
				InstanceType: shape,
				Price:        providers.Price(math.Round(dollars * factor * float64(providers.Dollar))),
			})
		}
	}
	add(1, AnyRegion)
	add(prices.broadRegionFactor, broadRegions...)
	add(prices.narrowRegionFactor, narrowRegions...)
	return offers
}
