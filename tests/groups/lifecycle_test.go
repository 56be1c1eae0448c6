package groups

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	awseks "github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	. "github.com/onsi/gomega"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/tests/clouds/eks"
)

func TestAGroupIsMadeAsItsSpecSaysAndLeavesItsSizeToAnAutoscaler(t *testing.T) {
	w := parallel(t, 2)
	w.group.Annotations = map[string]string{v1alpha1.AnnotationClusterAutoscaler: "true"}
	c := w.config()
	c.Image, c.KeyPairName, c.SpotPrice, c.ManagedPolicies = "latest", "ops", "0.50", []string{"AmazonSSMManagedInstanceCore"}
	c.Volumes = []v1alpha1.NodeVolume{{Name: "/dev/xvdb", Type: "gp2", Size: new(int32(200))}}
	c.Labels, c.Tags = v1alpha1.NodeLabels{"team": "ml"}, v1alpha1.Tags{{Key: "owner", Value: "a & b"}}
	c.SuspendProcesses, c.MetricsCollection = []string{"AZRebalance"}, []string{"all"}
	w.create(ready())
	w.Expect(w.group.Status).To(And(
		HaveField("CurrentMin", int32(2)), HaveField("CurrentMax", int32(6)), HaveField("ReadyNodes", int32(2)), HaveField("Image", aws.Images.AL2023),
		HaveField("Strategy", v1alpha1.UpgradeRolling), HaveField("Lifecycle", v1alpha1.LifecycleSpot),
	))
	w.Expect(w.nodes()).To(HaveEach(HaveField("Labels", HaveKeyWithValue("team", "ml"))))
	w.Expect(w.accessEntries()).To(ContainElement(w.group.Status.NodesInstanceRoleARN))
	w.Expect(w.policies()).To(ConsistOf("AmazonEKSWorkerNodePolicy", "AmazonEC2ContainerRegistryReadOnly", "AmazonEKS_CNI_Policy", "AmazonSSMManagedInstanceCore"))
	w.Expect(w.template()).To(And(
		HaveField("KeyName", HaveValue(Equal("ops"))), HaveField("SecurityGroupIds", ConsistOf(aws.SecurityGroup)),
		HaveField("InstanceMarketOptions.SpotOptions.MaxPrice", HaveValue(Equal("0.50"))), HaveField("MetadataOptions.HttpTokens", BeEquivalentTo("required")),
		HaveField("BlockDeviceMappings", HaveExactElements(HaveField("Ebs.VolumeSize", new(int32(32))), HaveField("Ebs.VolumeSize", new(int32(200))))),
	))
	w.Expect(w.scalingGroup()).To(And(
		HaveField("AvailabilityZones", HaveLen(2)), HaveField("SuspendedProcesses", HaveLen(1)), HaveField("EnabledMetrics", HaveLen(13)),
		HaveField("Tags", And(haveTag("owner", "a & b"), haveTag("k8s.io/cluster-autoscaler/node-template/label/team", "ml"))),
		HaveField("Tags", Not(ContainElement(HaveField("Key", HaveValue(Equal(providers.TagInstall)))))),
	))
	w.Eventually(func() []eventsv1.Event {
		var events eventsv1.EventList
		w.Expect(admin.List(w.ctx, &events, client.InNamespace(allowed), client.MatchingFields{"regarding.name": w.group.Name})).To(Succeed())
		return events.Items
	}).Should(ContainElements(
		HaveField("Note", "Created IAM role "+*w.name()), HaveField("Note", "Created Auto Scaling group "+*w.name()), HaveField("Reason", v1alpha1.ReasonNodesReady)))

	must(w.scaling.SetDesiredCapacity(w.ctx, &autoscaling.SetDesiredCapacityInput{AutoScalingGroupName: w.name(), DesiredCapacity: new(int32(4))}))
	w.await(ready(), HaveField("ReadyNodes", int32(4)))
	before := w.instances()
	w.edit(func() {
		c := w.config()
		w.group.Spec.EKS.GroupSize, c.Tags, c.ManagedPolicies, c.SuspendProcesses, c.MetricsCollection = v1alpha1.GroupSize{MinSize: 1, MaxSize: 5}, nil, nil, nil, nil
	})
	w.await(ready(), HaveField("CurrentMax", int32(5)))
	w.Expect(w.scalingGroup()).To(And(
		HaveField("MinSize", new(int32(1))), HaveField("Tags", Not(haveTag("owner", "a & b"))), HaveField("SuspendedProcesses", BeEmpty()), HaveField("EnabledMetrics", BeEmpty()),
	))
	w.Expect(w.policies()).To(HaveLen(3))
	w.Expect(w.instances()).To(ConsistOf(before), "none of that is in the launch template")
}

