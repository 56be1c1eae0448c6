package chart

import (
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
)

func TestInstanceGroupsAreOffUntilAskedForAndHaveRightsOfTheirOwn(t *testing.T) {
	const name = "nebula-instance-groups"
	off := render(t, set("instanceGroups.namespaces={infra}"))
	off.Expect(off.Manifest).NotTo(ContainSubstring(name))

	m := render(t, flags{
		set: []string{
			"instanceGroups.enabled=true", "instanceGroups.namespaces={infra}", "instanceGroups.strategyResources={upgrades.ops.example.com}",
			"instanceGroups.aws.region=eu-west-1",
		},
		setFile: map[string]string{"instanceGroups.aws.accessKeyID": "\uFEFFAKIA\r\n", "instanceGroups.aws.secretAccessKey": "secret\n"},
	})
	pod := objects[appsv1.Deployment](m, "Deployment")[name].Spec.Template.Spec
	m.Expect(pod.ServiceAccountName).To(Equal(name))
	m.Expect(pod.Containers[0].Args).To(ContainElements("--namespaces=infra", "--strategy-resources=upgrades.ops.example.com"))
	m.Expect(pod.Containers[0].SecurityContext).To(Equal(m.container().SecurityContext))
	m.Expect(m.secrets()[name+"-credentials"]).To(HaveKeyWithValue("AWS_ACCESS_KEY_ID", "AKIA"))
	m.Expect(m.secrets()[name+"-settings"]).To(HaveKeyWithValue("regions", "eu-west-1"))
	m.Expect(objects[rbacv1.Role](m, "Role")[name+"-strategies"]).To(And(HaveField("Namespace", "infra"), HaveField("Rules", ConsistOf(
		And(HaveField("APIGroups", ConsistOf("ops.example.com")), HaveField("Resources", ConsistOf("upgrades")))))))

	roles := objects[rbacv1.ClusterRole](m, "ClusterRole")
	m.Expect(roles["nebula-manager"]).To(Equal(objects[rbacv1.ClusterRole](off, "ClusterRole")["nebula-manager"]))
	m.Expect(roles["nebula-edit"].Rules).NotTo(ContainElement(HaveField("Resources", ContainElement("instancegroups"))), "a tenant would get root on nodes")

	m.Expect(template(t, loadChart(t), set("instanceGroups.enabled=true,instanceGroups.strategyResources={secrets}"))).Error().
		To(MatchError(ContainSubstring("strategyResources")))
}
