package planner

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/room"
	"github.com/nebula/nebula/providers"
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
	// emptiedAt, if set, leaves out the holdings from before it, as if their Pods had ended.
	emptiedAt time.Time
	sheets    map[Site]*room.Sheet
}

func newRooms(holdings map[types.UID]*Holding, emptiedAt time.Time) *rooms {
	return &rooms{holdings: holdings, emptiedAt: emptiedAt, sheets: map[Site]*room.Sheet{}}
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
		case h.Since.Before(r.emptiedAt):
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
	slices.SortFunc(holdings, func(a, b *Holding) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Guest, b.Guest)) })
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

// keep reserves for a request the room that it would get once the holdings from before a time have
// ended. It reports false if there would be none even then.
func (r *rooms) keep(in Input, since time.Time) bool {
	future := newRooms(r.holdings, since)
	future.granted = slices.Clone(r.granted)
	// The sheets must be of the same snapshots as ours, whatever the clusters have done since.
	in.Market, in.rooms = steadyMarket{in.Market, r}, future
	choices := Decide(in).Choices
	for i, choice := range choices {
		future.book(choice.holding(&in.Pods[i]))
	}
	for _, choice := range choices {
		if site := SiteOf(choice.Target); r.sheets[site] != nil && future.sheets[site] != nil {
			r.sheets[site].Within(future.sheets[site])
		}
	}
	return choices != nil
}

type steadyMarket struct {
	Market
	*rooms
}

func (m steadyMarket) Offers(provider string, needs providers.Needs) []AccountOffers {
	accounts := slices.Clone(m.Market.Offers(provider, needs))
	for site, sheet := range m.sheets {
		for i := range accounts {
			if site.Provider == provider && site.Account == accounts[i].Account {
				accounts[i].Room = sheet.Snapshot
			}
		}
	}
	return accounts
}

func (c Choice) holding(pod *Pod) Holding {
	return Holding{Guest: pod.Guest, Target: c.Target, Accelerator: c.Accelerator, Usage: Charge(pod.Size(), c.Target.Provider, c.SpareGPUs, c.Price)}
}
