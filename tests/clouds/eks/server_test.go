package eks

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/smithy-go"
	. "github.com/onsi/gomega"
)

var (
	server *Server
	booted sync.Map
)

type bootedID string

func (id bootedID) Stop() error { booted.Delete(string(id)); return nil }

func TestMain(m *testing.M) {
	var err error
	server, err = Start(context.Background(), Options{Endpoint: "https://127.0.0.1:6443", CA: []byte("ca"),
		Boot: func(_ context.Context, i Instance) (Machine, error) {
			booted.Store(i.ID, i)
			return bootedID(i.ID), nil
		}})
	if err != nil {
		log.Fatal(err)
	}
	code := m.Run()
	if err := server.Close(); err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

// outcome is the code of a call's error, or "" if it succeeded.
func outcome(_ any, err error) string {
	if apiErr, ok := errors.AsType[smithy.APIError](err); ok && apiErr.ErrorCode() != "StandInFailure" {
		return apiErr.ErrorCode()
	} else if err != nil {
		return err.Error()
	}
	return ""
}

// must ends the tests if a call that they only build on fails.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newRole(ctx context.Context, name string) *string {
	client := iam.NewFromConfig(server.Config())
	role := must(client.CreateRole(ctx, &iam.CreateRoleInput{RoleName: &name, AssumeRolePolicyDocument: new("{}")}))
	must(client.AttachRolePolicy(ctx, &iam.AttachRolePolicyInput{RoleName: &name, PolicyArn: new("arn:aws:iam::aws:policy/AmazonEKSWorkerNodePolicy")}))
	must(client.CreateInstanceProfile(ctx, &iam.CreateInstanceProfileInput{InstanceProfileName: &name}))
	must(client.AddRoleToInstanceProfile(ctx, &iam.AddRoleToInstanceProfileInput{InstanceProfileName: &name, RoleName: &name}))
	return role.Role.Arn
}

func TestTheProductsCallsAreRecordedAndMeetFaults(t *testing.T) {
	g, ctx, config, name := NewWithT(t), t.Context(), server.Config(), "faulty/one"
	config.Credentials = credentials.NewStaticCredentialsProvider(AccessKeyID, SecretAccessKey, "")
	remove := server.Inject(Fault{Subject: name, Code: "Denied", Message: "<no>", After: true})
	g.Expect([]string{
		outcome(ec2.NewFromConfig(config).DescribeImages(ctx, &ec2.DescribeImagesInput{ImageIds: []string{name}})),
		outcome(autoscaling.NewFromConfig(config).DeleteAutoScalingGroup(ctx, &autoscaling.DeleteAutoScalingGroupInput{AutoScalingGroupName: &name})),
		outcome(eks.NewFromConfig(config).DescribeAccessEntry(ctx, &eks.DescribeAccessEntryInput{ClusterName: new(ClusterName), PrincipalArn: &name})),
		outcome(ssm.NewFromConfig(config).PutParameter(ctx, &ssm.PutParameterInput{Name: new("/" + name), Value: new("written"), Type: "String"})),
	}).To(HaveEach("Denied"))
	g.Expect(ssm.NewFromConfig(server.Config()).GetParameter(ctx, &ssm.GetParameterInput{Name: new("/" + name)})).To(HaveField("Parameter.Value", new("written")))
	remove()

	server.SetParameter("/aws/other", "set")
	for name, value := range map[string]string{"/aws/other": "set", "/aws/service/eks/optimized-ami/1.34/amazon-linux-2/recommended/image_id": server.Images.AL2} {
		g.Expect(ssm.NewFromConfig(config).GetParameter(ctx, &ssm.GetParameterInput{Name: &name})).To(HaveField("Parameter.Value", &value))
	}
	var calls []string
	for _, call := range server.Calls() {
		calls = append(calls, fmt.Sprint(call.Service, " ", call.Action, " ", call.Mutating))
	}
	g.Expect(calls).To(Equal([]string{"ec2 DescribeImages false", "autoscaling DeleteAutoScalingGroup true", "eks DescribeAccessEntry false",
		"ssm PutParameter true", "ssm GetParameter false", "ssm GetParameter false"}))
}

