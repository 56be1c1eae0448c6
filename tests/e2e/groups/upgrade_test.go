//go:build e2e && !nomachines

package groups

import (
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/tests/clouds/eks"
	"github.com/nebula/nebula/tests/cluster"
)

// several is long enough for the controller to look at a changing group more than once.
const several = 25 * time.Second

func (s *story) setImage(image, joinTimeout string) {
	s.kubectl("patch", "ig/web", "--type=merge", "--patch",
		fmt.Sprintf(`{"spec":{"eks":{"configuration":{"image":%q}},"strategy":{"rollingUpdate":{"joinTimeout":%q}}}}`, image, joinTimeout))
}

func (s *story) setBudget(minAvailable int) {
	s.kubectl("patch", "pdb/server", "--type=merge", "--patch", fmt.Sprintf(`{"spec":{"minAvailable":%d}}`, minAvailable))
}

// says matches a status by its state and its Ready condition.
func says(state v1alpha1.InstanceGroupState, reason, text string) types.GomegaMatcher {
	return And(HaveField("CurrentState", state), HaveField("Conditions", ContainElement(And(
		HaveField("Type", v1alpha1.ConditionReady), HaveField("Reason", reason), HaveField("Message", ContainSubstring(text))))))
}

// requireLimitsKept covers the time since it was last called.
func (s *story) requireLimitsKept() {
	s.t.Helper()
	s.Eventually(s.servers.names).Should(HaveLen(6))
	s.Expect(s.nodes.lowest()).To(Equal(2), "the fewest nodes in service, of 3 with maxUnavailable 1")
	s.Expect(s.servers.lowest()).To(BeNumerically(">=", 5), "the fewest Ready Pods, under a budget of 5")
}

// startUpgrade goes from AL2023 to AL2, so that both bootstraps are used.
func (s *story) startUpgrade() {
	s.nodes.lowest()
	s.servers.lowest()
	instances, pods := s.instances(), s.servers.names()
	s.setImage(s.cloud.Images.AL2, "10m")
	s.Eventually(s.status).WithArguments("web").Should(says(v1alpha1.GroupModifying, v1alpha1.ReasonUpgrading, "disruption budget server"))
	s.Consistently(s.instances, several).Should(Equal(instances))
	s.Expect(s.nodes.names()).To(HaveLen(2))
	s.Expect(s.servers.names()).To(Equal(pods))
}

func (s *story) finishUpgrade() {
	pods := s.servers.names()
	s.setBudget(5)
	s.Eventually(s.status).WithArguments("web").Should(And(HaveField("OutdatedNodes", int32(2)), HaveField("Upgrade.Draining", HaveLen(1)), HaveField("ReadyNodes", int32(3))))
	s.kubectl("delete", "pods", "--namespace", cluster.Namespace, controllers, patience)

	s.awaitReady("web")
	s.requireNodes(s.cloud.Images.AL2)
	s.requireLimitsKept()
	s.requireEvicted(pods)
	s.Expect(s.terminations()).To(Equal(3))
}

func (s *story) breakAndRepair() {
	before := s.terminations()
	s.setImage(s.cloud.Images.Broken, "20s")
	s.Eventually(s.status).WithArguments("web").Should(HaveField("CurrentState", v1alpha1.GroupError))
	instances := s.instances()
	broken := slices.IndexFunc(instances, func(i eks.Instance) bool { return i.Image == s.cloud.Images.Broken })
	s.Expect(broken).NotTo(Equal(-1))
	s.Consistently(s.status, several).WithArguments("web").
		Should(says(v1alpha1.GroupError, v1alpha1.ReasonNodesNotJoining, "instance "+instances[broken].ID+" has not joined"))
	s.Expect(s.kubectl("get", "events", "--field-selector=type=Warning,reason="+v1alpha1.ReasonNodesNotJoining)).To(ContainSubstring("instancegroup/web"))
	s.Expect(s.terminations()).To(Equal(before + 1))
	survivors := s.nodes.names()
	s.Expect(survivors).To(HaveLen(2))

	s.setImage(s.cloud.Images.AL2, "10m")
	s.awaitReady("web")
	s.requireNodes(s.cloud.Images.AL2)
	s.requireLimitsKept()
	s.Expect(s.nodes.names()).To(ContainElements(survivors))
	s.Expect(s.terminations()).To(Equal(before + 2))
}