func TestHooksAndPlacementFollowTheSpec(t *testing.T) {
	w := parallel(t, 0)
	const queue, license = "arn:aws:sqs:us-east-1:123456789012:drains", "arn:aws:license-manager:us-east-1:123456789012:license-configuration:lic-1"
	c := w.config()
	c.Placement, c.LicenseSpecifications = v1alpha1.InstancePlacement{AvailabilityZone: eks.Region + "b", Tenancy: "dedicated"}, []string{license}
	c.LifecycleHooks = []v1alpha1.LifecycleHook{
		{Name: "drain", Lifecycle: "terminate", NotificationARN: queue, RoleARN: "arn:aws:iam::123456789012:role/hooks", Metadata: "a"},
		{Name: "warm", Lifecycle: "Launch", DefaultResult: "continue"}, {Name: "old", Lifecycle: "launch"},
	}
	hooks := func() []astypes.LifecycleHook {
		return must(w.scaling.DescribeLifecycleHooks(w.ctx, &autoscaling.DescribeLifecycleHooksInput{AutoScalingGroupName: w.name()})).LifecycleHooks
	}
	w.create(ready())
	w.Expect(w.scalingGroup().VPCZoneIdentifier).To(Equal(&aws.Subnets[1]))
	w.Expect(w.template()).To(And(
		HaveField("Placement.Tenancy", ec2types.TenancyDedicated), HaveField("LicenseSpecifications", ConsistOf(HaveField("LicenseConfigurationArn", new(license))))))
	w.Expect(hooks()).To(And(HaveLen(3), ContainElement(And(
		HaveField("LifecycleTransition", new("autoscaling:EC2_INSTANCE_TERMINATING")), HaveField("NotificationTargetARN", new(queue)),
		HaveField("DefaultResult", new("ABANDON")), HaveField("HeartbeatTimeout", new(int32(300)))))))
	w.Expect(w.calls("PutLifecycleHook")).To(BeZero(), "they are made with the group, and read back as no drift")

	w.edit(func() {
		w.config().LifecycleHooks = []v1alpha1.LifecycleHook{
			{Name: "drain", Lifecycle: "terminate", HeartbeatTimeout: 60}, {Name: "warm", Lifecycle: "launch", HeartbeatTimeout: 60},
		}
	})
	w.await(ready())
	w.Expect(hooks()).To(And(HaveLen(2), HaveEach(And(HaveField("HeartbeatTimeout", new(int32(60))), HaveField("NotificationTargetARN", BeNil())))))
	must(w.scaling.DeleteLifecycleHook(w.ctx, &autoscaling.DeleteLifecycleHookInput{AutoScalingGroupName: w.name(), LifecycleHookName: new("warm")}))
	w.Eventually(hooks).Should(HaveLen(2))
}

func TestAGroupBecomesMixedAndPlainAgain(t *testing.T) {
	w := parallel(t, 1)
	w.config().MixedInstancesPolicy = &v1alpha1.MixedInstancesPolicy{InstancePool: "SubFamilyFlexible"}
	w.create(ready(), HaveField("Lifecycle", v1alpha1.LifecycleNormal))
	w.Expect(w.scalingGroup().MixedInstancesPolicy.LaunchTemplate.Overrides).To(And(
		ContainElement(HaveField("InstanceType", new("m5a.large"))), HaveEach(HaveField("InstanceType", HaveValue(MatchRegexp(`^m5[a-z]*\.large$`))))))

	w.edit(func() {
		w.config().SpotPrice, w.config().MixedInstancesPolicy = "0.20", &v1alpha1.MixedInstancesPolicy{
			Strategy: "LowestPrice", BaseCapacity: 1, SpotRatio: new(intstr.FromString("75%")), InstanceTypes: []v1alpha1.WeightedType{{Type: "m5.xlarge", Weight: 2}},
		}
	})
	w.await(ready(), HaveField("Lifecycle", v1alpha1.LifecycleMixed))
	w.Expect(w.scalingGroup().MixedInstancesPolicy).To(And(
		HaveField("LaunchTemplate.Overrides", HaveExactElements(HaveField("WeightedCapacity", new("1")), HaveField("WeightedCapacity", new("2")))),
		HaveField("InstancesDistribution", And(HaveField("OnDemandPercentageAboveBaseCapacity", new(int32(25))), HaveField("SpotMaxPrice", new("0.2")))),
	))
	w.Expect(w.template().InstanceMarketOptions).To(BeNil(), "Auto Scaling refuses both")
	w.awaitQuiet()

	w.edit(func() { w.config().SpotPrice, w.config().MixedInstancesPolicy = "", nil })
	w.await(ready(), HaveField("Lifecycle", v1alpha1.LifecycleNormal))
	w.Expect(w.scalingGroup().MixedInstancesPolicy).To(BeNil())
}

