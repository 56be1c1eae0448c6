package planner

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/room"
)

// Holding is capacity that a Pod has, or has been promised.
type Holding struct {
	Pool, Queue string
	Guest       string
	Target      v1alpha1.Target
	Accelerator string
	Usage       Usage
	// Since is when it was granted.
	Since time.Time
	// Launching means that it is for a member of a gang, and is not held yet.
	Launching bool
}

func (h *Holding) booking() room.Booking {
	booking := room.Booking{Guest: h.Guest, Request: room.Request{Size: h.Usage.Size(), Accelerator: h.Accelerator}}
	if h.Target.Provider == v1alpha1.ProviderLocal {
		booking.Node = h.Target.InstanceType
	}
	return booking
}

// rooms are the clusters' nodes with every holding booked. A cluster's sheet is made on first use.
type rooms struct {
	holdings map[types.UID]*Holding
	// granted are the holdings that this pass has added.
	granted []Holding
	// ended, if set, picks the holdings to leave out.
	ended  func(*Holding) bool
	sheets map[Site]*room.Sheet
}

func newRooms(holdings map[types.UID]*Holding) *rooms {
	return &rooms{holdings: holdings, sheets: map[Site]*room.Sheet{}}
}

func everyHolding(*Holding) bool { return true }

// without returns the rooms as they would be if some holdings had ended.
func (r *rooms) without(ended func(*Holding) bool) *rooms {
	other := newRooms(r.holdings)
	other.ended, other.granted = ended, slices.DeleteFunc(slices.Clone(r.granted), func(h Holding) bool { return ended(&h) })
	return other
}

func (r *rooms) sheet(c *candidate) *room.Sheet {
	site := c.site()
	if sheet := r.sheets[site]; sheet != nil {
		return sheet
	}
	var (
		staying []*Holding
		leaving []string
	)
	for _, h := range r.holdings {
		switch {
		case SiteOf(h.Target) != site:
		case r.ended != nil && r.ended(h):
			leaving = append(leaving, h.Guest)
		default:
			staying = append(staying, h)
		}
	}
	r.sheets[site] = c.snapshot.Open(inOrder(staying), leaving)
	for i := range r.granted {
		if SiteOf(r.granted[i].Target) == site {
			r.sheets[site].Book(r.granted[i].booking())
		}
	}
	return r.sheets[site]
}

// inOrder makes the bookings as they were first made, so that the answer does not depend on a map's order.
func inOrder(holdings []*Holding) []room.Booking {
	slices.SortFunc(holdings, func(a, b *Holding) int {
		return cmp.Or(a.Since.Compare(b.Since), compareSizes(b.Usage.Size(), a.Usage.Size()), cmp.Compare(a.Guest, b.Guest))
	})
	bookings := make([]room.Booking, len(holdings))
	for i, h := range holdings {
		bookings[i] = h.booking()
	}
	return bookings
}

func (r *rooms) book(h Holding) {
	r.granted = append(r.granted, h)
	if sheet := r.sheets[SiteOf(h.Target)]; sheet != nil {
		sheet.Book(h.booking())
	}
}

// overbook takes the room that a holding gets on other sheets, although it is not free yet on these.
func (r *rooms) overbook(h Holding, other *rooms) {
	site, booking := SiteOf(h.Target), h.booking()
	if r.sheets[site] != nil && other.sheets[site] != nil {
		booking.Node = other.sheets[site].Book(booking)
		r.sheets[site].Book(booking)
	}
}

// within leaves at a site only the room that other sheets have too.
func (r *rooms) within(other *rooms, site Site) {
	if r.sheets[site] != nil && other.sheets[site] != nil {
		r.sheets[site].Within(other.sheets[site])
	}
}

func holdingsOf(pods []Pod, choices []Choice) []Holding {
	holdings := make([]Holding, len(choices))
	for i, c := range choices {
		holdings[i] = Holding{Guest: pods[i].Guest, Target: c.Target, Accelerator: c.Accelerator, Usage: Charge(pods[i].Size(), c.Target.Provider, c.SpareGPUs, c.Price)}
	}
	return holdings
}

func usageOf(holdings []Holding) (total Usage) {
	for _, h := range holdings {
		total = total.Plus(h.Usage)
	}
	return total
}
