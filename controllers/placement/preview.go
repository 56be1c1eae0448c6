package placement

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/planner"
	"github.com/nebula/nebula/internal/text"
	"github.com/nebula/nebula/providers"
)

const (
	// findingOut is how often a preview looks again at what a new leader does not know yet.
	findingOut = 20 * time.Millisecond
	// These two keep the plans of the most workloads within one object.
	maxLosers, maxLoserMessage = 12, 256
)

// Preview says what would become of Pods that are created now, behind those that wait already. It books and writes nothing.
// Each plan says how many there are of its admitted Pod, and is filled in. The clients may show objects that do not exist yet.
func (r *Reconciler) Preview(ctx context.Context, cached, live client.Client, pods []*corev1.Pod, plans []*v1alpha1.WorkloadPlan) error {
	checker := &Reconciler{
		Client: cached, Live: live, Registry: r.Registry, Policy: r.Policy, Clock: r.Clock,
		market: r.market, watchPodGroups: func() error { return nil },
	}
	var applicants []*applicant
	planOf, leads, now := map[*applicant]*v1alpha1.WorkloadPlan{}, map[types.UID]*v1alpha1.WorkloadPlan{}, r.Clock.Now()
	for i, pod := range pods {
		checked, held, err := checker.checkPatiently(ctx, pod)
		if err != nil {
			return err
		} else if held != nil {
			addWait(plans[i], plans[i].Pods, held.reason, held.message)
			continue
		}
		for n := range int(plans[i].Pods) {
			a := *checked
			// No real Pod has such a name, and they sort in the file's order.
			a.key.Name = fmt.Sprintf("#%03d-%05d", i, n)
			a.UID, a.Guest, a.index, a.created = pod.UID+types.UID(strconv.Itoa(n)), a.key.String(), n, now
			applicants, planOf[&a] = append(applicants, &a), plans[i]
			if n == 0 {
				leads[a.UID] = plans[i]
			}
		}
	}

	entries, strays := lineUp(applicants)
	for _, a := range strays {
		addWait(planOf[a], 1, v1alpha1.ReasonWaitingForGang, fmt.Sprintf(
			"gang %s starts when %d of its Pods exist and agree on their pool, queue, size and splitting", a.gang.Name, a.gang.Size))
	}
	tickets := make([]*planner.Ticket, len(entries))
	for i, e := range entries {
		tickets[i] = e.ticket
	}
	tickets = append(tickets, r.board.line()...)
	state := planner.State{Pools: map[string]planner.Pool{}, Queues: map[string]planner.Queue{}, Market: r.market, Blocks: r.memory.blocklist()}
	for _, t := range tickets {
		(&board{cache: cached}).read(ctx, &state, t)
	}
	r.Ledger.Snapshot(&state)
	verdicts, rivals := planner.Rehearse(state, tickets, func(t *planner.Ticket) bool { return leads[t.Pods[0].UID] != nil })

	for i, e := range entries {
		for member, a := range e.members {
			if v := verdicts[i]; v.Choices == nil {
				addWait(planOf[a], 1, v.Reason, v.Message)
			} else {
				addPlacement(planOf[a], v.Choices[member].Quote(a.Needs.GPUs))
			}
		}
	}
	for t, losers := range rivals {
		addLosers(leads[t.Pods[0].UID], losers, t.Pods[0].Needs.GPUs)
	}
	return nil
}

// checkPatiently is check, once every provider has had its say.
func (r *Reconciler) checkPatiently(ctx context.Context, pod *corev1.Pod) (a *applicant, held *hold, err error) {
	err = wait.PollUntilContextCancel(ctx, findingOut, true, func(ctx context.Context) (_ bool, err error) {
		a, held, err = r.check(ctx, pod, nil)
		return held == nil || held.reason != "", err
	})
	return a, held, err
}

