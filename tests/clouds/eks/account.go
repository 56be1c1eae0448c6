package eks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/aws-sdk-go-v2/service/sts"
)

// Images are the IDs of the only AMIs. EKS's parameters recommend AL2023 and AL2, whatever the version and variant.
type Images struct{ AL2023, AL2023Next, AL2, Broken string }

// images are described in gaps/images.json.
var images = Images{AL2023: "ami-0a120230000000001", AL2023Next: "ami-0a120230000000002", AL2: "ami-0a120000000000001", Broken: "ami-0bad0000000000001"}

var (
	recommendedAL2023 = regexp.MustCompile(`^/aws/service/eks/optimized-ami/1\.\d+/amazon-linux-2023/(x86_64|arm64)/(standard|nvidia|neuron)/recommended/image_id$`)
	recommendedAL2    = regexp.MustCompile(`^/aws/service/eks/optimized-ami/1\.\d+/amazon-linux-2(-arm64|-gpu)?/recommended/image_id$`)
)

func (s *Server) seed(ctx context.Context, options Options) error {
	if err := s.moto.control(ctx, nil, "set_api_server", options.Endpoint, options.CA); err != nil {
		return err
	}
	if err := s.nameNetwork(ctx); err != nil {
		return fmt.Errorf("naming the network: %w", err)
	}
	// moto loads each service on its first use, which can outlast the product's time-outs.
	_, scalingErr := autoscaling.NewFromConfig(s.Config()).DescribeAutoScalingGroups(ctx, nil)
	_, iamErr := iam.NewFromConfig(s.Config()).ListRoles(ctx, nil)
	_, ssmErr := ssm.NewFromConfig(s.Config()).GetParameters(ctx, &ssm.GetParametersInput{Names: []string{"none"}})
	_, stsErr := sts.NewFromConfig(s.Config()).GetCallerIdentity(ctx, nil)
	return errors.Join(scalingErr, iamErr, ssmErr, stsErr, s.AddCluster(ctx, ClusterName, string(ekstypes.AuthenticationModeApiAndConfigMap)))
}

func (s *Server) nameNetwork(ctx context.Context) error {
	client := ec2.NewFromConfig(s.Config())
	name := func(id *string, name string) error {
		_, err := client.CreateTags(ctx, &ec2.CreateTagsInput{Resources: []string{*id}, Tags: []ec2types.Tag{{Key: new("Name"), Value: &name}}})
		return err
	}
	var vpc *string
	for _, zone := range []string{"a", "b", "c"} {
		found, err := client.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{Filters: []ec2types.Filter{{Name: new("availability-zone"), Values: []string{Region + zone}}}})
		if err != nil {
			return err
		}
		subnet := found.Subnets[0]
		vpc, s.Subnets = subnet.VpcId, append(s.Subnets, *subnet.SubnetId)
		if err := name(subnet.SubnetId, "lab-"+zone); err != nil {
			return err
		}
	}
	group, err := client.CreateSecurityGroup(ctx, &ec2.CreateSecurityGroupInput{GroupName: new("lab-nodes"), Description: new("The lab's nodes"), VpcId: vpc})
	if err != nil {
		return err
	}
	s.SecurityGroup = aws.ToString(group.GroupId)
	return name(group.GroupId, "lab-nodes")
}

// AddCluster makes another cluster like ClusterName. Its mode is API, API_AND_CONFIG_MAP or CONFIG_MAP.
func (s *Server) AddCluster(ctx context.Context, name, authenticationMode string) error {
	_, err := eks.NewFromConfig(s.Config()).CreateCluster(ctx, &eks.CreateClusterInput{
		Name:                    &name,
		Version:                 new("1.34"),
		RoleArn:                 new("arn:aws:iam::123456789012:role/cluster"),
		AccessConfig:            &ekstypes.CreateAccessConfigRequest{AuthenticationMode: ekstypes.AuthenticationMode(authenticationMode)},
		ResourcesVpcConfig:      &ekstypes.VpcConfigRequest{SubnetIds: s.Subnets},
		KubernetesNetworkConfig: &ekstypes.KubernetesNetworkConfigRequest{IpFamily: ekstypes.IpFamilyIpv4, ServiceIpv4Cidr: new("10.96.0.0/16")},
	})
	return err
}

// SetParameter publishes a parameter under /aws, where PutParameter may not write.
func (s *Server) SetParameter(name, value string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.parameters[name] = value
}

// publicParameter answers a GetParameter, if it asks for one that moto does not have.
func (s *Server) publicParameter(body []byte) (reply, bool) {
	var request struct{ Name string }
	if json.Unmarshal(body, &request) != nil {
		return reply{}, false
	}
	s.mu.Lock()
	value, set := s.parameters[request.Name]
	s.mu.Unlock()
	switch {
	case set:
	case recommendedAL2023.MatchString(request.Name):
		value = images.AL2023
	case recommendedAL2.MatchString(request.Name):
		value = images.AL2
	default:
		return reply{}, false
	}
	return jsonReply(http.StatusOK, map[string]any{"Parameter": map[string]any{"Name": request.Name, "Type": "String", "Value": value, "Version": 1}}), true
}
