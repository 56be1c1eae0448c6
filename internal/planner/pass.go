package planner

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nebula/nebula/api/v1alpha1"
)

// pass is one call of Admit.
type pass struct {
	State
	// emptied is rooms as they would be if every holding had ended.
	rooms, emptied *rooms
	pools, queues  map[string]*book
	// outlook is what foresee said of each class, and denied its Wait in each queue. Capacity
	// only shrinks during a pass, so what one ticket is denied, so are all like it.
	outlook map[string]Decision
	denied  map[[2]string]Wait
	// launching is where gangs are getting their instances. It is made on first use.
	launching map[lane]bool
	// granted names the queues that have had something.
	granted []string
}

func newPass(state State) *pass {
	return &pass{
		State: state, rooms: newRooms(state.Holdings), emptied: newRooms(state.Holdings).without(everyHolding),
		pools: map[string]*book{}, queues: map[string]*book{}, outlook: map[string]Decision{}, denied: map[[2]string]Wait{},
	}
}

// lane is capacity that two gangs could each get half of.
type lane struct {
	Site
	accelerator string
}

// consider gives a ticket its turn.
func (p *pass) consider(t *Ticket) Verdict {
	like, standing := [2]string{t.Class, t.Queue}, t.Standing
	if wait, denied := p.denied[like]; denied {
		return Verdict{Wait: wait, Standing: standing}
	}
	if t.Lingering && standing.LingersUntil.IsZero() {
		standing.LingersUntil = p.Now.Add(lingerLimit)
	}
	if t.Lingering && !p.Now.Before(standing.LingersUntil) {
		return Verdict{Wait: beingReleased, Standing: standing}
	}
	verdict, overtaken := p.judge(t, p.pool(t.Pool), p.queue(t.Queue), &standing)
	if t.Lingering {
		verdict.RetryAt = Sooner(verdict.RetryAt, standing.LingersUntil)
	}
	if verdict.Choices == nil {
		p.denied[like] = verdict.Wait
	}
	if overtaken && t.Gang && !t.Standing.Since.IsZero() && p.passedByAnotherQueue(t) {
		standing.Passed = true
	}
	verdict.Standing = standing
	return verdict
}

// judge grants a ticket its places, or keeps capacity for it. It reports whether only later work keeps it out of its pool or cluster.
func (p *pass) judge(t *Ticket, pool, queue *book, standing *Standing) (verdict Verdict, overtaken bool) {
	in := p.input(t, pool, queue)
	if d, over := t.Demand.Exceeds(queue.limit); over {
		return waiting(v1alpha1.ReasonQueued, "%s requests more than the whole %s of %s; ask for less, or have it raised", t.subject(), queue.limit.describe(d), queue.title), false
	}
	if d, over := t.Demand.Exceeds(queue.left); over {
		// Keeping the queue for a ticket that has nowhere to go would idle it.
		if outlook := p.foresee(t, in); outlook.Choices == nil {
			return t.unplaced(outlook, pool, queue), false
		}
		p.keepIn(queue, t.Demand, standing)
		return queue.short(v1alpha1.ReasonQueued, d), false
	}

	decision := Decide(in)
	switch {
	case decision.Choices != nil && t.Lingering:
		p.setAside(t, decision.Choices, pool, queue, standing)
		return Verdict{Wait: beingReleased}, false
	case decision.Choices != nil && p.contested(t, decision.Choices):
		p.setAside(t, decision.Choices, pool, queue, standing)
		return waiting(v1alpha1.ReasonWaitingForGang, "another gang is launching in the same region; gangs take turns, so that neither gets half"), false
	case decision.Choices != nil:
		return p.grant(t, decision.Choices, pool, queue), false
	case decision.Wanted != nil && (!in.Exhausted || decision.Wanted[Hourly] == 0):
		d, _ := decision.Wanted.Exceeds(pool.left)
		verdict = pool.short(v1alpha1.ReasonLimitReached, d)
		verdict.RetryAt = decision.RetryAt
		p.keepIn(queue, *decision.Wanted, standing)
		return verdict, p.keepIn(pool, *decision.Wanted, standing)
	case decision.Full:
		var seats []Holding
		if seats, overtaken = p.keepRoom(in, standing); len(seats) > 0 {
			p.keepIn(queue, t.Demand, standing)
		}
		if rented := usageOf(seats); rented[Instances] > 0 {
			p.keepIn(pool, rented, standing)
		}
	}
	// Nothing is kept in a cloud that has sold out, since no Pod of ours can be waited for.
	return t.unplaced(decision, pool, queue), overtaken
}

