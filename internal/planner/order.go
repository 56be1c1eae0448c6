package planner

import (
	"cmp"
	"iter"
	"slices"
)

// line is one queue's tickets that have not had their turn, as indexes.
type line struct {
	priority int32
	weight   int64
	book     *book
	waiting  []int
}

// turns yields the index of each ticket when its turn comes. What a ticket is granted counts before the next is chosen.
func (p *pass) turns(tickets []*Ticket) iter.Seq[int] {
	byQueue := map[string]*line{}
	var lines []*line
	for i, t := range tickets {
		spec := p.queueSpec(t.Queue)
		if spec == nil || p.Pools[t.Pool].Spec == nil {
			continue
		}
		if byQueue[t.Queue] == nil {
			byQueue[t.Queue] = &line{priority: spec.Priority, weight: int64(max(spec.Weight, 1)), book: p.queue(t.Queue)}
			lines = append(lines, byQueue[t.Queue])
		}
		byQueue[t.Queue].waiting = append(byQueue[t.Queue].waiting, i)
	}
	byTicket := func(a, b int) int { return compareTickets(tickets[a], tickets[b]) }
	byLine := func(a, b *line) int {
		passed := compareBools(tickets[b.waiting[0]].Standing.Passed, tickets[a.waiting[0]].Standing.Passed)
		if order := cmp.Or(cmp.Compare(b.priority, a.priority), passed, compareShares(a, b)); order != 0 {
			return order
		}
		return byTicket(a.waiting[0], b.waiting[0])
	}
	for _, l := range lines {
		slices.SortFunc(l.waiting, byTicket)
	}
	slices.SortFunc(lines, byLine)

	return func(yield func(int) bool) {
		for len(lines) > 0 && yield(lines[0].waiting[0]) {
			next := lines[0]
			if next.waiting = next.waiting[1:]; len(next.waiting) == 0 {
				lines = lines[1:]
				continue
			}
			at, _ := slices.BinarySearchFunc(lines[1:], next, byLine)
			copy(lines, lines[1:at+1])
			lines[at] = next
		}
	}
}

// compareShares puts first the queue that holds the least for its weight: of GPUs, then of CPU, then of Pods.
func compareShares(a, b *line) int {
	for _, d := range [...]Dimension{GPUs, MilliCPU, Pods} {
		if order := cmp.Compare(float64(a.book.Used[d])*float64(b.weight), float64(b.book.Used[d])*float64(a.weight)); order != 0 {
			return order
		}
	}
	return 0
}

func compareTickets(a, b *Ticket) int {
	if order := cmp.Or(cmp.Compare(b.Priority, a.Priority), a.Created.Compare(b.Created)); order != 0 {
		return order
	}
	return cmp.Compare(a.Key, b.Key)
}
