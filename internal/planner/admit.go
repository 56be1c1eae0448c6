package planner

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula/nebula/api/v1alpha1"
)

// Ticket is a Request that waits its turn.
type Ticket struct {
	Request
	// Key is unique, and settles ties.
	Key string
	// Class is the same for tickets that would get the same Decision.
	Class string
	// Queue is empty for Pods that name none.
	Pool, Queue string
	Priority    int32
	Created     time.Time
	// Demand is what the Pods request together.
	Demand Usage
	// Lingering marks a gang whose last instances are still being released.
	Lingering bool
	Standing  Standing
}

// Tally is what a pool or a queue holds and has spent.
type Tally struct {
	Used Usage
	// Placed counts its holdings by provider.
	Placed map[string]int
	// ExhaustedUntil is the end of the period, while the budget is spent.
	ExhaustedUntil time.Time
}

// Pool is a NodePool as Admit sees it.
type Pool struct {
	Spec *v1alpha1.NodePoolSpec
	Tally
}

// Queue is a Queue as Admit sees it.
type Queue struct {
	Spec *v1alpha1.QueueSpec
	Tally
}

// State is everything that admission depends on, besides the tickets.
type State struct {
	Pools    map[string]Pool
	Queues   map[string]Queue
	Holdings map[types.UID]*Holding
	Market   Market
	Blocks   Blocks
	Now      time.Time
}

// Wait says why a ticket gets nothing yet. It has no running totals in it, so it stays the same while others come and go.
type Wait struct {
	Reason, Message string
	// RetryAt is when time alone may change that, or zero.
	RetryAt time.Time
}

var beingReleased = Wait{Reason: v1alpha1.ReasonWaitingForGang, Message: "the instances of the gang's last attempt are being released"}

// Sooner returns the earlier of two times to retry at, where zero is never.
func Sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Verdict is a Choice and a Holding for each of a ticket's Pods, or else a Wait.
type Verdict struct {
	Choices  []Choice
	Holdings []Holding
	Wait
	Standing Standing
}

// Admit returns a Verdict for each ticket, in the same order. A ticket whose pool or queue is missing gets an empty one.
//
// Tickets take turns by their queue's priority, then its share of what is held, then their own priority,
// then age. The first that does not fit has capacity kept for it, and later ones fill only the gaps.
func Admit(state State, tickets []*Ticket) []Verdict {
	p := newPass(state)
	verdicts := make([]Verdict, len(tickets))
	for i := range p.turns(tickets) {
		verdicts[i] = p.consider(tickets[i])
	}
	return verdicts
}
