package groups

import (
	"crypto/rand"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	awseks "github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gcustom"
	"github.com/onsi/gomega/types"

	"github.com/nebula/nebula/tests/clouds/eks"
)

// These act as AWS's console: they are in no ledger, and meet no faults.

func (w *world) scalingGroup() astypes.AutoScalingGroup {
	out, err := w.scaling.DescribeAutoScalingGroups(w.ctx, &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{*w.name()}})
	w.Expect(err).NotTo(HaveOccurred())
	return append(out.AutoScalingGroups, astypes.AutoScalingGroup{})[0]
}

func (w *world) template() *ec2types.ResponseLaunchTemplateData {
	out, err := w.ec2.DescribeLaunchTemplateVersions(w.ctx, &ec2.DescribeLaunchTemplateVersionsInput{
		LaunchTemplateName: w.name(), Versions: []string{w.group.Status.LatestTemplateVersion},
	})
	w.Expect(err).NotTo(HaveOccurred())
	return out.LaunchTemplateVersions[0].LaunchTemplateData
}

func (w *world) instances() []eks.Instance {
	all, err := aws.Instances(w.ctx)
	w.Expect(err).NotTo(HaveOccurred())
	return slices.DeleteFunc(all, func(i eks.Instance) bool { return !strings.Contains(i.Group, w.group.Name) })
}

func (w *world) policies() (names []string) {
	out, err := w.iam.ListAttachedRolePolicies(w.ctx, &iam.ListAttachedRolePoliciesInput{RoleName: w.name()})
	w.Expect(err).NotTo(HaveOccurred())
	for _, policy := range out.AttachedPolicies {
		names = append(names, *policy.PolicyName)
	}
	return names
}

func (w *world) accessEntries() []string {
	return must(w.eks.ListAccessEntries(w.ctx, &awseks.ListAccessEntriesInput{ClusterName: new(eks.ClusterName)})).AccessEntries
}

// resources lists what AWS has under the group's name.
func (w *world) resources() []string {
	all := append(w.accessEntries(), must(w.eks.ListNodegroups(w.ctx, &awseks.ListNodegroupsInput{ClusterName: new(eks.ClusterName)})).Nodegroups...)
	for _, group := range must(w.scaling.DescribeAutoScalingGroups(w.ctx, nil)).AutoScalingGroups {
		all = append(all, "group "+*group.AutoScalingGroupName)
	}
	for _, template := range must(w.ec2.DescribeLaunchTemplates(w.ctx, nil)).LaunchTemplates {
		all = append(all, "template "+*template.LaunchTemplateName)
	}
	for _, role := range must(w.iam.ListRoles(w.ctx, nil)).Roles {
		all = append(all, "role "+*role.RoleName)
	}
	for _, profile := range must(w.iam.ListInstanceProfiles(w.ctx, nil)).InstanceProfiles {
		all = append(all, "profile "+*profile.InstanceProfileName)
	}
	return slices.DeleteFunc(all, func(name string) bool { return !strings.Contains(name, w.group.Name) })
}

// newRole makes a role and a profile of the user's own, and returns their name and the role's ARN.
func (w *world) newRole() (name, arn string) {
	name = "own-" + rand.Text()[:8]
	role := must(w.iam.CreateRole(w.ctx, &iam.CreateRoleInput{RoleName: &name, Path: new("/team/"), AssumeRolePolicyDocument: new("{}")})).Role
	must(w.iam.CreateInstanceProfile(w.ctx, &iam.CreateInstanceProfileInput{InstanceProfileName: &name}))
	must(w.iam.AddRoleToInstanceProfile(w.ctx, &iam.AddRoleToInstanceProfileInput{InstanceProfileName: &name, RoleName: &name}))
	return name, *role.Arn
}

func haveTag(key, value string) types.GomegaMatcher {
	return ContainElement(gcustom.MakeMatcher(func(tag astypes.TagDescription) (bool, error) { return *tag.Key == key && *tag.Value == value, nil }))
}

// must is for the console's calls, which meet no faults.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
