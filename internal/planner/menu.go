package planner

import (
	"slices"

	"github.com/nebula/nebula/api/v1alpha1"
)

// venue is what the members of a gang have in common.
type venue struct {
	Site
	capacityType v1alpha1.CapacityType
	// gpuType indexes each member's GPU types. A member with fewer takes its last.
	gpuType int
}

func (c *candidate) venue() venue {
	return venue{Site: c.site(), capacityType: c.offer.CapacityType, gpuType: c.gpuType}
}

// menu is a Pod's best offer at each venue, in the order in which the venues were met.
type menu struct {
	entries []*menuEntry
	at      map[venue]*menuEntry
}

type menuEntry struct {
	candidate
	// open is false for a venue whose offers are all out for now.
	open bool
}

func (m *menu) add(c *candidate, open bool) {
	e := &menuEntry{candidate: *c, open: open}
	m.entries, m.at[c.venue()] = append(m.entries, e), e
}

// menus returns one for each member. Members of a class share theirs.
func (s *search) menus() []*menu {
	alike := !slices.ContainsFunc(s.Pods, func(pod Pod) bool { return pod.Class != s.Pods[0].Class })
	menus, byClass := make([]*menu, len(s.Pods)), map[string]*menu{}
	for i := range s.Pods {
		pod := &s.Pods[i]
		if byClass[pod.Class] == nil {
			byClass[pod.Class] = s.menu(pod, alike)
		}
		menus[i] = byClass[pod.Class]
	}
	return menus
}

// menu lists a Pod's venues. If all members are alike, one offer settles whether a cloud can take
// the gang, so only the best such offer is listed beside the clusters.
func (s *search) menu(pod *Pod, alike bool) *menu {
	m := &menu{at: map[venue]*menuEntry{}}
	var cloud candidate
	for c := range s.candidates(pod) {
		mayShare := s.Split && c.offer.Network != ""
		if !alike || c.snapshot != nil || mayShare {
			s.list(m, pod, c)
		} else if s.beats(c, &cloud) && s.serves(pod, c, len(s.Pods)) {
			cloud = *c
		}
	}
	if cloud.offer != nil {
		m.add(&cloud, true)
	}
	return m
}

// list puts an offer on a menu, if it is the best at its venue so far.
func (s *search) list(m *menu, pod *Pod, c *candidate) {
	e := m.at[c.venue()]
	if e != nil && e.open && !s.beats(c, &e.candidate) || !s.allowed(pod, c) {
		return
	}
	if open := s.available(c); e == nil {
		m.add(c, open)
	} else if open {
		*e = menuEntry{candidate: *c, open: true}
	}
}
