//go:build bench

package bench

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

// A trace is invented, and owes nothing to the planner. Its times count from its start.

const (
	day = 24 * time.Hour
	// arrivalsEnd is when Pods stop coming. The market goes on until traceEnd, for those that still wait.
	arrivalsEnd, traceEnd = 7 * day, 9 * day
)

var traceClouds = []string{"cloud-a", "cloud-b", "cloud-c", "cloud-d"}

type trace struct {
	products []*product
	// jobs are in order of arrival.
	jobs []job
}

// product is an offer, and the truth about it.
type product struct {
	v1alpha1.Target
	gpu  string
	gpus int64
	// prices has one for each hour. They change at phase past the hour.
	prices []providers.Price
	phase  time.Duration
	// shortages are the product's own, and outages its region's.
	shortages, outages spells
}

// job is a Pod that runs for a set time, on any of its GPU types.
type job struct {
	arrives, runs time.Duration
	types         []string
	gpus          int64
}

type spell struct{ from, until time.Duration }

// spells are in order, and do not overlap.
type spells []spell

func (s spells) cover(at time.Duration) bool {
	next, starts := slices.BinarySearchFunc(s, at, func(s spell, at time.Duration) int { return cmp.Compare(s.from, at) })
	return starts || next > 0 && at < s[next-1].until
}

func (p *product) inStock(at time.Duration) bool {
	return !p.shortages.cover(at) && !p.outages.cover(at)
}

func (p *product) priceAt(at time.Duration) providers.Price { return p.prices[(at+p.phase)/time.Hour] }

// dice draws the parts of a trace.
type dice struct{ *rand.Rand }

func (d dice) between(low, high float64) float64 { return low + (high-low)*d.Float64() }

func (d dice) about(mean time.Duration) time.Duration {
	return time.Duration(d.ExpFloat64() * float64(mean))
}

func newTrace(seed uint64) trace {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	t := trace{jobs: d.jobs()}
	for _, cloud := range traceClouds {
		cloudMarkup := d.between(0.8, 1.3)
		for r := range 6 {
			site := v1alpha1.Target{Provider: cloud, Account: "1", Region: fmt.Sprint("region-", r)}
			t.products = append(t.products, d.region(site, cloudMarkup*d.between(0.9, 1.25))...)
		}
	}
	return t
}

// region returns what one sells. The cheaper that it is, the more of the time it is sold out.
func (d dice) region(site v1alpha1.Target, markup float64) (products []*product) {
	outages, scarcity := d.spells(0.01, time.Hour), 0.2/(markup*markup)
	for _, gpu := range gpus {
		if d.Float64() < 0.25 {
			continue
		}
		list := gpu.dollars * markup * d.between(0.85, 1.15)
		for _, count := range []int64{1, 4, 8} {
			for _, capacityType := range spotFirst {
				p := &product{Target: site, gpu: gpu.name, gpus: count, outages: outages, phase: time.Duration(d.Int64N(int64(time.Hour)))}
				p.CapacityType, p.InstanceType = capacityType, fmt.Sprintf("%s-x%d", gpu.name, count)
				spot, short := capacityType == v1alpha1.CapacitySpot, scarcity
				if spot {
					short *= 2
				}
				// Some products flicker, and others go for hours.
				p.shortages = d.spells(short, time.Duration(math.Pow(120, d.Float64())*float64(2*time.Minute)))
				p.prices = d.prices(list*float64(count), spot)
				products = append(products, p)
			}
		}
	}
	return products
}

// spells returns some of a mean length that cover about a share of the trace.
func (d dice) spells(share float64, mean time.Duration) (s spells) {
	gap := time.Duration(float64(mean) * (1 - share) / share)
	for at := -day; at < traceEnd; at = s[len(s)-1].until {
		at += d.about(gap)
		s = append(s, spell{at, at + d.about(mean)})
	}
	return s
}

// prices returns the list price for every hour, or for Spot a random walk that is drawn back to a discount on it.
func (d dice) prices(list float64, spot bool) []providers.Price {
	prices := slices.Repeat([]providers.Price{price(list)}, int(traceEnd/time.Hour)+1)
	if spot {
		discount, drift := d.between(0.3, 0.7), 0.0
		for hour := range prices {
			drift = 0.95*drift + 0.05*d.NormFloat64()
			prices[hour] = price(list * min(discount*math.Exp(drift), 1))
		}
	}
	return prices
}

// jobs come about five minutes apart, and one time in ten as a burst of up to 32 alike.
func (d dice) jobs() (jobs []job) {
	for at := time.Duration(0); at < arrivalsEnd; at += d.about(5 * time.Minute) {
		j, copies := job{arrives: at.Truncate(answerTime), gpus: []int64{1, 1, 1, 2, 4, 8}[d.IntN(6)]}, 1
		for _, gpu := range gpus[d.IntN(len(gpus)):] {
			if j.types = append(j.types, gpu.name); d.IntN(2) == 0 {
				break
			}
		}
		if d.IntN(10) == 0 {
			copies += d.IntN(32)
		}
		for range copies {
			j.runs = time.Duration(math.Exp(d.NormFloat64()) * float64(time.Hour))
			jobs = append(jobs, j)
		}
	}
	return jobs
}

// cheapest is the spend of a buyer who knows every true price and shortage, and starts each job as soon as
// anything can run it. Jobs take no stock from each other, so the best for each is the best for all.
func (t trace) cheapest(capacityTypes []v1alpha1.CapacityType) (total float64) {
	for _, j := range t.jobs {
		lowest := providers.PriceUnknown
		for at := j.arrives; lowest == providers.PriceUnknown && at < traceEnd; at += answerTime {
			for _, p := range t.products {
				if p.gpus >= j.gpus && slices.Contains(j.types, p.gpu) && slices.Contains(capacityTypes, p.CapacityType) && p.inStock(at) {
					lowest = min(lowest, p.priceAt(at))
				}
			}
		}
		total += lowest.For(j.runs)
	}
	return total
}
