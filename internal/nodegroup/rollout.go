package nodegroup

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nebula/nebula/api/v1alpha1"
)

// Member is an instance, with what its Node says.
type Member struct {
	Instance
	Ready, Cordoned bool
}

func (m Member) available() bool { return m.Ready && !m.Cordoned }

// Census is a group at one moment.
type Census struct {
	Desired int32
	Members []Member
}

// Count returns how many members match.
func (c Census) Count(match func(Member) bool) (n int32) {
	for _, m := range c.Members {
		if match(m) {
			n++
		}
	}
	return n
}

// Missing is the desired capacity that has no instance yet.
func (c Census) Missing() int32 {
	missing := c.Desired
	for _, m := range c.Members {
		missing -= m.Weight
	}
	return max(missing, 0)
}

// Awaited counts the new nodes that are not Ready, launched or not.
func (c Census) Awaited() int32 {
	return c.Missing() + c.Count(func(m Member) bool { return !m.Outdated && !m.Ready })
}

func (c Census) proven() bool {
	return slices.ContainsFunc(c.Members, func(m Member) bool { return !m.Outdated && m.Ready })
}

// Settle takes the instances that have gone off the upgrade's list, and reports whether there were any.
func (c Census) Settle(upgrade *v1alpha1.UpgradeStatus) bool {
	before := len(upgrade.Draining)
	upgrade.Draining = slices.DeleteFunc(upgrade.Draining, func(id string) bool {
		return !slices.ContainsFunc(c.Members, func(m Member) bool { return m.ID == id && m.Outdated })
	})
	gone := before - len(upgrade.Draining)
	// One that left with a scale-in is not replaced, so it says nothing about the new nodes.
	upgrade.Unproven += min(int32(gone), c.Awaited())
	if c.proven() {
		upgrade.Unproven = 0
	}
	return gone > 0
}

// Choose adds as many outdated instances to the upgrade's list as may be out at once. Those that are out already go first.
func (c Census) Choose(upgrade *v1alpha1.UpgradeStatus, maxUnavailable *intstr.IntOrString) {
	size := int(c.Missing()) + len(c.Members)
	limit, _ := intstr.GetScaledValueFromIntOrPercent(intstr.ValueOrDefault(maxUnavailable, intstr.FromInt32(1)), size, false) // admission has checked it
	if !c.proven() {
		limit = min(limit, size-1) // not even 100% may stake every node on an image that has never joined
	}
	// An autoscaler gives up on a node that does not join, and lowers Desired. Unproven remembers it.
	room := max(limit, 1) - len(upgrade.Draining) - int(max(c.Awaited(), upgrade.Unproven)) -
		int(c.Count(func(m Member) bool { return !m.Outdated && m.Ready && m.Cordoned }))

	var down, up []string
	for _, m := range slices.SortedFunc(slices.Values(c.Members), func(a, b Member) int { return cmp.Compare(a.ID, b.ID) }) {
		switch {
		case !m.Outdated, slices.Contains(upgrade.Draining, m.ID):
		case m.available():
			up = append(up, m.ID)
		default:
			down = append(down, m.ID)
		}
	}
	candidates := slices.Concat(down, up)
	upgrade.Draining = append(upgrade.Draining, candidates[:min(max(room, 0), len(candidates))]...)
}
