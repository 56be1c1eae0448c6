package groups

import (
	"context"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
)

func (g *group) profile(ctx context.Context, name string) (*iamtypes.InstanceProfile, error) {
	out, err := g.iam.GetInstanceProfile(ctx, &iam.GetInstanceProfileInput{InstanceProfileName: &name})
	if err != nil {
		return nil, translate(err, codeNoEntity)
	}
	return out.InstanceProfile, nil
}

func (g *group) holdsOwnRole(profile *iamtypes.InstanceProfile) bool {
	return slices.ContainsFunc(profile.Roles, func(role iamtypes.Role) bool { return sdk.ToString(role.RoleName) == g.name })
}

// ensureProfile returns the instance profile that holds the group's own role.
func (g *group) ensureProfile(ctx context.Context) (*iamtypes.InstanceProfile, error) {
	profile, err := g.profile(ctx, g.name)
	switch {
	case err != nil:
		return nil, err
	case profile == nil:
		out, err := g.iam.CreateInstanceProfile(ctx, &iam.CreateInstanceProfileInput{InstanceProfileName: &g.name, Tags: g.iamTags()})
		if err := g.did(err, "Created instance profile "+g.name); err != nil {
			return nil, err
		}
		profile = out.InstanceProfile
	case g.holdsOwnRole(profile):
		return profile, nil
	case !g.ownsIAM(profile.Tags):
		return nil, g.foreign("instance profile")
	}
	if err := g.emptyProfile(ctx, profile); err != nil {
		return nil, err
	}
	_, err = g.iam.AddRoleToInstanceProfile(ctx, &iam.AddRoleToInstanceProfileInput{InstanceProfileName: &g.name, RoleName: &g.name})
	return profile, g.did(err, "Put the role in instance profile "+g.name)
}

func (g *group) emptyProfile(ctx context.Context, profile *iamtypes.InstanceProfile) error {
	for _, role := range profile.Roles {
		_, err := g.iam.RemoveRoleFromInstanceProfile(ctx, &iam.RemoveRoleFromInstanceProfileInput{InstanceProfileName: &g.name, RoleName: role.RoleName})
		if err := translate(err, codeNoEntity); err != nil {
			return err
		}
	}
	return nil
}

func (g *group) deleteProfile(ctx context.Context) error {
	profile, err := g.profile(ctx, g.name)
	if profile == nil {
		return err
	}
	if !g.ownsIAM(profile.Tags) {
		// Without its tag, it is known by our role.
		if role, err := g.ownRole(ctx); role == nil || !g.holdsOwnRole(profile) {
			return ignoreForeign(err)
		}
	}
	if err := g.emptyProfile(ctx, profile); err != nil {
		return err
	}
	_, err = g.iam.DeleteInstanceProfile(ctx, &iam.DeleteInstanceProfileInput{InstanceProfileName: &g.name})
	return g.did(err, "Deleted instance profile "+g.name, codeNoEntity)
}