func TestAccessEntriesFollowTheClustersMode(t *testing.T) {
	g, ctx, client := NewWithT(t), t.Context(), eks.NewFromConfig(server.Config())
	lab, role := new(ClusterName), newRole(ctx, "entry")
	g.Expect(client.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: lab})).To(HaveField("Cluster", And(
		HaveField("Endpoint", new("https://127.0.0.1:6443")), HaveField("CertificateAuthority.Data", new("Y2E=")),
		HaveField("ResourcesVpcConfig.VpcId", HaveValue(HavePrefix("vpc-"))), HaveField("KubernetesNetworkConfig.ServiceIpv4Cidr", new("10.96.0.0/16")),
		HaveField("ResourcesVpcConfig.ClusterSecurityGroupId", HaveValue(HavePrefix("sg-"))),
		HaveField("AccessConfig.AuthenticationMode", ekstypes.AuthenticationModeApiAndConfigMap))))

	create := func(cluster, token string) string {
		return outcome(client.CreateAccessEntry(ctx, &eks.CreateAccessEntryInput{ClusterName: &cluster, PrincipalArn: role, ClientRequestToken: &token,
			Type: new("EC2_LINUX"), Tags: map[string]string{"Owner/a": "us"}}))
	}
	g.Expect(server.AddCluster(ctx, "old", "CONFIG_MAP")).To(Succeed())
	g.Expect([]string{create(*lab, "1"), create(*lab, "1"), create(*lab, "2"), create("old", "3")}).
		To(Equal([]string{"", "", "ResourceInUseException", "InvalidRequestException"}))
	describe := &eks.DescribeAccessEntryInput{ClusterName: lab, PrincipalArn: role}
	g.Expect(client.DescribeAccessEntry(ctx, describe)).
		To(HaveField("AccessEntry", And(HaveField("Type", new("EC2_LINUX")), HaveField("Tags", map[string]string{"Owner/a": "us"}))))
	must(client.DeleteAccessEntry(ctx, &eks.DeleteAccessEntryInput{ClusterName: lab, PrincipalArn: role}))
	g.Expect(outcome(client.DescribeAccessEntry(ctx, describe))).To(Equal("ResourceNotFoundException"))
}

func TestANodeGroupsVersionAndTagsUpdate(t *testing.T) {
	g, ctx, client := NewWithT(t), t.Context(), eks.NewFromConfig(server.Config())
	lab, name := new(ClusterName), new("managed")
	arn := must(client.CreateNodegroup(ctx, &eks.CreateNodegroupInput{ClusterName: lab, NodegroupName: name, NodeRole: newRole(ctx, *name),
		Subnets: server.Subnets, Version: new("1.33"), Tags: map[string]string{"a": "1", "b": "2"}})).Nodegroup.NodegroupArn
	describe := func() *ekstypes.Nodegroup {
		return must(client.DescribeNodegroup(ctx, &eks.DescribeNodegroupInput{ClusterName: lab, NodegroupName: name})).Nodegroup
	}
	upgrade := func() *ekstypes.Update {
		id := must(client.UpdateNodegroupVersion(ctx, &eks.UpdateNodegroupVersionInput{ClusterName: lab, NodegroupName: name})).Update.Id
		return must(client.DescribeUpdate(ctx, &eks.DescribeUpdateInput{Name: lab, NodegroupName: name, UpdateId: id})).Update
	}
	server.FailUpdates(*name, "stuck")
	g.Expect(upgrade()).To(And(HaveField("Status", ekstypes.UpdateStatusFailed), HaveField("Errors", ConsistOf(HaveField("ErrorMessage", new("stuck"))))))
	g.Expect(describe().Version).To(Equal(new("1.33")))
	server.FailUpdates(*name, "")
	g.Expect(upgrade().Status).To(Equal(ekstypes.UpdateStatusSuccessful))

	must(client.TagResource(ctx, &eks.TagResourceInput{ResourceArn: arn, Tags: map[string]string{"c": "3"}}))
	must(client.UntagResource(ctx, &eks.UntagResourceInput{ResourceArn: arn, TagKeys: []string{"a", "b"}}))
	g.Expect(describe()).To(And(HaveField("Version", new("1.34")), HaveField("Tags", map[string]string{"c": "3"}), HaveField("RemoteAccess", BeNil())))
	g.Expect(outcome(client.UpdateNodegroupConfig(ctx, &eks.UpdateNodegroupConfigInput{ClusterName: lab, NodegroupName: name,
		ScalingConfig: &ekstypes.NodegroupScalingConfig{MinSize: aws.Int32(3), MaxSize: aws.Int32(5)}}))).To(Equal("InvalidParameterException"))
	must(client.DeleteNodegroup(ctx, &eks.DeleteNodegroupInput{ClusterName: lab, NodegroupName: name}))
}
