package aws

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nebula/nebula/internal/vm"
	"github.com/nebula/nebula/providers"
)

// network is where a region's instances go.
type network struct {
	vpc string
	// subnets are sorted, by zone.
	subnets map[string][]string
}

// subnet spreads instances over a zone's subnets, and gives a key the same one each time.
func (n network) subnet(zone string, key providers.Key) (string, bool) {
	subnets := n.subnets[zone]
	if len(subnets) == 0 {
		return "", false
	}
	return subnets[int(crc32.ChecksumIEEE([]byte(key.Token()))>>1)%len(subnets)], true
}

func (r *region) describeNetwork(ctx context.Context) (network, error) {
	input := &ec2.DescribeSubnetsInput{SubnetIds: r.settings.Subnets}
	if len(input.SubnetIds) == 0 {
		input.Filters = []types.Filter{filter("default-for-az", "true")}
	}
	n := network{subnets: map[string][]string{}}
	var vpcs []string
	err := eachPage(ctx, ec2.NewDescribeSubnetsPaginator(r.ec2, input), func(page *ec2.DescribeSubnetsOutput) {
		for _, subnet := range page.Subnets {
			zone := sdk.ToString(subnet.AvailabilityZone)
			n.subnets[zone] = distinct(append(n.subnets[zone], sdk.ToString(subnet.SubnetId)))
			vpcs = distinct(append(vpcs, sdk.ToString(subnet.VpcId)))
		}
	})
	switch key := SettingPerRegion + "." + r.name + ".subnets"; {
	case errors.Is(err, providers.ErrInvalidRequest):
		return n, misconfigured("check %s: %v", key, err)
	case err != nil:
		return n, err
	case len(vpcs) == 0:
		return n, misconfigured("%s has no default VPC; set %s, or run: aws ec2 create-default-vpc --region %s", r.name, key, r.name)
	case len(vpcs) > 1:
		return n, misconfigured("%s must be in one VPC, not in %s", key, strings.Join(vpcs, " and "))
	}
	n.vpc = vpcs[0]
	return n, nil
}

// securityGroups returns the administrator's groups, or else one of ours that opens only the agent's
// port. A gang's own comes on top.
func (r *region) securityGroups(ctx context.Context, vpc, gang string) ([]string, error) {
	groups := r.settings.SecurityGroups
	if len(groups) == 0 {
		id, err := r.shared.groups.get(ctx, vpc, func(ctx context.Context) (string, error) { return r.ensureGroup(ctx, vpc) })
		if err != nil {
			return nil, err
		}
		groups = []string{id}
	}
	if gang == "" {
		return groups, nil
	}
	id, err := r.gangGroup(ctx, vpc, gang)
	return append(slices.Clone(groups), id), err
}

// ensureGroup names the group after its rules, so that no group ever needs a rule taken away.
func (r *region) ensureGroup(ctx context.Context, vpc string) (string, error) {
	cidrs := r.account.settings.allowedCIDRs
	name := r.nameFor(fmt.Append(nil, vm.Port, cidrs))
	id, err := r.createGroup(ctx, vpc, name, "Lets the Nebula manager reach its agents", r.sharedTags(""))
	if err != nil {
		return "", err
	}

	// Whoever made the group may have been stopped before this.
	rule := types.IpPermission{IpProtocol: new("tcp"), FromPort: new(int32(vm.Port)), ToPort: new(int32(vm.Port))}
	for _, cidr := range cidrs {
		rule.IpRanges = append(rule.IpRanges, types.IpRange{CidrIp: &cidr})
	}
	_, err = r.ec2.AuthorizeSecurityGroupIngress(ctx, &ec2.AuthorizeSecurityGroupIngressInput{GroupId: &id, IpPermissions: []types.IpPermission{rule}})
	if codeOf(err) == "InvalidGroup.NotFound" {
		return "", notYet("security group " + name)
	}
	return id, except(err, "InvalidPermission.Duplicate")
}

// createGroup returns the ID of the group with a name, whether or not it is new.
func (r *region) createGroup(ctx context.Context, vpc, name, description string, tags map[string]string) (string, error) {
	created, err := r.ec2.CreateSecurityGroup(ctx, &ec2.CreateSecurityGroupInput{
		GroupName: &name, VpcId: &vpc, Description: &description, TagSpecifications: tagged(tags, types.ResourceTypeSecurityGroup),
	})
	if err == nil {
		return sdk.ToString(created.GroupId), nil
	}
	if err := except(err, "InvalidGroup.Duplicate"); err != nil {
		return "", err
	}
	groups, err := r.describeGroups(ctx, filter("group-name", name), filter("vpc-id", vpc))
	if err != nil {
		return "", err
	}
	if len(groups) == 0 {
		return "", notYet("security group " + name)
	}
	return sdk.ToString(groups[0].GroupId), nil
}

// deleteGroup reports whether the group had to stay because something is in it.
func (r *region) deleteGroup(ctx context.Context, id *string) (held bool, err error) {
	_, err = r.ec2.DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: id})
	return codeOf(err) == "DependencyViolation", except(err, "DependencyViolation", "InvalidGroup.NotFound")
}

// describeGroups returns this install's security groups.
func (r *region) describeGroups(ctx context.Context, filters ...types.Filter) (groups []types.SecurityGroup, err error) {
	pages := ec2.NewDescribeSecurityGroupsPaginator(r.ec2, &ec2.DescribeSecurityGroupsInput{Filters: append(filters, r.ours())})
	err = eachPage(ctx, pages, func(page *ec2.DescribeSecurityGroupsOutput) { groups = append(groups, page.SecurityGroups...) })
	return groups, err
}
