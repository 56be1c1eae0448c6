package aws

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

// tagGang marks the security group and the launch templates of one launch of a gang.
const tagGang = v1alpha1.Group + "/gang-launch"

func gangOf(tags []types.Tag) string { return tagValue(tags, tagGang) }

// Address implements providers.Addresser. The Pod has the machine's network, and so its private address.
func (p *provider) Address(ctx context.Context, ref providers.Ref, _ *corev1.Pod, _ providers.Inputs) (string, error) {
	m, err := p.machine(ctx, ref)
	if err != nil {
		return "", err
	}
	switch seen := m.view(); {
	case !seen.ended.IsZero():
		return "", fmt.Errorf("%w: %s has ended", providers.ErrNotFound, m.ref.ID)
	case seen.privateAddress != "":
		return seen.privateAddress, nil
	}
	return "", notYet("the address of " + m.ref.ID)
}

// gangGroup returns the security group by which a gang's members, and nobody else, reach each other.
func (r *region) gangGroup(ctx context.Context, vpc, gang string) (string, error) {
	r.gangs.use(gang, time.Now())
	id, err := r.shared.groups.get(ctx, gang, func(ctx context.Context) (string, error) { return r.ensureGangGroup(ctx, vpc, gang) })
	if _, _, refused := providers.Refusal(err); !refused || errors.Is(err, providers.ErrUnreachable) {
		return id, err
	}
	if cause, ok := errors.AsType[cloudError](err); ok && cause.code == "UnauthorizedOperation" {
		// The advice comes first, since a long message is cut short.
		err = fmt.Errorf("%w: a gang needs ec2:%s, as in examples/aws/iam-policy.json: %w", providers.ErrCredentials, cause.operation, cause)
	}
	// Pods that are in no gang need no such group.
	return "", providers.WithScope(err, v1alpha1.ScopeClaim)
}

// ensureGangGroup takes every step each time, since whoever made the group may have been stopped halfway.
func (r *region) ensureGangGroup(ctx context.Context, vpc, gang string) (string, error) {
	name := r.nameFor([]byte("gang " + gang))
	id, err := r.createGroup(ctx, vpc, name, "Lets the members of one Nebula gang reach each other", r.sharedTags(gang))
	if err != nil {
		return "", err
	}
	done := func(err error) error {
		if codeOf(err) == "InvalidGroup.NotFound" {
			return notYet("security group " + name)
		}
		return except(err, "InvalidPermission.Duplicate", "InvalidPermission.NotFound")
	}
	members := []types.IpPermission{{IpProtocol: new("-1"), UserIdGroupPairs: []types.UserIdGroupPair{{GroupId: &id}}}}
	_, err = r.ec2.AuthorizeSecurityGroupIngress(ctx, &ec2.AuthorizeSecurityGroupIngressInput{GroupId: &id, IpPermissions: members})
	if err := done(err); err != nil {
		return "", err
	}
	// A fleet that cannot see the group yet would spend its token, and fail the whole gang.
	shown, err := r.describeGroups(ctx, filter("group-id", id))
	switch {
	case err != nil:
		return "", err
	case len(shown) == 0:
		return "", notYet("security group " + name)
	case len(r.settings.SecurityGroups) == 0:
		return id, nil
	}

	// A new group lets everything out, which would undo the limits in the administrator's own.
	_, err = r.ec2.AuthorizeSecurityGroupEgress(ctx, &ec2.AuthorizeSecurityGroupEgressInput{GroupId: &id, IpPermissions: members})
	if err := done(err); err != nil {
		return "", err
	}
	for _, rule := range shown[0].IpPermissionsEgress {
		if len(rule.IpRanges)+len(rule.Ipv6Ranges) == 0 {
			continue
		}
		rule.UserIdGroupPairs = nil // the members may share a rule with the ranges, and must stay
		_, err := r.ec2.RevokeSecurityGroupEgress(ctx, &ec2.RevokeSecurityGroupEgressInput{GroupId: &id, IpPermissions: []types.IpPermission{rule}})
		if err := done(err); err != nil {
			return "", err
		}
	}
	return id, nil
}

// withGangLimit keeps a refusal of the gang's extra security group from blocking the offer for other Pods.
func withGangLimit(err error, gang string) error {
	cause, _ := errors.AsType[cloudError](err)
	if gang == "" || cause.code != "SecurityGroupsPerInstanceLimitExceeded" && cause.code != "SecurityGroupsPerInterfaceLimitExceeded" {
		return err
	}
	return providers.WithScope(fmt.Errorf("%w: a gang adds a security group to yours; give fewer securityGroups, or raise the quota L-2AFB9258: %w",
		providers.ErrQuota, cause), v1alpha1.ScopeClaim)
}