// line returns new tickets for the Pods that wait for their turn.
func (b *board) line() (tickets []*planner.Ticket) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var waiting []*applicant
	for _, a := range b.applicants {
		if a.grant == nil && a.sent == nil {
			waiting = append(waiting, a)
		}
	}
	entries, _ := lineUp(waiting)
	for _, e := range entries {
		e.ticket.Standing = e.members[0].standing
		tickets = append(tickets, e.ticket)
	}
	return tickets
}

// lineUp makes entries of applicants none of whose gangs has begun, and returns those that make no whole gang.
func lineUp(applicants []*applicant) (entries []entry, strays []*applicant) {
	gangs, whole := map[gangKey][]*applicant{}, map[gangKey]bool{}
	for _, a := range applicants {
		key := a.gangKey()
		// A PodGroup's Pods beyond its minMember start one by one.
		if a.gang.Name == "" || a.gang.podGroup && whole[key] {
			entries = append(entries, entry{ticket: newTicket([]*applicant{a}, planner.Request{History: a.history}), members: []*applicant{a}})
		} else if gangs[key] = append(gangs[key], a); len(gangs[key]) == int(a.gang.Size) {
			entries = append(entries, entry{ticket: newTicket(gangs[key], planner.Request{Gang: true, Split: key.Split}), members: gangs[key]})
			gangs[key], whole[key] = nil, true
		}
	}
	for _, members := range gangs {
		strays = append(strays, members...)
	}
	return entries, strays
}

func addWait(plan *v1alpha1.WorkloadPlan, pods int32, reason, message string) {
	message = text.Message(message)
	if i := slices.IndexFunc(plan.Waits, func(w v1alpha1.Wait) bool { return w.Reason == reason && w.Message == message }); i >= 0 {
		plan.Waits[i].Pods += pods
	} else {
		plan.Waits = append(plan.Waits, v1alpha1.Wait{Pods: pods, Reason: reason, Message: message})
	}
}

func addPlacement(plan *v1alpha1.WorkloadPlan, quote v1alpha1.Quote) {
	if len(plan.Placements) == 0 {
		plan.HourlyCost = "0"
	}
	sum, sumErr := providers.ParsePrice(plan.HourlyCost)
	price, priceErr := providers.ParsePrice(quote.HourlyPrice)
	if plan.HourlyCost = ""; sumErr == nil && priceErr == nil {
		plan.HourlyCost = (sum + price).String()
	}
	if i := placedOn(plan, quote); i >= 0 {
		plan.Placements[i].Pods++
	} else {
		plan.Placements = append(plan.Placements, v1alpha1.Placement{Pods: 1, Quote: quote})
	}
}

func placedOn(plan *v1alpha1.WorkloadPlan, quote v1alpha1.Quote) int {
	return slices.IndexFunc(plan.Placements, func(p v1alpha1.Placement) bool { return p.Quote == quote })
}

// addLosers leaves out the offers that a later Pod takes. If there are too many, every provider keeps its best of each capacity type.
func addLosers(plan *v1alpha1.WorkloadPlan, rivals []planner.Rival, gpus int64) {
	rivals = slices.DeleteFunc(rivals, func(r planner.Rival) bool { return placedOn(plan, r.Quote(gpus)) >= 0 })
	best := map[v1alpha1.Target]int{}
	for i, r := range slices.Backward(rivals) {
		best[v1alpha1.Target{Provider: r.Target.Provider, CapacityType: r.Target.CapacityType}] = i
	}
	spare := maxLosers - len(best)
	for i, r := range rivals {
		if best[v1alpha1.Target{Provider: r.Target.Provider, CapacityType: r.Target.CapacityType}] != i {
			if spare--; spare < 0 {
				plan.MoreLosers++
				continue
			}
		}
		plan.Losers = append(plan.Losers, v1alpha1.Loser{Quote: r.Quote(gpus), Why: text.Clip(r.Why, maxLoserMessage)})
	}
}
