package planner

import (
	"slices"
	"time"

	"github.com/nebula/nebula/providers"
)

// Capacity is kept for a ticket that is first in line, in two stages. While work from before its time is in the
// way, later work may have what the ticket will not need. Once only later work is in the way, that is not
// replaced as it ends. The ticket thus outlasts any stream of small work, even beside a Pod that never ends.

// Standing is what a ticket has earned by waiting. Each Verdict returns it, for the next pass.
type Standing struct {
	// Since is when capacity was first kept for the ticket, or zero.
	Since time.Time
	// Passed marks a gang that would have started but for another queue's turn. It does not give way to that again.
	Passed bool
	// LingersUntil is when a gang whose last instances will not end has nothing kept for it any more.
	LingersUntil time.Time
}

// lingerLimit is longer than a cloud takes to end an instance, and far shorter than an outage can be.
const lingerLimit = 10 * time.Minute

// since returns the time that parts older work from later.
func (p *pass) since(s *Standing) time.Time {
	if s.Since.IsZero() {
		return p.Now
	}
	return s.Since
}

// keepIn keeps capacity in a pool or a queue, unless that is being done for another ticket.
// It reports whether only later work is in the way there.
func (p *pass) keepIn(b *book, wanted Usage, s *Standing) (overtaken bool) {
	if b.kept || b.limit == Unlimited {
		return false
	}
	s.Since = p.since(s)
	var older Usage
	for _, h := range p.Holdings {
		if b.owns(h) && h.Since.Before(s.Since) {
			older = older.Plus(h.Usage)
		}
	}
	spare := b.limit.Minus(b.Used).Minus(wanted)
	_, obstructed := wanted.Exceeds(b.limit.Minus(older))
	if obstructed {
		spare = spare.Plus(older)
	}
	b.kept, b.left = true, b.left.atMost(spare)
	return !obstructed
}

// keepRoom keeps nodes of a cluster, and returns the seats on them. There are none if even every holding's end would leave too few.
func (p *pass) keepRoom(in Input, s *Standing) (seats []Holding, overtaken bool) {
	since := p.since(s)
	// The sheets must be of the same snapshots as the pass's own, whatever the clusters have done since.
	in.Left, in.Market = nil, steadyMarket{in.Market, p.rooms}
	seat := func(ended func(*Holding) bool) (*rooms, []Holding) {
		in.rooms = p.rooms.without(ended)
		return in.rooms, holdingsOf(in.Pods, Decide(in).Choices)
	}

	if past, seats := seat(func(h *Holding) bool { return !h.Since.Before(since) }); len(seats) > 0 {
		for _, h := range seats {
			p.rooms.overbook(h, past)
		}
		s.Since = since
		return seats, true
	}
	future, seats := seat(func(h *Holding) bool { return h.Since.Before(since) })
	if len(seats) == 0 {
		// Work that outranks the ticket has taken what was kept for it, so it begins again.
		if future, seats = seat(everyHolding); len(seats) == 0 {
			return nil, false
		}
		since = p.Now
	}
	for _, h := range seats {
		future.book(h)
	}
	for _, h := range seats {
		p.rooms.within(future, SiteOf(h.Target))
	}
	s.Since = since
	return seats, false
}

// passedByAnotherQueue reports whether one has been granted something in this pass.
func (p *pass) passedByAnotherQueue(t *Ticket) bool {
	return slices.ContainsFunc(p.granted, func(queue string) bool { return queue != t.Queue })
}

// steadyMarket answers with the snapshots that some rooms were opened on.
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
