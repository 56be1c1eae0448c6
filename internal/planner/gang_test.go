package planner

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/nebula/nebula/api/v1alpha1"
)

func TestGangKeepsToOneClusterUnlessItMayBeSplitAndMustBe(t *testing.T) {
	const east, west, cloud = "members east", "members west", "cloud us"
	for name, test := range map[string]struct {
		pods  int
		split bool
		want  []string
	}{
		"fits in one":               {3, false, []string{west, west, west}},
		"fits in one, may be split": {3, true, []string{west, west, west}},
		"fits in two":               {4, false, []string{cloud, cloud, cloud, cloud}},
		"fits in two, may be split": {4, true, []string{west, west, west, east}},
		"fits in neither":           {6, true, []string{cloud, cloud, cloud, cloud, cloud, cloud}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld("members", "cloud")
			w.clusters = map[string][]int64{"east": {2, 2}, "west": {2, 2, 2}}
			gang := w.submit("", test.pods, 2)
			gang.Split = test.split
			w.pass()
			NewWithT(t).Expect(w.places(gang)).To(Equal(test.want))
		})
	}
}

func TestGangIsPassedOverByAProviderThatCannotRunOneMember(t *testing.T) {
	w := newWorld("a", "b")
	gang := w.submit("", 2, 2)
	gang.Pods[1].Class, gang.Pods[1].PassedOver = "other", map[string]string{"a": "cannot"}
	w.pass()
	NewWithT(t).Expect(w.places(gang)).To(Equal([]string{"b us", "b us"}))
}

func TestGangsTakeTurnsInARegion(t *testing.T) {
	g, w := NewWithT(t), newWorld("cloud")
	first, second, single := w.submit("", 2, 2), w.submit("", 2, 2), w.submit("", 1, 2)
	g.Expect(w.pass()[second].Reason).To(Equal(v1alpha1.ReasonWaitingForGang))
	g.Expect([]bool{w.runs(first), w.runs(second), w.runs(single)}).To(Equal([]bool{true, false, true}))

	w.holdings[first.Pods[1].UID].Launching = true
	g.Expect(w.pass()[second].Reason).To(Equal(v1alpha1.ReasonWaitingForGang))
	w.holdings[first.Pods[1].UID].Launching = false
	g.Expect(w.pass()[second].Choices).To(HaveLen(2))
}

func TestGangWhoseLastInstancesLingerDoesNotTakeTheRegionsTurn(t *testing.T) {
	g, w := NewWithT(t), newWorld("cloud")
	stuck := w.submit("", 3, 2)
	stuck.Lingering = true
	w.submit("", 2, 2)
	g.Expect(w.pass()[stuck].Message).To(ContainSubstring("being released"))
	g.Expect(w.line).To(ConsistOf(stuck))
}
