package kubernetes

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/nebula/nebula/providers"
)

const (
	maxUnitPrice = 1000
	// maxPrice keeps the price of an absurd request from overflowing.
	maxPrice = 1e9
)

// prices are what the administrator says that a member costs, in US dollars an hour.
type prices struct {
	cpuCore, memoryGiB float64
	// coversCPU is false when only GPUs have a price, so that a Pod without one does not pass for free.
	coversCPU bool
	gpus      map[string]float64
}

// parsePrices reads YAML or JSON.
func parsePrices(text string) (prices, error) {
	var given struct {
		CPUCore   json.RawMessage            `json:"cpuCore"`
		MemoryGiB json.RawMessage            `json:"memoryGiB"`
		GPUs      map[string]json.RawMessage `json:"gpus"`
	}
	if err := yaml.UnmarshalStrict([]byte(text), &given); err != nil {
		return prices{}, fmt.Errorf("%s takes cpuCore, memoryGiB and a map gpus: %w", settingPrices, err)
	}
	var err error
	read := func(key string, raw json.RawMessage) (float64, bool) {
		if raw == nil || string(raw) == "null" {
			return 0, false
		}
		// Helm's --set makes strings of fractions.
		dollars, parseErr := strconv.ParseFloat(strings.Trim(string(raw), `" `), 64)
		if parseErr != nil || math.IsNaN(dollars) || dollars < 0 || dollars > maxUnitPrice {
			err = fmt.Errorf("%s.%s must be US dollars an hour, from 0 to %d, such as 2.5", settingPrices, key, maxUnitPrice)
		}
		return dollars, true
	}
	cpuCore, hasCPU := read("cpuCore", given.CPUCore)
	memoryGiB, hasMemory := read("memoryGiB", given.MemoryGiB)
	p := prices{cpuCore: cpuCore, memoryGiB: memoryGiB, coversCPU: hasCPU || hasMemory, gpus: map[string]float64{}}
	for _, name := range slices.Sorted(maps.Keys(given.GPUs)) {
		dollars, ok := read("gpus."+name, given.GPUs[name])
		if !ok {
			continue
		}
		if _, twice := p.gpus[strings.ToUpper(name)]; twice {
			return prices{}, fmt.Errorf("%s.gpus.%s is given twice, in different letter cases; remove one", settingPrices, name)
		}
		p.gpus[strings.ToUpper(name)] = dollars
	}
	return p, err
}

func (p prices) of(needs providers.Needs) providers.Price {
	dollars, known := 0.0, p.coversCPU
	if needs.Accelerator != "" {
		dollars, known = p.gpus[needs.Accelerator]
		dollars *= float64(needs.GPUs)
	}
	dollars += p.cpuCore*needs.CPU.AsApproximateFloat64() + p.memoryGiB*needs.Memory.AsApproximateFloat64()/(1<<30)
	if !known || math.IsNaN(dollars) || dollars > maxPrice {
		return providers.PriceUnknown
	}
	return providers.Price(math.Round(dollars * float64(providers.Dollar)))
}
