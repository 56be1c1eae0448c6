package planner

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

// Rival is an offer that a pool admits. One that names only its provider stands for a provider with no such offer.
type Rival struct {
	Choice
	// Why says what rules it out, or ranks it after the winner.
	Why string
}

// Rehearse is Admit, which also says of some tickets why the other offers for their first Pod lose, the best first.
func Rehearse(state State, tickets []*Ticket, explain func(*Ticket) bool) ([]Verdict, map[*Ticket][]Rival) {
	p := newPass(state)
	verdicts, rivals := make([]Verdict, len(tickets)), map[*Ticket][]Rival{}
	for i := range p.turns(tickets) {
		t := tickets[i]
		if !explain(t) {
			verdicts[i] = p.consider(t)
			continue
		}
		// Before the ticket's own grant uses anything up.
		in := p.input(t, p.pool(t.Pool), p.queue(t.Queue))
		entrants, absent := in.entrants()
		verdicts[i] = p.consider(t)
		rivals[t] = append(losers(in.Pool, entrants, verdicts[i].Choices), absent...)
	}
	return verdicts, rivals
}

// Quote describes a choice for a Pod with some GPUs. It leaves out the account, which is not a tenant's business.
func (c Choice) Quote(gpus int64) v1alpha1.Quote {
	if c.Target.Region == "" {
		return v1alpha1.Quote{Provider: c.Target.Provider}
	}
	return v1alpha1.Quote{
		Provider: c.Target.Provider, Region: c.Target.Region, InstanceType: c.Target.InstanceType, CapacityType: c.Target.CapacityType,
		Accelerator: providers.Needs{Accelerator: c.Accelerator, GPUs: gpus}.GPUString(), HourlyPrice: c.Price.String(), Note: c.Note,
	}
}

// Survey returns every offer that a pool admits for a Pod, the best first, and why any cannot be taken now.
func Survey(in Input) []Rival {
	in.rooms = newRooms(nil)
	entrants, _ := in.entrants()
	rivals := make([]Rival, len(entrants))
	for i := range entrants {
		rivals[i] = Rival{Choice: entrants[i].choice(), Why: entrants[i].out}
	}
	return rivals
}

// entrant is a candidate, and what rules it out if anything does.
type entrant struct {
	candidate
	out string
}

// entrants returns the candidates in their order of rank, and the providers that have none.
func (in *Input) entrants() (entrants []entrant, absent []Rival) {
	s, pod := newSearch(in), &in.Pods[0]
	for c := range s.candidates(pod) {
		if c.snapshot != nil {
			c.node, c.room = s.rooms.sheet(c).Find(s.roomRequest(pod, c))
		}
		entrants = append(entrants, entrant{candidate: *c, out: in.obstacle(pod, c)})
	}
	slices.SortStableFunc(entrants, func(a, b entrant) int { return compare(in.Pool.Strategy, &a.candidate, &b.candidate) })
	for _, answer := range s.answers {
		absent = append(absent, Rival{Choice: Choice{Target: v1alpha1.Target{Provider: answer.provider}}, Why: answer.why})
	}
	return entrants, absent
}

// obstacle asks a search of its own, which then has only this candidate's answer.
func (in *Input) obstacle(pod *Pod, c *candidate) string {
	s := newSearch(in)
	switch serves := s.serves(pod, c, len(in.Pods)); {
	case serves && c.snapshot != nil && c.room < int64(len(in.Pods)):
		return fmt.Sprintf("room for only %d of the gang's %d Pods", c.room, len(in.Pods))
	case serves:
		return ""
	case len(s.answers) > 0:
		return strings.Replace(s.answers[0].why, "some offers cost", "costs", 1)
	case in.Exhausted:
		return "a budget is spent"
	}
	d, _ := s.why.Wanted.Exceeds(*in.Left)
	return "too little is left of the pool's " + s.limit.describe(d)
}

// losers words each entrant's loss. With no winner, those that nothing rules out have not lost.
func losers(pool *v1alpha1.NodePoolSpec, entrants []entrant, won []Choice) (rivals []Rival) {
	winner := slices.IndexFunc(entrants, func(e entrant) bool { return len(won) > 0 && e.stands(won[0]) })
	for i := range entrants {
		e := &entrants[i]
		switch {
		case slices.ContainsFunc(won, e.stands):
		case e.out != "":
			rivals = append(rivals, Rival{Choice: e.choice(), Why: e.out})
		case winner >= 0:
			rivals = append(rivals, Rival{Choice: e.choice(), Why: e.behind(pool, &entrants[winner].candidate)})
		case len(won) == 0:
			rivals = append(rivals, Rival{Choice: e.choice(), Why: "the workload would wait for another reason"})
		}
	}
	return rivals
}

// stands reports whether a choice is of this candidate. On real nodes, any node will do.
func (c *candidate) stands(choice Choice) bool {
	return c.accelerator == choice.Accelerator && (c.target() == choice.Target || c.local() && choice.Target.Provider == c.provider)
}

// behind names the first of compare's orders in which a candidate follows the winner.
func (c *candidate) behind(pool *v1alpha1.NodePoolSpec, winner *candidate) string {
	dearer := "its price is not known"
	if c.price != providers.PriceUnknown {
		dearer = "costs $" + (c.price - winner.price).String() + " an hour more"
	}
	switch {
	case compare(pool.Strategy, c, winner) < 0:
		return "it does not suit every Pod of the gang"
	case c.overflow != winner.overflow:
		return "the pool fills this cluster's own nodes first"
	case c.tier != winner.tier:
		return fmt.Sprintf("the pool's capacityTypes put %s first", winner.offer.CapacityType)
	case pool.Strategy == v1alpha1.StrategyLowestPrice && c.price != winner.price:
		return dearer
	case pool.Strategy == v1alpha1.StrategyWeighted && c.position != winner.position:
		return "by the pool's weights, this Pod falls to " + winner.provider
	case c.position != winner.position:
		return "the pool lists " + winner.provider + " first"
	case c.region != winner.region:
		return "the pool lists region " + winner.offer.Region + " first"
	case c.gpuType != winner.gpuType:
		return "the Pod prefers " + winner.accelerator
	case c.price != winner.price:
		return dearer
	case c.room != winner.room:
		return winner.offer.Region + " has more room"
	}
	return "it is as good, and the first of equals is taken"
}