func TestDriftIsRepaired(t *testing.T) {
	w := parallel(t, 1)
	w.create(ready())
	name, role, policies, tags := w.name(), w.group.Status.NodesInstanceRoleARN, w.policies(), w.scalingGroup().Tags
	trust := func() string {
		return *must(w.iam.GetRole(w.ctx, &iam.GetRoleInput{RoleName: name})).Role.AssumeRolePolicyDocument
	}
	trusted := trust()

	must(w.ec2.CreateLaunchTemplateVersion(w.ctx, &ec2.CreateLaunchTemplateVersionInput{
		LaunchTemplateName: name, LaunchTemplateData: &ec2types.RequestLaunchTemplateData{ImageId: &aws.Images.AL2, InstanceType: "m5.large"},
	}))
	must(w.scaling.UpdateAutoScalingGroup(w.ctx, &autoscaling.UpdateAutoScalingGroupInput{
		AutoScalingGroupName: name, MinSize: new(int32(2)), MaxSize: new(int32(9)),
		LaunchTemplate: &astypes.LaunchTemplateSpecification{LaunchTemplateName: name, Version: new("2")},
	}))
	must(w.scaling.DeleteTags(w.ctx, &autoscaling.DeleteTagsInput{Tags: []astypes.Tag{{
		ResourceId: name, ResourceType: new("auto-scaling-group"), Key: new(v1alpha1.LabelInstanceGroup),
	}}}))
	must(w.scaling.SuspendProcesses(w.ctx, &autoscaling.SuspendProcessesInput{AutoScalingGroupName: name, ScalingProcesses: []string{"Launch"}}))
	must(w.iam.DetachRolePolicy(w.ctx, &iam.DetachRolePolicyInput{RoleName: name, PolicyArn: new("arn:aws:iam::aws:policy/AmazonEKS_CNI_Policy")}))
	must(w.iam.AttachRolePolicy(w.ctx, &iam.AttachRolePolicyInput{RoleName: name, PolicyArn: new("arn:aws:iam::aws:policy/AmazonSSMManagedInstanceCore")}))
	must(w.iam.UpdateAssumeRolePolicy(w.ctx, &iam.UpdateAssumeRolePolicyInput{RoleName: name, PolicyDocument: new(
		`{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":{"AWS":"*"},"Action":"sts:AssumeRole"}]}`)}))
	must(w.eks.DeleteAccessEntry(w.ctx, &awseks.DeleteAccessEntryInput{ClusterName: new(eks.ClusterName), PrincipalArn: &role}))

	w.Eventually(w.scalingGroup).Should(And(
		HaveField("MaxSize", new(int32(6))), HaveField("LaunchTemplate.Version", new("1")), HaveField("Tags", ConsistOf(tags)), HaveField("SuspendedProcesses", BeEmpty())))
	w.Eventually(w.instances).Should(And(HaveLen(2), HaveEach(HaveField("Image", aws.Images.AL2023))), "what the console's version launched is replaced")
	w.Eventually(w.policies).Should(ConsistOf(policies))
	w.Eventually(trust).Should(Equal(trusted))
	w.Eventually(w.accessEntries).Should(ContainElement(role))

	must(w.scaling.DeleteAutoScalingGroup(w.ctx, &autoscaling.DeleteAutoScalingGroupInput{AutoScalingGroupName: name, ForceDelete: new(true)}))
	w.Eventually(w.instances).Should(HaveLen(1))
	w.await(ready())
}

