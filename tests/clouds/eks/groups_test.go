package eks

import (
	"context"
	"encoding/base64"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	. "github.com/onsi/gomega"
)

// newTemplate makes a version for each text, which is its user data.
func newTemplate(ctx context.Context, name string, texts ...string) {
	client := ec2.NewFromConfig(server.Config())
	newRole(ctx, name)
	for i, text := range texts {
		data := &ec2types.RequestLaunchTemplateData{
			ImageId: &server.Images.AL2023, InstanceType: "m5.large", UserData: new(base64.StdEncoding.EncodeToString([]byte(text))),
			IamInstanceProfile: &ec2types.LaunchTemplateIamInstanceProfileSpecificationRequest{Name: &name}, SecurityGroupIds: []string{server.SecurityGroup},
			BlockDeviceMappings: []ec2types.LaunchTemplateBlockDeviceMappingRequest{{DeviceName: new("/dev/xvda"), Ebs: &ec2types.LaunchTemplateEbsBlockDeviceRequest{VolumeSize: aws.Int32(30)}}},
		}
		if i > 0 {
			must(client.CreateLaunchTemplateVersion(ctx, &ec2.CreateLaunchTemplateVersionInput{LaunchTemplateName: &name, LaunchTemplateData: data}))
			continue
		}
		must(client.CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{LaunchTemplateName: &name, LaunchTemplateData: data,
			TagSpecifications: []ec2types.TagSpecification{{ResourceType: "launch-template", Tags: []ec2types.Tag{{Key: new("owner"), Value: new("us")}}}}}))
	}
}

func TestTemplateVersionsAreListedInFullAndDeleted(t *testing.T) {
	g, ctx, client, name := NewWithT(t), t.Context(), ec2.NewFromConfig(server.Config()), new("versions")
	newTemplate(ctx, *name, strings.Split("abcdefghijklmnopqr", "")...)
	g.Expect(client.DeleteLaunchTemplateVersions(ctx, &ec2.DeleteLaunchTemplateVersionsInput{LaunchTemplateName: name, Versions: []string{"1", "2"}})).
		To(HaveField("UnsuccessfullyDeletedLaunchTemplateVersions", ConsistOf(HaveField("VersionNumber", aws.Int64(1)))))
	must(client.CreateLaunchTemplateVersion(ctx, &ec2.CreateLaunchTemplateVersionInput{LaunchTemplateName: name, SourceVersion: new("3"),
		LaunchTemplateData: &ec2types.RequestLaunchTemplateData{InstanceType: "c5.large"}}))
	must(client.ModifyLaunchTemplate(ctx, &ec2.ModifyLaunchTemplateInput{LaunchTemplateName: name, DefaultVersion: new("19")}))
	g.Expect(client.DescribeLaunchTemplateVersions(ctx, &ec2.DescribeLaunchTemplateVersionsInput{LaunchTemplateName: name})).
		To(HaveField("LaunchTemplateVersions", And(HaveLen(18), HaveEach(HaveField("LaunchTemplateData.TagSpecifications", BeEmpty())),
			ContainElement(And(HaveField("DefaultVersion", new(true)), HaveField("LaunchTemplateData.UserData", new("Yw==")))))))
	g.Expect(client.DescribeLaunchTemplates(ctx, &ec2.DescribeLaunchTemplatesInput{LaunchTemplateNames: []string{*name}})).
		To(HaveField("LaunchTemplates", ConsistOf(HaveField("Tags", ConsistOf(HaveField("Key", new("owner")))))))
	must(client.DeleteLaunchTemplate(ctx, &ec2.DeleteLaunchTemplateInput{LaunchTemplateName: name}))
	g.Expect(outcome(client.DeleteLaunchTemplate(ctx, &ec2.DeleteLaunchTemplateInput{LaunchTemplateName: name}))).To(Equal("InvalidLaunchTemplateName.NotFoundException"))
}

