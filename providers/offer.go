package providers

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nebula/nebula/api/v1alpha1"
)

// Needs is the hardware that a Pod asks for.
type Needs struct {
	// Accelerator is the GPU type in upper case, or empty for CPU only.
	Accelerator string
	GPUs        int64
	// CPU, Memory and Disk are the Pod's effective requests; zero when it makes none.
	CPU, Memory, Disk resource.Quantity
}

// GPUString returns the type and count, such as H100:8, or nothing for CPU only.
func (n Needs) GPUString() string {
	if n.Accelerator == "" {
		return ""
	}
	return fmt.Sprintf("%s:%d", n.Accelerator, n.GPUs)
}

// Offer is one way to meet some Needs.
type Offer struct {
	Region string
	// Group is the region's group (us, eu, ap, ca, sa), if it has one.
	Group string
	// ByNameOnly keeps the offer from pools that do not name its region.
	ByNameOnly   bool
	CapacityType v1alpha1.CapacityType
	// InstanceType names the shape. A shortage blocks the offers with the same one, so shapes that
	// can run out separately need different names.
	InstanceType string
	Price        Price
	// SpareGPUs counts the instance's GPUs beyond those of the Needs. They are paid for all the same.
	SpareGPUs int64
	// Network is shared by the regions whose instances reach each other, so that a gang can be split over them.
	Network string
	// Unavailable says why the offer cannot be taken just now, such as that its region does not answer.
	Unavailable string
	// Note tells the user how the offer differs from the Needs, such as by having more GPUs.
	Note string
}

// Price is a list price in millionths of a US dollar an hour.
type Price int64

const (
	// Dollar is one US dollar an hour.
	Dollar Price = 1_000_000
	// PriceUnknown ranks after every known price.
	PriceUnknown Price = math.MaxInt64
)

// String returns the price in dollars, such as 3.95 or 0.526, or nothing when it is unknown.
func (p Price) String() string {
	if p == PriceUnknown {
		return ""
	}
	return fmt.Sprintf("%d.%02d", p/Dollar, p%Dollar/10_000) + strings.TrimRight(fmt.Sprintf("%04d", p%10_000), "0")
}

// For returns what the price comes to in a length of time, in dollars.
func (p Price) For(d time.Duration) float64 { return float64(p) / float64(Dollar) * d.Hours() }

// Cents returns an amount of dollars for people to read, such as 3.95.
func Cents(dollars float64) string { return strconv.FormatFloat(dollars, 'f', 2, 64) }

var dollars = regexp.MustCompile(`^([0-9]{1,9})(?:[.]([0-9]{1,6}))?$`)

// ParsePrice reads an amount of dollars, such as 50 or 3.95, exactly.
func ParsePrice(text string) (Price, error) {
	parts := dollars.FindStringSubmatch(text)
	if parts == nil {
		return PriceUnknown, errors.New("must be US dollars below a billion, with at most six decimals, such as 3.95")
	}
	millionths, err := strconv.ParseInt(parts[1]+parts[2]+"000000"[len(parts[2]):], 10, 64)
	return Price(millionths), err
}
