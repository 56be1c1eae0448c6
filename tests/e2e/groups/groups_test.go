//go:build e2e && !nomachines

// Package groups tests InstanceGroups on the installed chart, with real kubelets that join the lab.
package groups

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	standin "github.com/nebula/nebula/tests/clouds/eks"
	"github.com/nebula/nebula/tests/cluster"
)

func TestSoakAnInstanceGroupsLife(t *testing.T) {
	s := newStory(t)
	s.step("a group of three joins by access entry, beside the lab's node", s.create)
	s.step("its nodes run Pods, with logs and a network", s.serve)

	settled := time.Now()
	s.step("a pool of provider local runs a Pod on it", s.usePool)
	s.step("an upgrade with no values leaves groups on", s.upgradeRelease)
	s.step("an uninstall is refused", s.refuseUninstall)
	s.step("meanwhile it made no mutating call, and at most 5 reads in any minute", func() { s.rest(settled) })

	s.step("a new image waits for a disruption budget", s.startUpgrade)
	s.step("it then replaces one node at a time, through a restart of the controller", s.finishUpgrade)
	s.step("a broken image stops after one batch, and going back repairs it", s.breakAndRepair)
	s.step("another group joins by aws-auth, and leaves that as it was", s.joinByAWSAuth)
	s.step("deletion drains the nodes, and leaves nothing in AWS", s.deleteGroup)
	s.step("an uninstall then leaves nothing", s.uninstall)
}

func (s *story) create() {
	s.kubectl("apply", "--warnings-as-errors", "--filename=testdata/group.yaml")
	s.awaitReady("web")
	s.requireNodes(s.cloud.Images.AL2023)
	s.Expect(strings.Fields(s.kubectl("get", "ig", "web", "--no-headers"))).
		To(HaveExactElements("web", "Ready", "3", "5", s.instances()[0].Group, "eks", "rollingUpdate", "normal", Not(BeEmpty())))
	home := &corev1.Node{}
	s.Expect(s.Get(s.ctx, client.ObjectKey{Name: homeNode}, home)).To(Succeed())
	s.Expect(inService(home)).To(BeTrue())
	s.Expect(eks.NewFromConfig(s.cloud.Config()).ListAccessEntries(s.ctx, &eks.ListAccessEntriesInput{ClusterName: new(standin.ClusterName)})).
		To(HaveField("AccessEntries", ConsistOf(s.instances()[0].RoleARN)))
	s.Expect(s.kubectl("get", "configmap/aws-auth", "--namespace=kube-system", "--ignore-not-found")).To(BeEmpty())
}

// requireNodes checks that the group is three instances of an image, whose Nodes are as the spec says.
func (s *story) requireNodes(image string) {
	s.t.Helper()
	s.Expect(s.instances()).To(And(HaveLen(3), HaveEach(HaveField("Image", image))))
	var each []any
	for _, instance := range s.instances() {
		each = append(each, And(
			HaveField("Spec.ProviderID", "aws:///"+instance.Zone+"/"+instance.ID),
			HaveField("Labels", HaveKeyWithValue("example.com/team", "web")),
			HaveField("Spec.Taints", ConsistOf(corev1.Taint{Key: "example.com/dedicated", Value: "web", Effect: corev1.TaintEffectNoSchedule})),
			Satisfy(func(node corev1.Node) bool { return inService(&node) && node.Status.Capacity.Pods().Value() == 42 }),
		))
	}
	s.Eventually(s.nodesOf).WithArguments("web").Should(ConsistOf(each...))
}

func (s *story) serve() {
	s.kubectl("apply", "--filename=testdata/server.yaml")
	s.Eventually(s.servers.names).Should(HaveLen(6))
	addresses := s.kubectl("get", "pods", "--selector=app=server", "--output=jsonpath={.items[*].status.podIP}")
	s.Expect(s.kubectl("exec", "deployment/server", "--", "sh", "-c", "for ip in "+addresses+"; do wget -qO- http://$ip:8080; done")).
		To(Equal(strings.Repeat("ok\n", 6)))
}

func (s *story) usePool() {
	s.kubectl("apply", "--filename=testdata/local.yaml")
	s.kubectl("wait", "pod/pooled", "--for=condition=Ready", patience)
	s.Expect(s.nodes.names()).To(ContainElement(s.kubectl("get", "pod/pooled", "--output=jsonpath={.spec.nodeName}")))
	s.Expect(s.kubectl("get", "nodeclaims", "--output=jsonpath={.items[*].spec.provider}")).To(Equal(v1alpha1.ProviderLocal))
	s.Eventually(s.kubectl).WithArguments("logs", "pod/pooled").Should(Equal("hello\n"))
	s.kubectl("delete", "--filename=testdata/local.yaml", patience)
}

func (s *story) controller() string {
	return s.kubectl("get", "pods", "--namespace", cluster.Namespace, controllers,
		"--output=jsonpath={range .items[*]}{.metadata.name} {.status.containerStatuses[0].restartCount}{end}")
}

func (s *story) upgradeRelease() {
	before := s.controller()
	s.Expect(s.helm("upgrade", s.Chart, "--wait")).Error().NotTo(HaveOccurred())
	s.Expect(s.controller()).To(And(Equal(before), HaveSuffix(" 0")))
}

func (s *story) refuseUninstall() {
	before := s.controller()
	s.Expect(s.helm("uninstall")).Error().To(MatchError(ContainSubstring("InstanceGroups have nodes, which would go on billing: workers/web")))
	s.Expect(s.helm("rollback", "2", "--wait")).Error().NotTo(HaveOccurred())
	s.Expect(s.controller()).To(Equal(before))
}

// rest lasts until the controller has looked once at each thing that the group stands on.
func (s *story) rest(since time.Time) {
	var calls []standin.Call
	s.Eventually(func(g Gomega) {
		calls = slices.DeleteFunc(s.cloud.Calls(), func(call standin.Call) bool { return call.Time.Before(since) })
		g.Expect(time.Since(since)).To(BeNumerically(">", 3*time.Minute+10*time.Second))
		g.Expect(calls).To(ContainElements(HaveField("Action", "DescribeCluster"), HaveField("Action", "GetRole"), HaveField("Action", "GetParameter")))
	}, 2*cluster.Patience).Should(Succeed())

	var listing []string
	for _, call := range calls {
		listing = append(listing, fmt.Sprint(call.Time.Sub(since).Round(time.Second), " ", call.Action))
	}
	s.t.Log("calls at rest:", strings.Join(listing, ", "))
	s.Expect(calls).To(HaveEach(HaveField("Mutating", false)))
	for i := 5; i < len(calls); i++ {
		s.Expect(calls[i].Time.Sub(calls[i-5].Time)).To(BeNumerically(">=", time.Minute), "six reads, the last of them %s", listing[i])
	}
}
