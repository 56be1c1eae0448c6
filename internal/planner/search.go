package planner

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/room"
	"github.com/nebula/nebula/providers"
)

// search is one decision under way. Each check that fails notes why, for the case that no offer passes.
type search struct {
	*Input
	limit    Usage
	maxPrice *providers.Price
	// inDollars means that some limit is in dollars.
	inDollars bool
	// forgiving ranks an offer that has been tried like any other.
	forgiving bool

	// why is the Decision if no offer passes, and answers are the parts of its Answers.
	why     Decision
	answers []answer
	said    map[remark]bool
}

type answer struct{ provider, why string }

// remark stands for an answer that has been given, so that it is not worded again for each offer.
type remark struct {
	about v1alpha1.Target
	kind  string
}

func newSearch(in *Input) *search {
	s := &search{Input: in, limit: PoolLimit(in.Pool), said: map[remark]bool{}}
	if limits := in.Pool.Limits; limits != nil && limits.MaxInstancePrice != nil {
		s.maxPrice = new(Amount(*limits.MaxInstancePrice))
	}
	s.inDollars = in.Budgeted || s.maxPrice != nil || s.limit[Hourly] != unlimited
	return s
}

// say notes an answer once, and returns false for the check that failed.
func (s *search) say(about v1alpha1.Target, kind string, words func() string) bool {
	if key := (remark{about, kind}); !s.said[key] {
		s.said[key] = true
		subject := strings.Fields(strings.Join([]string{about.Provider, about.Region, about.InstanceType, string(about.CapacityType)}, " "))
		why := words()
		if line := strings.Join(slices.Compact(subject), " ") + ": " + why; !slices.Contains(s.why.Answers, line) {
			s.why.Answers, s.answers = append(s.why.Answers, line), append(s.answers, answer{about.Provider, why})
		}
	}
	return false
}

func (s *search) sayOf(provider, why string) bool {
	return s.say(v1alpha1.Target{Provider: provider}, why, func() string { return why })
}

// candidates yields the offers in the pool's regions and capacity types. It reuses the one that it yields.
func (s *search) candidates(pod *Pod) iter.Seq[*candidate] {
	return func(yield func(*candidate) bool) {
		c := candidate{size: pod.Size()}
		for position, entry := range s.Pool.Providers {
			if why := pod.PassedOver[entry.Name]; why != "" {
				s.sayOf(entry.Name, why)
				continue
			}
			c.provider, c.position, c.overflow = entry.Name, position, !localFirst(position, entry)
			c.overShare, c.draw = s.weigh(entry)
			var seen progress
			for gpuType, accelerator := range append([]string{pod.Needs.Accelerator}, pod.Alternatives...) {
				needs := pod.Needs
				needs.Accelerator, c.accelerator, c.gpuType = accelerator, accelerator, gpuType
				for _, account := range s.Market.Offers(entry.Name, needs) {
					c.account, c.snapshot = account.Account, account.Room
					for i := range account.Offers {
						if s.place(&c, &account.Offers[i], entry, &seen) && !yield(&c) {
							return
						}
					}
				}
			}
			if !seen.taken {
				s.sayOf(entry.Name, seen.describe(pod, s.Pool))
			}
		}
	}
}

// progress is how far a provider's offers got.
type progress struct {
	inRegion, taken bool
	elsewhere       []string
	// Offers come region by region, so what was found for the last one's region is kept.
	last  *providers.Offer
	rank  int
	tried bool
}

// place makes c stand for an offer, and reports whether the pool takes its region and capacity type.
func (s *search) place(c *candidate, offer *providers.Offer, entry v1alpha1.PoolProvider, seen *progress) bool {
	c.offer, c.node, c.room, c.price = offer, "", 0, offer.Price
	if c.local() {
		c.region, c.tier, c.lastTried, seen.taken = 0, 0, 0, true
		return true
	}
	if last := seen.last; last == nil || last.Region != offer.Region || last.ByNameOnly != offer.ByNameOnly {
		if seen.last, seen.rank = offer, regionRank(entry.Regions, offer); seen.rank < 0 && !offer.ByNameOnly {
			seen.elsewhere = append(seen.elsewhere, offer.Region)
		}
		seen.tried = !s.forgiving && triedIn(s.History, c.provider, offer.Region)
	}
	if c.region = seen.rank; c.region < 0 {
		return false
	}
	seen.inRegion = true
	if c.tier = slices.Index(s.Pool.CapacityTypes, offer.CapacityType); c.tier < 0 {
		return false
	}
	if c.lastTried, seen.taken = 0, true; seen.tried {
		c.lastTried = lastTried(s.History, c)
	}
	return true
}

// regionRank returns where an offer's region stands in a pool's list, or -1 if the pool excludes it.
func regionRank(regions []string, offer *providers.Offer) int {
	if len(regions) == 0 && !offer.ByNameOnly {
		return 0
	}
	return slices.IndexFunc(regions, func(region string) bool {
		return strings.EqualFold(region, offer.Region) || (!offer.ByNameOnly && strings.EqualFold(region, offer.Group))
	})
}

