package nodegroup

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nebula/nebula/api/v1alpha1"
)

// census has a member for each letter: o is outdated and n is new. A capital is not Ready, and c is new and cordoned.
func census(desired int32, letters string) Census {
	c := Census{Desired: desired}
	for i, letter := range letters {
		c.Members = append(c.Members, Member{
			Instance: Instance{ID: fmt.Sprint(i), Outdated: letter == 'o' || letter == 'O', Weight: 1}, Ready: letter >= 'a', Cordoned: letter == 'c',
		})
	}
	return c
}

func TestChoose(t *testing.T) {
	for name, tc := range map[string]struct {
		census Census
		limit  string
		want   []string
	}{
		"a percentage is rounded down":      {census(5, "ooooo"), "50%", []string{"0", "1"}},
		"but not to nothing":                {census(3, "ooo"), "10%", []string{"0"}},
		"one node stays until one is new":   {census(3, "ooo"), "100%", []string{"0", "1"}},
		"and then the rest may go":          {census(3, "noo"), "100%", []string{"1", "2"}},
		"a lone node has to go":             {census(1, "o"), "1", []string{"0"}},
		"a dead node goes first":            {census(3, "ooO"), "1", []string{"2"}},
		"dead nodes do not all go at once":  {census(3, "OOO"), "1", []string{"0"}},
		"a node that is starting is out":    {census(3, "Noo"), "1", nil},
		"so is one that is not launched":    {census(3, "oo"), "1", nil},
		"and one that someone has cordoned": {census(3, "coo"), "1", nil},
	} {
		var upgrade v1alpha1.UpgradeStatus
		tc.census.Choose(&upgrade, new(intstr.Parse(tc.limit)))
		NewWithT(t).Expect(upgrade.Draining).To(Equal(tc.want), name)
	}
}

// Drains, launches and joins happen in any order. With a broken image an autoscaler also removes what has not joined.
func TestAnUpgradeEndsWithinItsLimitOrStopsAfterOneBatch(t *testing.T) {
	for seed := range uint64(100) {
		g, random := NewWithT(t), rand.New(rand.NewPCG(seed, 0))
		size, limit, broken := 2+random.IntN(8), 1+random.IntN(9), seed%2 == 0
		c, upgrade := census(int32(size), "ooooooooo"[:size]), &v1alpha1.UpgradeStatus{}
		for step := range 1500 {
			c.Settle(upgrade)
			c.Choose(upgrade, new(intstr.FromInt(limit)))
			working := c.Count(func(m Member) bool { return m.Ready && !slices.Contains(upgrade.Draining, m.ID) })
			if int(working) < size-limit || broken && working == 0 {
				t.Fatalf("seed %d: %d of %d nodes work, with maxUnavailable %d", seed, working, size, limit)
			}
			switch i := random.IntN(len(c.Members) + 1); {
			case i == len(c.Members) && c.Missing() > 0:
				c.Members = append(c.Members, Member{Instance: Instance{ID: fmt.Sprint("new-", step), Weight: 1}})
			case i == len(c.Members):
			case slices.Contains(upgrade.Draining, c.Members[i].ID):
				c.Members = slices.Delete(c.Members, i, i+1)
			case !c.Members[i].Outdated && broken:
				c.Members, c.Desired = slices.Delete(c.Members, i, i+1), c.Desired-1
			default:
				c.Members[i].Ready = true
			}
		}
		want := 0
		if broken {
			want = size - min(limit, size-1)
		}
		g.Expect(c.Count(func(m Member) bool { return m.Outdated })).To(BeEquivalentTo(want), "seed %d", seed)
	}
}

// As when maxSize is lowered together with the image, or an autoscaler removes the cordoned node.
func TestAnUpgradeGoesOnAfterAScaleInTakesItsFirstNode(t *testing.T) {
	c, upgrade := census(3, "oooo"), &v1alpha1.UpgradeStatus{}
	c.Choose(upgrade, nil)
	c.Members = c.Members[1:]
	c.Settle(upgrade)
	c.Choose(upgrade, nil)
	NewWithT(t).Expect(upgrade.Draining).To(ConsistOf("1"))
}
