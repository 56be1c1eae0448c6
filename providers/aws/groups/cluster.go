package groups

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/nodegroup"
)

const (
	codeNotFound = "ResourceNotFoundException"
	nodeEntry    = "EC2_LINUX"
	// tagRoleID tells an entry that no longer works: EKS ties it to the role's ID, and shows only the ARN.
	tagRoleID = v1alpha1.Group + "/role-id"
)

// Cluster implements nodegroup.Group.
func (g *group) Cluster(ctx context.Context) (nodegroup.Cluster, error) {
	out, err := g.eks.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &g.cluster})
	if _, missing := errors.AsType[*ekstypes.ResourceNotFoundException](err); missing {
		return nodegroup.Cluster{}, fmt.Errorf("%w: %s has none named %s; check clusterName and the value instanceGroups.aws.region",
			nodegroup.ErrNoCluster, g.Account(), g.cluster)
	} else if err != nil {
		return nodegroup.Cluster{}, translate(err)
	}
	c := out.Cluster
	cluster := nodegroup.Cluster{
		Version: sdk.ToString(c.Version), Endpoint: sdk.ToString(c.Endpoint),
		AccessEntries: c.AccessConfig != nil && c.AccessConfig.AuthenticationMode != ekstypes.AuthenticationModeConfigMap,
	}
	if c.CertificateAuthority != nil {
		cluster.CA = sdk.ToString(c.CertificateAuthority.Data)
	}
	if network := c.KubernetesNetworkConfig; network != nil {
		cluster.ServiceCIDR = cmp.Or(sdk.ToString(network.ServiceIpv6Cidr), sdk.ToString(network.ServiceIpv4Cidr))
	}
	if vpc := c.ResourcesVpcConfig; vpc != nil {
		cluster.VPC, cluster.SecurityGroup = sdk.ToString(vpc.VpcId), sdk.ToString(vpc.ClusterSecurityGroupId)
	}
	return cluster, nil
}

// Admit implements nodegroup.Identity. An entry is tagged with the install, since groups share it.
func (g *group) Admit(ctx context.Context, role nodegroup.Role) error {
	entry, err := g.accessEntry(ctx, role.ARN)
	switch {
	case err != nil:
		return err
	case entry == nil:
	case entry.Tags[TagOwner] == g.install && entry.Tags[tagRoleID] != role.ID:
		if err := g.deleteAccessEntry(ctx, role.ARN); err != nil {
			return err
		}
	case sdk.ToString(entry.Type) != nodeEntry:
		return fmt.Errorf("%s has an access entry of type %s, and nodes need %s; delete it, or use another role", role.ARN, sdk.ToString(entry.Type), nodeEntry)
	default:
		return nil
	}
	_, err = g.eks.CreateAccessEntry(ctx, &eks.CreateAccessEntryInput{
		ClusterName: &g.cluster, PrincipalArn: &role.ARN, Type: new(nodeEntry), Tags: map[string]string{TagOwner: g.install, tagRoleID: role.ID},
	})
	return excuseNewRole(g.did(err, "Created an access entry for "+role.ARN), role)
}

// Dismiss implements nodegroup.Identity.
func (g *group) Dismiss(ctx context.Context, roleARN string) error {
	entry, err := g.accessEntry(ctx, roleARN)
	if entry == nil || entry.Tags[TagOwner] != g.install {
		return err
	}
	return g.deleteAccessEntry(ctx, roleARN)
}

func (g *group) accessEntry(ctx context.Context, roleARN string) (*ekstypes.AccessEntry, error) {
	out, err := g.eks.DescribeAccessEntry(ctx, &eks.DescribeAccessEntryInput{ClusterName: &g.cluster, PrincipalArn: &roleARN})
	if err != nil {
		return nil, translate(err, codeNotFound)
	}
	return out.AccessEntry, nil
}

func (g *group) deleteAccessEntry(ctx context.Context, roleARN string) error {
	_, err := g.eks.DeleteAccessEntry(ctx, &eks.DeleteAccessEntryInput{ClusterName: &g.cluster, PrincipalArn: &roleARN})
	return g.did(err, "Deleted the access entry of "+roleARN, codeNotFound)
}
