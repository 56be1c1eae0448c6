package aws

import (
	"strings"

	"github.com/nebula/nebula/providers"
)

// Linux on-demand prices in us-east-1, in US dollars an hour, as reported from July to October 2026.
// They stand in, in every region, while the Pricing API does not answer.
var (
	gpuPrices = map[string]float64{
		"g4dn.xlarge": 0.526, "g4dn.2xlarge": 0.752, "g4dn.4xlarge": 1.204, "g4dn.8xlarge": 2.176,
		"g4dn.12xlarge": 3.912, "g4dn.16xlarge": 4.352, "g4dn.metal": 7.824,

		"g5.xlarge": 1.006, "g5.2xlarge": 1.212, "g5.4xlarge": 1.624, "g5.8xlarge": 2.448,
		"g5.12xlarge": 5.672, "g5.16xlarge": 4.096, "g5.24xlarge": 8.144, "g5.48xlarge": 16.288,

		"g6.xlarge": 0.8048, "g6.2xlarge": 0.9776, "g6.4xlarge": 1.3232, "g6.8xlarge": 2.0144,
		"g6.12xlarge": 4.6016, "g6.16xlarge": 3.3968, "g6.24xlarge": 6.6752, "g6.48xlarge": 13.3504,

		"g6e.xlarge": 1.861, "g6e.2xlarge": 2.24208, "g6e.4xlarge": 3.00424, "g6e.8xlarge": 4.52856,
		"g6e.12xlarge": 10.49264, "g6e.16xlarge": 7.57719, "g6e.24xlarge": 15.06559, "g6e.48xlarge": 30.13118,

		"p3.2xlarge": 3.06, "p3.8xlarge": 12.24, "p3.16xlarge": 24.48, "p3dn.24xlarge": 31.212,
		"p4d.24xlarge": 21.95764, "p4de.24xlarge": 27.44705,
		"p5.4xlarge": 6.88, "p5.48xlarge": 55.04, "p5en.48xlarge": 63.296, "p6-b200.48xlarge": 113.9328,
	}
	// vCPUPrices are by family, within which the price is proportional to the size.
	vCPUPrices = map[string]float64{
		"c5": 0.0425, "c6a": 0.03825, "c6i": 0.0425, "c7i": 0.044625,
		"m5": 0.048, "m6a": 0.0432, "m6i": 0.048, "m7i": 0.0504,
		"r5": 0.063, "r6a": 0.0567, "r6i": 0.063, "r7i": 0.06615,
	}
)

// What comes with an instance, at the rates of us-east-1 in October 2026, in US dollars an hour.
const (
	gp3GiBPrice        = 0.08 / 730
	publicAddressPrice = 0.005
)

// extras returns the price of an instance's disk and public address.
func (r *region) extras(needs providers.Needs) providers.Price {
	price := dollars(gp3GiBPrice * float64(diskGiB(needs)))
	if !r.settings.PrivateAddress {
		price += dollars(publicAddressPrice)
	}
	return price
}

func builtInPrice(s *shape) providers.Price {
	family, _, _ := strings.Cut(s.name, ".")
	if price, ok := gpuPrices[s.name]; ok {
		return dollars(price)
	}
	if price, ok := vCPUPrices[family]; ok {
		return dollars(price * float64(s.vCPUs))
	}
	return providers.PriceUnknown
}