func TestASettledGroupChangesNothingAndReadsFiveTimesEachResync(t *testing.T) {
	w := newWorld(t, 1) // alone, since not every call names its group
	w.config().Image = "latest"
	w.create(ready())
	w.awaitPasses()
	w.await(ready())
	version, first := w.group.ResourceVersion, len(aws.Calls())
	since := func() []eks.Call { return aws.Calls()[first:] }
	w.Eventually(since).Should(ContainElements(HaveField("Action", "GetParameter"), HaveField("Action", "GetRole"), HaveField("Action", "DescribeAccessEntry")))
	w.awaitPasses()

	calls := since()
	w.Expect(calls).To(HaveEach(HaveField("Mutating", false)))
	// A pass takes time here, so its reads are told from the next one's by its last.
	if calls[0].Action == "DescribeLifecycleHooks" {
		calls = calls[1:]
	}
	passes := 0
	for ; len(calls) > 5; passes++ {
		last := slices.IndexFunc(calls, func(call eks.Call) bool { return call.Action == "DescribeAutoScalingGroups" })
		if calls[last+1].Action == "DescribeLifecycleHooks" {
			last++
		}
		w.Expect(last).To(BeElementOf(0, 1, 2, 3, 4))
		w.Expect(calls[last+1].Time.Sub(calls[last].Time)).To(BeNumerically(">=", resync))
		calls = calls[last+1:]
	}
	w.Expect(passes).To(BeNumerically(">=", 3))
	w.Expect(w.now()).To(HaveField("ResourceVersion", version))
}

func TestAMistakeIsNamedAndCostsNothing(t *testing.T) {
	w := parallel(t, 1)
	role, _ := w.newRole()
	good := *w.config().DeepCopy()
	w.config().Subnets = []v1alpha1.AWSName{"lab-z"}
	w.create(be(v1alpha1.GroupError, `subnets: none in the cluster's VPC`, `"lab-z"`))
	for message, spoil := range map[string]func(*v1alpha1.EKSConfiguration){
		`securityGroups: 0 in`:                 func(c *v1alpha1.EKSConfiguration) { c.SecurityGroups = []v1alpha1.AWSName{"nodes"} },
		`sees no AMI ami-0123456789abcdef0`:    func(c *v1alpha1.EKSConfiguration) { c.Image = "ami-0123456789abcdef0" },
		`reading parameter /golden/ami`:        func(c *v1alpha1.EKSConfiguration) { c.Image = "ssm://golden/ami" },
		`is for x86_64, and m6g.large is arm`:  func(c *v1alpha1.EKSConfiguration) { c.InstanceType = "m6g.large" },
		`none of the subnets is in us-east-1c`: func(c *v1alpha1.EKSConfiguration) { c.Placement.AvailabilityZone = "us-east-1c" },
		`has no m5.lrage`:                      func(c *v1alpha1.EKSConfiguration) { c.InstanceType = "m5.lrage" },
		`does not hold role other`:             func(c *v1alpha1.EKSConfiguration) { c.RoleName, c.InstanceProfileName = "other", role },
	} {
		w.edit(func() { *w.config() = *good.DeepCopy(); spoil(w.config()) })
		w.await(be(v1alpha1.GroupError, v1alpha1.ReasonProvisioningFailed, message))
	}
	w.Expect(w.resources()).To(BeEmpty())

	const release = "amazon-eks-node-1.32-v20250915"
	aws.SetParameter("/aws/service/eks/optimized-ami/1.32/amazon-linux-2/"+release+"/image_id", aws.Images.AL2)
	w.edit(func() { *w.config() = good; w.config().Image = "ssm://" + release })
	w.await(ready(), HaveField("Image", aws.Images.AL2))
}

func TestOnlyListedNamespacesAreHonouredButAnyGroupCanBeDeleted(t *testing.T) {
	w := newWorld(t, 1)
	w.group.Namespace = stranger
	w.create(be(v1alpha1.GroupError, v1alpha1.ReasonNamespaceNotAllowed, "instanceGroups.namespaces"))
	w.Expect(w.group.Finalizers).To(BeEmpty())
	w.Expect(w.calls("")).To(BeZero())

	controller.restart(w, allowed, stranger)
	w.await(ready())
	controller.restart(w, allowed)
	w.await(be(v1alpha1.GroupError, v1alpha1.ReasonNamespaceNotAllowed))
}

func TestEveryExampleBecomesReady(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob("../../examples/instance-groups/*.yaml")
	NewWithT(t).Expect(files, err).NotTo(BeEmpty())
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			w := parallel(t, 0)
			text, err := os.ReadFile(file)
			w.Expect(err).NotTo(HaveOccurred())
			w.fromManifest(text)
			w.create(ready())
		})
	}
}