func TestAGroupLaunchesFromItsOwnVersion(t *testing.T) {
	g, ctx, client, name := NewWithT(t), t.Context(), autoscaling.NewFromConfig(server.Config()), new("group")
	g.SetDefaultEventuallyTimeout(time.Minute)
	newTemplate(ctx, *name, "one", "two")
	describe := func() types.AutoScalingGroup {
		return must(client.DescribeAutoScalingGroups(ctx, &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{*name}})).AutoScalingGroups[0]
	}
	machines := func() (running []string) {
		for _, value := range booted.Range {
			i := value.(Instance)
			running = append(running, i.Type+" "+string(i.UserData)+" "+strings.TrimPrefix(i.RoleARN, "arn:aws:iam::123456789012:"))
		}
		return running
	}
	create := &autoscaling.CreateAutoScalingGroupInput{AutoScalingGroupName: name, MinSize: aws.Int32(2), MaxSize: aws.Int32(3),
		VPCZoneIdentifier: new(strings.Join(server.Subnets, ",")), LaunchTemplate: &types.LaunchTemplateSpecification{LaunchTemplateName: name, Version: new("1")}}
	must(client.CreateAutoScalingGroup(ctx, create))
	g.Expect(outcome(client.CreateAutoScalingGroup(ctx, create))).To(Equal("AlreadyExists"))
	g.Eventually(machines).Should(ConsistOf("m5.large one role/group", "m5.large one role/group"))

	must(client.UpdateAutoScalingGroup(ctx, &autoscaling.UpdateAutoScalingGroupInput{AutoScalingGroupName: name, MixedInstancesPolicy: &types.MixedInstancesPolicy{
		InstancesDistribution: &types.InstancesDistribution{OnDemandPercentageAboveBaseCapacity: aws.Int32(50)},
		LaunchTemplate: &types.LaunchTemplate{Overrides: []types.LaunchTemplateOverrides{{InstanceType: new("c5.large")}},
			LaunchTemplateSpecification: &types.LaunchTemplateSpecification{LaunchTemplateName: name, Version: new("2")}}}}))
	must(client.UpdateAutoScalingGroup(ctx, &autoscaling.UpdateAutoScalingGroupInput{AutoScalingGroupName: name, MinSize: aws.Int32(3)}))
	server.FailLaunches(*name, "no capacity")
	terminate := &autoscaling.TerminateInstanceInAutoScalingGroupInput{InstanceId: describe().Instances[0].InstanceId, ShouldDecrementDesiredCapacity: new(false)}
	must(client.TerminateInstanceInAutoScalingGroup(ctx, terminate))
	g.Expect(outcome(client.TerminateInstanceInAutoScalingGroup(ctx, terminate))).To(Equal("ValidationError"))
	g.Expect(describe()).To(And(HaveField("LaunchTemplate", BeNil()), HaveField("MixedInstancesPolicy.InstancesDistribution.OnDemandPercentageAboveBaseCapacity", aws.Int32(50)),
		HaveField("Instances", ConsistOf(HaveField("LaunchTemplate.Version", new("1")), HaveField("LaunchTemplate.Version", new("2"))))))
	g.Expect(client.DescribeScalingActivities(ctx, &autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: name, MaxRecords: aws.Int32(1)})).
		To(HaveField("Activities", ConsistOf(And(HaveField("StatusCode", types.ScalingActivityStatusCodeFailed), HaveField("StatusMessage", new("no capacity"))))))
	server.FailLaunches(*name, "")
	g.Eventually(machines).Should(ConsistOf("m5.large one role/group", "c5.large two role/group", "c5.large two role/group"))

	must(client.EnableMetricsCollection(ctx, &autoscaling.EnableMetricsCollectionInput{AutoScalingGroupName: name, Granularity: new("1Minute"), Metrics: []string{"GroupMinSize", "GroupMaxSize"}}))
	must(client.DisableMetricsCollection(ctx, &autoscaling.DisableMetricsCollectionInput{AutoScalingGroupName: name, Metrics: []string{"GroupMinSize"}}))
	g.Expect(describe().EnabledMetrics).To(ConsistOf(HaveField("Metric", new("GroupMaxSize"))))
	g.Expect(outcome(client.DeleteAutoScalingGroup(ctx, &autoscaling.DeleteAutoScalingGroupInput{AutoScalingGroupName: name}))).To(Equal("ResourceInUse"))
	must(client.DeleteAutoScalingGroup(ctx, &autoscaling.DeleteAutoScalingGroupInput{AutoScalingGroupName: name, ForceDelete: new(true)}))
	g.Eventually(machines).Should(BeEmpty())
}
