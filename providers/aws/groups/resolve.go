package groups

import (
	"context"
	"fmt"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/nodegroup"
)

// Resolve implements nodegroup.Group.
func (g *group) Resolve(ctx context.Context, cluster nodegroup.Cluster) (nodegroup.Resolved, error) {
	if g.managed() {
		return g.resolveManaged(ctx, cluster)
	}
	return g.resolveScalingGroup(ctx, cluster)
}

func (g *group) resolveManaged(ctx context.Context, cluster nodegroup.Cluster) (r nodegroup.Resolved, err error) {
	c := &g.object.Spec.EKSManaged.Configuration
	if r.Image, err = g.amiType(ctx, c); err != nil {
		return r, err
	}
	if r.Subnets, err = g.subnets(ctx, cluster.VPC, "", c.Subnets); err != nil {
		return r, err
	}
	// Here they only say who may reach port 22.
	if c.KeyPairName != "" && len(c.SecurityGroups) > 0 {
		r.SecurityGroups, err = g.securityGroups(ctx, cluster.VPC, c.SecurityGroups)
	}
	return r, err
}

func (g *group) resolveScalingGroup(ctx context.Context, cluster nodegroup.Cluster) (r nodegroup.Resolved, err error) {
	c := &g.object.Spec.EKS.Configuration
	if err := g.resolveMachine(ctx, c, cluster.Version, &r); err != nil {
		return r, err
	}
	if r.Subnets, err = g.subnets(ctx, cluster.VPC, c.Placement.AvailabilityZone, c.Subnets); err != nil {
		return r, err
	}
	if len(c.SecurityGroups) > 0 {
		r.SecurityGroups, err = g.securityGroups(ctx, cluster.VPC, c.SecurityGroups)
	} else if cluster.SecurityGroup != "" {
		r.SecurityGroups = []string{cluster.SecurityGroup}
	}
	return r, err
}

// subnets lists the whole VPC, which finds IDs and names in one call. A zone is kept by its subnets, since Auto
// Scaling ignores a template's.
func (g *group) subnets(ctx context.Context, vpc, zone string, wanted []v1alpha1.AWSName) (ids []string, _ error) {
	out, err := g.ec2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{Filters: inVPC(vpc)})
	if err != nil {
		return nil, translate(err)
	}
	for _, name := range wanted {
		found := false
		for _, subnet := range out.Subnets {
			if id := sdk.ToString(subnet.SubnetId); string(name) == id || string(name) == tagValue(subnet.Tags, "Name") {
				found = true
				if zone == "" || zone == sdk.ToString(subnet.AvailabilityZone) {
					ids = append(ids, id)
				}
			}
		}
		if !found {
			return nil, fmt.Errorf("subnets: none in the cluster's VPC %s has the ID or Name tag %q", vpc, name)
		}
	}
	if len(ids) == 0 {
		return nil, fmt.Errorf("placement.availabilityZone: none of the subnets is in %s", zone)
	}
	return distinct(ids), nil
}

func (g *group) securityGroups(ctx context.Context, vpc string, wanted []v1alpha1.AWSName) (ids []string, _ error) {
	out, err := g.ec2.DescribeSecurityGroups(ctx, &ec2.DescribeSecurityGroupsInput{Filters: inVPC(vpc)})
	if err != nil {
		return nil, translate(err)
	}
	for _, name := range wanted {
		found := slices.DeleteFunc(slices.Clone(out.SecurityGroups), func(sg ec2types.SecurityGroup) bool {
			return !slices.Contains([]string{sdk.ToString(sg.GroupId), sdk.ToString(sg.GroupName), tagValue(sg.Tags, "Name")}, string(name))
		})
		if len(found) != 1 {
			return nil, fmt.Errorf("securityGroups: %d in the cluster's VPC %s have the ID or name %q; give one that has it alone", len(found), vpc, name)
		}
		ids = append(ids, sdk.ToString(found[0].GroupId))
	}
	return distinct(ids), nil
}

func inVPC(vpc string) []ec2types.Filter {
	if vpc == "" {
		return nil
	}
	return []ec2types.Filter{{Name: new("vpc-id"), Values: []string{vpc}}}
}
