package planner

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/room"
	"github.com/nebula/nebula/providers"
)

// world plays the parts around Admit: it keeps the line and the holdings from one pass to the next.
type world struct {
	now    time.Time
	pool   Pool
	queues map[string]Queue
	// cloud has the price of one GPU in each region. It rents them in even numbers.
	cloud map[string]providers.Price
	// clusters have the GPUs of each node. The one named "" is this cluster.
	clusters map[string][]int64

	line     []*Ticket
	holdings map[types.UID]*Holding
	tickets  int
}

func newWorld(providerNames ...string) *world {
	w := &world{
		now: now, queues: map[string]Queue{}, holdings: map[types.UID]*Holding{}, clusters: map[string][]int64{},
		cloud: map[string]providers.Price{"us": providers.Dollar},
		pool:  Pool{Spec: &v1alpha1.NodePoolSpec{Strategy: v1alpha1.StrategyOrdered, CapacityTypes: []v1alpha1.CapacityType{onDemand}}},
	}
	for _, name := range providerNames {
		w.pool.Spec.Providers = append(w.pool.Spec.Providers, v1alpha1.PoolProvider{Name: name})
	}
	return w
}

func dollars(amount string) *v1alpha1.Dollars {
	return &v1alpha1.Dollars{IntOrString: intstr.FromString(amount)}
}

// queue adds one with a capability in GPUs.
func (w *world) queue(name string, gpus int64) *v1alpha1.QueueSpec {
	w.queues[name] = Queue{Spec: &v1alpha1.QueueSpec{Weight: 1, Capability: room.Size{GPUs: gpus}.List()}}
	return w.queues[name].Spec
}

// submit puts a Pod in line, or a gang of several. Each is a little younger than the last.
func (w *world) submit(queue string, pods int, gpusEach int64) *Ticket {
	w.tickets++
	t := &Ticket{
		Key: fmt.Sprint("t", w.tickets), Class: fmt.Sprint(pods, "x", gpusEach), Pool: "pool", Queue: queue,
		Created: w.now.Add(time.Duration(w.tickets)), Request: Request{Gang: pods > 1},
	}
	for i := range pods {
		name := fmt.Sprint(t.Key, "-", i)
		pod := Pod{UID: types.UID(name), Guest: name, Class: fmt.Sprint(gpusEach), Needs: providers.Needs{Accelerator: "H100", GPUs: gpusEach}}
		t.Pods, t.Demand = append(t.Pods, pod), t.Demand.Plus(Requested(pod.Size()))
	}
	w.line = append(w.line, t)
	return t
}

func (t *Ticket) GomegaString() string { return t.Key + ": " + t.Class }

func (t *Ticket) split() *Ticket {
	t.Split, t.Class = true, t.Class+" split"
	return t
}

func (w *world) Offers(provider string, needs providers.Needs) []AccountOffers {
	var accounts []AccountOffers
	if provider != v1alpha1.ProviderLocal && provider != "members" {
		for region, price := range w.cloud {
			rented := needs.GPUs + needs.GPUs%2
			accounts = append(accounts, AccountOffers{Offers: []providers.Offer{
				{Region: region, CapacityType: onDemand, Price: price * providers.Price(rented), SpareGPUs: rented - needs.GPUs},
			}})
		}
	}
	for name, gpus := range w.clusters {
		if name == "" && provider == v1alpha1.ProviderLocal || name != "" && provider == "members" {
			offers := []providers.Offer{{Region: name, CapacityType: onDemand, Network: "mesh"}}
			accounts = append(accounts, AccountOffers{Account: name, Offers: offers, Room: room.NewSnapshot(nodes(gpus), nil)})
		}
	}
	slices.SortFunc(accounts, func(a, b AccountOffers) int { return cmp.Compare(a.Offers[0].Region, b.Offers[0].Region) })
	return accounts
}

func nodes(gpus []int64) []*corev1.Node {
	list := make([]*corev1.Node, len(gpus))
	for i, n := range gpus {
		list[i] = &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", i), Labels: map[string]string{v1alpha1.LabelAcceleratorType: "H100"}},
			Status: corev1.NodeStatus{
				Allocatable: room.Size{Pods: 100, GPUs: n}.List(),
				Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			},
		}
	}
	return list
}

func (w *world) tally(counts func(*Holding) bool) (Usage, map[string]int) {
	used, placed := Usage{}, map[string]int{}
	for _, h := range w.holdings {
		if counts(h) {
			used = used.Plus(h.Usage)
			placed[h.Target.Provider]++
		}
	}
	return used, placed
}

func (w *world) state() State {
	pool, queues := w.pool, map[string]Queue{}
	pool.Used, pool.Placed = w.tally(func(*Holding) bool { return true })
	for name, queue := range w.queues {
		queue.Used, _ = w.tally(func(h *Holding) bool { return h.Queue == name })
		queues[name] = queue
	}
	if _, listed := queues[""]; !listed {
		used, _ := w.tally(func(h *Holding) bool { return h.Queue == "" })
		queues[""] = Queue{Tally: Tally{Used: used}}
	}
	return State{Pools: map[string]Pool{"pool": pool}, Queues: queues, Holdings: w.holdings, Market: w, Now: w.now}
}

// pass runs Admit and acts on the verdicts. By the next pass, a minute later, every launch has succeeded.
func (w *world) pass() map[*Ticket]Verdict {
	verdicts := map[*Ticket]Verdict{}
	for i, verdict := range Admit(w.state(), w.line) {
		t := w.line[i]
		verdicts[t], t.Standing = verdict, verdict.Standing
		for member, h := range verdict.Holdings {
			h.Launching = false
			w.holdings[t.Pods[member].UID] = &h
		}
	}
	w.line = slices.DeleteFunc(w.line, w.runs)
	w.now = w.now.Add(time.Minute)
	return verdicts
}

func (w *world) runs(t *Ticket) bool { return w.holdings[t.Pods[0].UID] != nil }

func (w *world) end(t *Ticket) {
	for _, pod := range t.Pods {
		delete(w.holdings, pod.UID)
	}
}

// places returns where each of a ticket's Pods runs, such as "cloud us" or "local node-0".
func (w *world) places(t *Ticket) []string {
	var places []string
	for _, pod := range t.Pods {
		if h := w.holdings[pod.UID]; h != nil {
			places = append(places, h.Target.Provider+" "+h.Target.Region+h.Target.InstanceType)
		}
	}
	return places
}