func (p *pass) input(t *Ticket, pool, queue *book) Input {
	return Input{
		Request: t.Request, Pool: p.Pools[t.Pool].Spec, Market: p.Market, Blocks: p.Blocks, Now: p.Now, rooms: p.rooms,
		Placed: pool.Placed, Left: &pool.left, Budgeted: pool.budget != nil || queue.budget != nil, Exhausted: pool.exhausted() || queue.exhausted(),
	}
}

// foresee returns what a ticket would get if every holding had ended, and every refusal had expired.
func (p *pass) foresee(t *Ticket, in Input) Decision {
	key := fmt.Sprint(t.Class, in.Budgeted, in.Exhausted)
	if _, known := p.outlook[key]; !known {
		in.Left, in.Blocks, in.History, in.rooms = nil, nil, nil, p.emptied
		p.outlook[key] = Decide(in)
	}
	return p.outlook[key]
}

// setAside keeps what a gang could have now, for the moment that it may launch.
func (p *pass) setAside(t *Ticket, choices []Choice, pool, queue *book, standing *Standing) {
	seats := p.holdings(t, choices)
	for _, h := range seats {
		p.rooms.book(h)
	}
	p.keepIn(pool, usageOf(seats), standing)
	p.keepIn(queue, usageOf(seats), standing)
}

// contested reports whether a gang would race another for the same capacity.
func (p *pass) contested(t *Ticket, choices []Choice) bool {
	if !t.Gang {
		return false
	}
	if p.launching == nil {
		p.launching = map[lane]bool{}
		for _, h := range p.Holdings {
			if h.Launching {
				p.launching[lane{SiteOf(h.Target), h.Accelerator}] = true
			}
		}
	}
	return slices.ContainsFunc(choices, func(c Choice) bool { return p.launching[lane{SiteOf(c.Target), c.Accelerator}] })
}

func (p *pass) holdings(t *Ticket, choices []Choice) []Holding {
	holdings := holdingsOf(t.Pods, choices)
	for i := range holdings {
		h := &holdings[i]
		h.Pool, h.Queue, h.Since, h.Launching = t.Pool, t.Queue, p.Now, t.Gang
	}
	return holdings
}

func (p *pass) grant(t *Ticket, choices []Choice, pool, queue *book) Verdict {
	holdings := p.holdings(t, choices)
	for _, h := range holdings {
		pool.take(h)
		queue.take(h)
		p.rooms.book(h)
		if h.Launching {
			p.launching[lane{SiteOf(h.Target), h.Accelerator}] = true
		}
	}
	if !slices.Contains(p.granted, t.Queue) {
		p.granted = append(p.granted, t.Queue)
	}
	return Verdict{Choices: choices, Holdings: holdings}
}

// unplaced explains a decision in which a budget is spent, or there is no offer.
func (t *Ticket) unplaced(decision Decision, pool, queue *book) Verdict {
	for _, b := range [...]*book{queue, pool} {
		if decision.Wanted != nil && b.exhausted() {
			return b.spent(decision)
		}
	}
	verdict := waiting(v1alpha1.ReasonNoOffer, "NodePool %s has no offer now: %s", t.Pool, strings.Join(decision.Answers, "; "))
	verdict.RetryAt = decision.RetryAt
	return verdict
}

func (t *Ticket) subject() string {
	if t.Gang {
		return "the gang"
	}
	return "the Pod"
}

func waiting(reason, format string, args ...any) Verdict {
	return Verdict{Wait: Wait{Reason: reason, Message: fmt.Sprintf(format, args...)}}
}
