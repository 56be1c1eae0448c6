package planner

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nebula/nebula/internal/room"
	"github.com/nebula/nebula/providers"
)

// option is a venue that has an offer for every member.
type option struct {
	// candidate ranks the option, at the members' total price.
	candidate
	seats []*candidate
}

func (s *search) forGang() Decision {
	decision := s.bestVenue()
	if decision.Choices == nil && len(s.History) > 0 {
		// At each venue an untried offer hides those that were tried, which may be the only ones that the gang can afford.
		s.forgiving = true
		return s.bestVenue()
	}
	return decision
}

func (s *search) bestVenue() Decision {
	options := s.options()
	slices.SortStableFunc(options, func(a, b *option) int { return compare(s.Pool.Strategy, &a.candidate, &b.candidate) })
	for i, o := range options {
		if choices := s.seat(options[i : i+1]); choices != nil {
			return Decision{Choices: choices}
		}
		// A split is tried once the last of a network's clusters has proved too small by itself.
		if !s.Split || slices.ContainsFunc(options[i+1:], o.joins) {
			continue
		}
		if joined := slices.DeleteFunc(slices.Clone(options), func(other *option) bool { return !o.joins(other) }); len(joined) > 1 {
			if choices := s.seat(joined); choices != nil {
				return Decision{Choices: choices}
			}
		}
	}
	return s.why
}

func (o *option) joins(other *option) bool {
	return o.offer.Network != "" && o.offer.Network == other.offer.Network && o.provider == other.provider && o.tier == other.tier && o.gpuType == other.gpuType
}

// options returns the venues that could take the whole gang now, if they had room.
func (s *search) options() []*option {
	menus, widest := s.menus(), 0
	for i := range s.Pods {
		if len(s.Pods[i].Alternatives) > len(s.Pods[widest].Alternatives) {
			widest = i
		}
	}

	var options []*option
venues:
	for _, lead := range menus[widest].entries {
		o, open, charge := &option{candidate: lead.candidate, seats: make([]*candidate, len(menus))}, true, Usage{}
		o.price = 0
		var e *menuEntry
		for i, m := range menus {
			if i == 0 || m != menus[i-1] {
				own := lead.venue()
				own.gpuType = min(own.gpuType, len(s.Pods[i].Alternatives))
				if e = m.at[own]; e == nil {
					s.sayOf(own.Provider, "some regions have no offer for one of the gang's Pods")
					continue venues
				}
			}
			o.seats[i], open, charge = &e.candidate, open && e.open, charge.Plus(e.charge())
			o.lastTried, o.price = max(o.lastTried, e.lastTried), addPrices(o.price, e.price)
		}
		if !s.withinLimits(o.provider, charge) || !open {
			continue
		}
		if o.snapshot != nil {
			_, o.room = s.rooms.sheet(&o.candidate).Find(s.roomRequest(&s.Pods[widest], &o.candidate))
		}
		options = append(options, o)
	}
	return options
}

func addPrices(a, b providers.Price) providers.Price {
	if a == providers.PriceUnknown || b == providers.PriceUnknown {
		return providers.PriceUnknown
	}
	return a + b
}

// seat gives each member the first of some options that has room for it. It returns nil unless all fit.
func (s *search) seat(options []*option) []Choice {
	sheets := make([]*room.Sheet, len(options))
	for i := range options {
		if options[i].snapshot != nil {
			sheets[i] = s.rooms.sheet(&options[i].candidate).Clone()
		}
	}
	choices, charge := make([]Choice, len(s.Pods)), Usage{}
members:
	for _, member := range largestFirst(options[0].seats) {
		for i, o := range options {
			c := *o.seats[member]
			if sheets[i] != nil {
				request := s.roomRequest(&s.Pods[member], &c)
				if c.node, c.room = sheets[i].Find(request); c.room == 0 {
					continue
				}
				sheets[i].Book(room.Booking{Node: c.node, Request: request})
			}
			choices[member], charge = c.choice(), charge.Plus(c.charge())
			continue members
		}
		s.full(&options[0].candidate, fmt.Sprintf("all %d Pods of the gang", len(s.Pods)))
		return nil
	}
	if !s.affordable(charge) {
		return nil
	}
	return choices
}

// largestFirst returns the members in the order in which to seat them, so that small ones do not break up a large one's node.
func largestFirst(seats []*candidate) []int {
	members := make([]int, len(seats))
	for i := range members {
		members[i] = i
	}
	slices.SortStableFunc(members, func(a, b int) int { return compareSizes(seats[b].size, seats[a].size) })
	return members
}

func compareSizes(a, b room.Size) int {
	return cmp.Or(cmp.Compare(a.GPUs, b.GPUs), cmp.Compare(a.MilliCPU, b.MilliCPU), cmp.Compare(a.Memory, b.Memory))
}
