package groups

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"path"
	"reflect"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/nodegroup"
)

const (
	codeNoEntity = "NoSuchEntity"
	trustEC2     = `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":{"Service":"ec2.amazonaws.com"},"Action":"sts:AssumeRole"}]}`
)

// EnsureRole implements nodegroup.Identity.
func (g *group) EnsureRole(ctx context.Context) (nodegroup.Role, error) {
	if spec := g.object.Spec; g.managed() && spec.EKSManaged.Configuration.NodeRole != "" {
		return g.givenRole(ctx, spec.EKSManaged.Configuration.NodeRole)
	} else if !g.managed() && spec.EKS.Configuration.RoleName != "" {
		return g.givenProfile(ctx, spec.EKS.Configuration.InstanceProfileName, spec.EKS.Configuration.RoleName)
	}

	role, err := g.ownRole(ctx)
	if err != nil {
		return nodegroup.Role{}, err
	}
	if role == nil {
		out, err := g.iam.CreateRole(ctx, &iam.CreateRoleInput{
			RoleName: &g.name, AssumeRolePolicyDocument: new(trustEC2), Description: new(g.description()), Tags: g.iamTags(),
		})
		if err := g.did(err, "Created IAM role "+g.name); err != nil {
			return nodegroup.Role{}, err
		}
		role = out.Role
	} else if !trustsOnlyEC2(sdk.ToString(role.AssumeRolePolicyDocument)) {
		_, err := g.iam.UpdateAssumeRolePolicy(ctx, &iam.UpdateAssumeRolePolicyInput{RoleName: &g.name, PolicyDocument: new(trustEC2)})
		if err := g.did(err, "Restored the trust policy of IAM role "+g.name); err != nil {
			return nodegroup.Role{}, err
		}
	}
	if err := g.setPolicies(ctx, g.policies()); err != nil || g.managed() {
		return asRole(role), err
	}
	profile, err := g.ensureProfile(ctx)
	if err != nil {
		return nodegroup.Role{}, err
	}
	return inProfile(role, profile), nil
}

func inProfile(role *iamtypes.Role, profile *iamtypes.InstanceProfile) nodegroup.Role {
	result := asRole(role)
	result.ProfileARN, result.ProfileID = sdk.ToString(profile.Arn), sdk.ToString(profile.InstanceProfileId)
	if created := sdk.ToTime(profile.CreateDate); created.After(result.Created) {
		result.Created = created
	}
	return result
}

func asRole(role *iamtypes.Role) nodegroup.Role {
	return nodegroup.Role{ARN: sdk.ToString(role.Arn), ID: sdk.ToString(role.RoleId), Created: sdk.ToTime(role.CreateDate)}
}

func (g *group) givenRole(ctx context.Context, nameOrARN string) (nodegroup.Role, error) {
	role, err := g.role(ctx, path.Base(nameOrARN))
	if err != nil {
		return nodegroup.Role{}, err
	} else if role == nil || strings.HasPrefix(nameOrARN, "arn:") && !strings.Contains(nameOrARN, "::"+g.account+":") {
		return nodegroup.Role{}, fmt.Errorf("nodeRole: account %s has no role %s", g.account, nameOrARN)
	}
	return asRole(role), nil
}

func (g *group) givenProfile(ctx context.Context, name, roleName string) (nodegroup.Role, error) {
	profile, err := g.profile(ctx, name)
	switch {
	case err != nil:
		return nodegroup.Role{}, err
	case profile == nil:
		return nodegroup.Role{}, fmt.Errorf("instanceProfileName: account %s has no instance profile %s", g.account, name)
	case len(profile.Roles) == 0 || !strings.EqualFold(sdk.ToString(profile.Roles[0].RoleName), roleName):
		return nodegroup.Role{}, fmt.Errorf("roleName: instance profile %s does not hold role %s, so its nodes could not join; add the role to it", name, roleName)
	}
	return inProfile(&profile.Roles[0], profile), nil
}

// OwnRole implements nodegroup.Identity.
func (g *group) OwnRole() string {
	return fmt.Sprintf("arn:%s:iam::%s:role/%s", g.partition, g.account, g.name)
}

// description is a second mark of ownership, for when someone has removed the tag.
func (g *group) description() string { return "Nebula InstanceGroup " + g.owner }

func (g *group) iamTags() []iamtypes.Tag {
	return []iamtypes.Tag{{Key: new(TagOwner), Value: &g.owner}}
}

