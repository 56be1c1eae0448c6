//go:build e2e && !nomachines

package groups

import (
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	. "github.com/onsi/gomega"

	"github.com/nebula/nebula/api/v1alpha1"
	standin "github.com/nebula/nebula/tests/clouds/eks"
	"github.com/nebula/nebula/tests/cluster"
)

func (s *story) joinByAWSAuth() {
	roles := func() string {
		return s.kubectl("get", "configmap/aws-auth", "--namespace=kube-system", "--output=jsonpath={.data.mapRoles}")
	}
	s.kubectl("apply", "--namespace=kube-system", "--filename=testdata/aws-auth.yaml")
	before := roles()
	s.kubectl("apply", "--filename=testdata/legacy.yaml")
	s.awaitReady("legacy")
	s.Expect(s.nodesOf("legacy")).To(HaveLen(1))
	status, err := s.status("legacy")
	s.Expect(roles(), err).To(And(HavePrefix(before), ContainSubstring(status.NodesInstanceRoleARN)))

	s.kubectl("delete", "ig/legacy", patience)
	s.Expect(roles()).To(Equal(before))
	s.Eventually(s.nodesOf).WithArguments("legacy").Should(BeEmpty())
}

func (s *story) deleteGroup() {
	pods := s.servers.names()
	s.kubectl("delete", "ig/web", "--wait=false")
	s.Eventually(s.status).WithArguments("web").Should(says(v1alpha1.GroupDeleting, v1alpha1.ReasonDeleting, "disruption budget server"))
	s.Expect(s.instances()).To(HaveLen(3))
	s.Eventually(s.servers.names).Should(HaveLen(5))
	s.kubectl("delete", "pdb/server")
	s.kubectl("wait", "ig/web", "--for=delete", patience)
	s.requireEvicted(pods)
	s.Eventually(s.nodesOf).WithArguments("web").Should(BeEmpty())

	config := s.cloud.Config()
	s.Expect(autoscaling.NewFromConfig(config).DescribeAutoScalingGroups(s.ctx, nil)).To(HaveField("AutoScalingGroups", BeEmpty()))
	s.Expect(ec2.NewFromConfig(config).DescribeLaunchTemplates(s.ctx, nil)).To(HaveField("LaunchTemplates", BeEmpty()))
	s.Expect(ec2.NewFromConfig(config).DescribeInstances(s.ctx, nil)).
		To(HaveField("Reservations", HaveEach(HaveField("Instances", HaveEach(HaveField("State.Name", ec2types.InstanceStateNameTerminated))))))
	s.Expect(iam.NewFromConfig(config).ListRoles(s.ctx, nil)).To(HaveField("Roles", BeEmpty()))
	s.Expect(iam.NewFromConfig(config).ListInstanceProfiles(s.ctx, nil)).To(HaveField("InstanceProfiles", BeEmpty()))
	s.Expect(eks.NewFromConfig(config).ListAccessEntries(s.ctx, &eks.ListAccessEntriesInput{ClusterName: new(standin.ClusterName)})).
		To(HaveField("AccessEntries", BeEmpty()))
}

func (s *story) uninstall() {
	s.Expect(s.controller()).To(HaveSuffix(" 0"), "the controller must never have crashed")
	s.Expect(s.helm("uninstall", "--wait")).Error().NotTo(HaveOccurred())
	for _, query := range [][]string{
		{"deployments,pods,jobs,secrets,leases,roles,rolebindings", "--namespace", cluster.Namespace},
		{"serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings,customresourcedefinitions", "--all-namespaces", "--selector=app.kubernetes.io/name=nebula"},
		{"nodes", "--field-selector=metadata.name!=" + homeNode},
	} {
		s.Eventually(func() string { return s.kubectl(append([]string{"get", "--output=name"}, query...)...) }).Should(BeEmpty())
	}
}