func (p progress) describe(pod *Pod, pool *v1alpha1.NodePoolSpec) string {
	switch {
	case p.inRegion:
		return fmt.Sprintf("does not offer %s as %v; widen the pool's capacityTypes", pod.describe(), pool.CapacityTypes)
	case len(p.elsewhere) > 0:
		slices.Sort(p.elsewhere)
		return fmt.Sprintf("offers %s only in %s, outside the pool's regions", pod.describe(), strings.Join(slices.Compact(p.elsewhere), ", "))
	default:
		return "does not offer " + pod.describe()
	}
}

func (p *Pod) describe() string {
	what, needs := "a CPU-only instance", p.Needs
	if needs.Accelerator != "" {
		what = needs.GPUString()
	}
	for _, needs.Accelerator = range p.Alternatives {
		what += " or " + needs.GPUString()
	}
	var with []string
	if !needs.CPU.IsZero() {
		with = append(with, needs.CPU.String()+" CPU")
	}
	if !needs.Memory.IsZero() {
		with = append(with, needs.Memory.String()+" memory")
	}
	if len(with) == 0 {
		return what
	}
	return what + " with " + strings.Join(with, " and ")
}

// allowed makes the checks that waiting does not change.
func (s *search) allowed(pod *Pod, c *candidate) bool {
	switch {
	case len(s.Sites) > 0 && !slices.Contains(s.Sites, c.site()):
		return s.sayOf(c.provider, "the Pod must run where the rest of its gang does")
	case pod.Pin != nil && !pod.Pin.contains(c.site()):
		return s.say(v1alpha1.Target{Provider: c.provider}, "pin", func() string { return "the Pod's disks keep it in " + pod.Pin.String() })
	case c.price == providers.PriceUnknown && (s.inDollars || pod.MaxPrice != nil):
		return s.sayOf(c.provider, "an offer with no known price cannot pass a limit in dollars")
	case pod.MaxPrice != nil && c.price > *pod.MaxPrice:
		return s.sayOf(c.provider, "some offers cost more than the Pod's annotation "+v1alpha1.AnnotationMaxPrice)
	case s.maxPrice != nil && c.price > *s.maxPrice:
		return s.sayOf(c.provider, "some offers cost more than the pool's limits.maxInstancePrice")
	}
	return s.withinLimits(c.provider, c.charge())
}

// withinLimits reports whether a charge would fit in the pool if it were empty.
func (s *search) withinLimits(provider string, charge Usage) bool {
	d, over := charge.Exceeds(s.limit)
	return !over || s.say(v1alpha1.Target{Provider: provider}, "limit", func() string { return "it would take more than the pool's " + s.limit.describe(d) })
}

// available reports whether an offer is worth asking for now.
func (s *search) available(c *candidate) bool {
	if why := c.offer.Unavailable; why != "" {
		return s.say(widen(c.target(), v1alpha1.ScopeRegion), "unavailable", func() string { return why })
	}
	refusal, blocked := s.blockedBy(c.target())
	if !blocked {
		return true
	}
	s.retryAt(refusal)
	// Naming only what the refusal rules out makes one outage read as one answer.
	return s.say(widen(refusal.Target, refusal.Scope), "refused", func() string { return refusal.Message })
}

func (s *search) retryAt(refusal v1alpha1.Attempt) {
	s.why.RetryAt = Sooner(s.why.RetryAt, refusal.BlockedUntil.Time)
}

func (s *search) roomy(c *candidate) bool {
	return c.snapshot == nil || c.room > 0 || s.full(c, s.Pods[0].describe())
}

func (s *search) full(c *candidate, what string) bool {
	s.why.Full = true
	return s.say(widen(c.target(), v1alpha1.ScopeRegion), "full", func() string { return "no room for " + what })
}

// roomRequest keeps a local Pod off the nodes that have just turned one away.
func (s *search) roomRequest(pod *Pod, c *candidate) room.Request {
	request := room.Request{Size: pod.Size(), Accelerator: c.accelerator}
	if c.local() {
		target := c.target()
		request.Admits = func(node *corev1.Node) bool {
			target.InstanceType = node.Name
			refusal, blocked := s.blockedBy(target)
			if blocked {
				s.retryAt(refusal)
			}
			return !blocked && (pod.Admits == nil || pod.Admits(node))
		}
	}
	return request
}

// affordable reports whether the limits and budgets have room for a charge now.
func (s *search) affordable(charge Usage) bool {
	over := s.beyondMeans(charge)
	if over && !s.dearerThanWanted(charge) {
		s.why.Wanted = new(charge)
	}
	return !over
}

func (s *search) beyondMeans(charge Usage) bool {
	over := s.Exhausted && charge[Hourly] > 0
	if !over && s.Left != nil {
		_, over = charge.Exceeds(*s.Left)
	}
	return over
}

func (s *search) dearerThanWanted(charge Usage) bool {
	return s.why.Wanted != nil && charge[Hourly] >= s.why.Wanted[Hourly]
}