func (g *group) ownsIAM(tags []iamtypes.Tag) bool {
	return slices.ContainsFunc(tags, func(t iamtypes.Tag) bool { return sdk.ToString(t.Key) == TagOwner && sdk.ToString(t.Value) == g.owner })
}

func (g *group) role(ctx context.Context, name string) (*iamtypes.Role, error) {
	out, err := g.iam.GetRole(ctx, &iam.GetRoleInput{RoleName: &name})
	if err != nil {
		return nil, translate(err, codeNoEntity)
	}
	return out.Role, nil
}

func (g *group) ownRole(ctx context.Context) (*iamtypes.Role, error) {
	role, err := g.role(ctx, g.name)
	if role != nil && !g.ownsIAM(role.Tags) && sdk.ToString(role.Description) != g.description() {
		return nil, g.foreign("IAM role")
	}
	return role, err
}

func trustsOnlyEC2(encoded string) bool {
	type policy struct {
		Statement []struct {
			Effect, Action       string
			Principal, Condition map[string]string
		}
	}
	var have, want policy
	document, err := url.PathUnescape(encoded)
	return err == nil && json.Unmarshal([]byte(document), &have) == nil && json.Unmarshal([]byte(trustEC2), &want) == nil && reflect.DeepEqual(have, want)
}

func (g *group) policies() []string {
	names := []string{"AmazonEKSWorkerNodePolicy", "AmazonEC2ContainerRegistryReadOnly"}
	if !g.object.Flag(v1alpha1.AnnotationIRSA) {
		names = append(names, "AmazonEKS_CNI_Policy")
	}
	if !g.managed() {
		names = append(names, g.object.Spec.EKS.Configuration.ManagedPolicies...)
	}
	for i, name := range names {
		if !strings.HasPrefix(name, "arn:") {
			names[i] = fmt.Sprintf("arn:%s:iam::aws:policy/%s", g.partition, name)
		}
	}
	return distinct(names)
}

// setPolicies reads one page: a role has at most 25 policies, and a page 100.
func (g *group) setPolicies(ctx context.Context, want []string) error {
	out, err := g.iam.ListAttachedRolePolicies(ctx, &iam.ListAttachedRolePoliciesInput{RoleName: &g.name})
	if err != nil {
		return translate(err)
	}
	var have []string
	for _, policy := range out.AttachedPolicies {
		have = append(have, sdk.ToString(policy.PolicyArn))
	}
	// IAM takes a policy's name in any letter case, and lists it in its own.
	for _, policy := range have {
		if !slices.ContainsFunc(want, equalFold(policy)) {
			_, err := g.iam.DetachRolePolicy(ctx, &iam.DetachRolePolicyInput{RoleName: &g.name, PolicyArn: &policy})
			if err := g.did(err, "Detached policy "+policy, codeNoEntity); err != nil {
				return err
			}
		}
	}
	for _, policy := range want {
		if !slices.ContainsFunc(have, equalFold(policy)) {
			_, err := g.iam.AttachRolePolicy(ctx, &iam.AttachRolePolicyInput{RoleName: &g.name, PolicyArn: &policy})
			if err := g.did(err, "Attached policy "+policy); err != nil {
				return fmt.Errorf("attaching %s: %w", policy, err)
			}
		}
	}
	return nil
}

func equalFold(a string) func(string) bool {
	return func(b string) bool { return strings.EqualFold(a, b) }
}

// DeleteOwnRole implements nodegroup.Identity.
func (g *group) DeleteOwnRole(ctx context.Context) error {
	if err := g.deleteProfile(ctx); err != nil {
		return err
	}
	if role, err := g.ownRole(ctx); role == nil {
		return ignoreForeign(err)
	}
	if err := g.setPolicies(ctx, nil); err != nil {
		return err
	}
	inline, err := g.iam.ListRolePolicies(ctx, &iam.ListRolePoliciesInput{RoleName: &g.name})
	if err != nil {
		return translate(err)
	}
	for _, name := range inline.PolicyNames {
		if _, err := g.iam.DeleteRolePolicy(ctx, &iam.DeleteRolePolicyInput{RoleName: &g.name, PolicyName: &name}); err != nil {
			return translate(err)
		}
	}
	_, err = g.iam.DeleteRole(ctx, &iam.DeleteRoleInput{RoleName: &g.name})
	return g.did(err, "Deleted IAM role "+g.name, codeNoEntity)
}
