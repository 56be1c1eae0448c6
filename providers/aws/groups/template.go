package groups

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"k8s.io/utils/ptr"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/nodegroup"
)

const (
	codeNoTemplate = "InvalidLaunchTemplateName.NotFoundException"
	minRootGiB     = 32
	// keptVersions is how many versions stay after a template has reached twice as many.
	keptVersions = 10
)

// launch is all that a template says. Its digest is stored in AWS, so a new field must be left out while it is empty,
// or an upgrade of Nebula would replace every node. The SDK's own type gains fields with each release.
type launch struct {
	Image, InstanceType, Profile string
	KeyPair, SpotPrice           string `json:",omitempty"`
	SecurityGroups               []string
	Volumes                      []v1alpha1.NodeVolume
	Tokens                       string
	Hops                         int32
	UserData                     []byte
	// ProfileID is not sent. Instances lose their credentials with a deleted profile, so one that is made again outdates them.
	ProfileID          string   `json:",omitempty"`
	Tenancy, HostGroup string   `json:",omitempty"`
	Licenses           []string `json:",omitempty"`
}

func (g *group) launch(inputs nodegroup.Inputs) (l launch, err error) {
	c := &g.object.Spec.EKS.Configuration
	l = launch{
		Image: inputs.Image, InstanceType: string(c.InstanceType), Profile: inputs.Role.ProfileARN, KeyPair: c.KeyPairName,
		SecurityGroups: inputs.SecurityGroups, Volumes: slices.Clone(c.Volumes), ProfileID: inputs.Role.ProfileID,
		Tokens: cmp.Or(c.MetadataOptions.HTTPTokens, "required"), Hops: cmp.Or(c.MetadataOptions.HTTPPutHopLimit, 2),
		Tenancy: c.Placement.Tenancy, HostGroup: c.Placement.HostResourceGroupARN, Licenses: distinct(c.LicenseSpecifications),
	}
	if c.MixedInstancesPolicy == nil {
		l.SpotPrice = c.SpotPrice
	}
	isRoot := func(v v1alpha1.NodeVolume) bool {
		return strings.TrimPrefix(v.Name, "/dev/") == strings.TrimPrefix(inputs.RootDevice, "/dev/")
	}
	switch i := slices.IndexFunc(l.Volumes, isRoot); {
	case i < 0 && inputs.RootDevice != "":
		l.Volumes = append(l.Volumes, v1alpha1.NodeVolume{Name: inputs.RootDevice, Type: "gp3", Size: new(max(inputs.RootGiB, minRootGiB))})
	case i >= 0 && l.Volumes[i].MountOptions != nil:
		return l, fmt.Errorf("volumes: %s is the root of image %s; remove its mountOptions", l.Volumes[i].Name, inputs.Image)
	case i >= 0 && ptr.Deref(l.Volumes[i].Size, inputs.RootGiB) < inputs.RootGiB:
		return l, fmt.Errorf("volumes: %s is the root of image %s, so it needs at least %d GiB", l.Volumes[i].Name, inputs.Image, inputs.RootGiB)
	}
	slices.SortFunc(l.Volumes, func(a, b v1alpha1.NodeVolume) int { return cmp.Compare(a.Name, b.Name) })
	l.UserData, err = userData(g.object, inputs.Cluster)
	return l, err
}

func (l launch) data() *ec2types.RequestLaunchTemplateData {
	data := &ec2types.RequestLaunchTemplateData{
		ImageId: &l.Image, InstanceType: ec2types.InstanceType(l.InstanceType), KeyName: optional(l.KeyPair), SecurityGroupIds: l.SecurityGroups,
		IamInstanceProfile: &ec2types.LaunchTemplateIamInstanceProfileSpecificationRequest{Arn: &l.Profile},
		UserData:           new(base64.StdEncoding.EncodeToString(l.UserData)),
		MetadataOptions: &ec2types.LaunchTemplateInstanceMetadataOptionsRequest{
			HttpEndpoint: ec2types.LaunchTemplateInstanceMetadataEndpointStateEnabled,
			HttpTokens:   ec2types.LaunchTemplateHttpTokensState(l.Tokens), HttpPutResponseHopLimit: &l.Hops,
		},
	}
	if l.SpotPrice != "" {
		data.InstanceMarketOptions = &ec2types.LaunchTemplateInstanceMarketOptionsRequest{
			MarketType: ec2types.MarketTypeSpot, SpotOptions: &ec2types.LaunchTemplateSpotMarketOptionsRequest{MaxPrice: &l.SpotPrice},
		}
	}
	if l.Tenancy+l.HostGroup != "" {
		data.Placement = &ec2types.LaunchTemplatePlacementRequest{Tenancy: ec2types.Tenancy(l.Tenancy), HostResourceGroupArn: optional(l.HostGroup)}
	}
	for _, arn := range l.Licenses {
		data.LicenseSpecifications = append(data.LicenseSpecifications, ec2types.LaunchTemplateLicenseConfigurationRequest{LicenseConfigurationArn: &arn})
	}
	for _, v := range l.Volumes {
		data.BlockDeviceMappings = append(data.BlockDeviceMappings, ec2types.LaunchTemplateBlockDeviceMappingRequest{
			DeviceName: &v.Name,
			Ebs: &ec2types.LaunchTemplateEbsBlockDeviceRequest{
				VolumeType: ec2types.VolumeType(v.Type), VolumeSize: v.Size, SnapshotId: v.SnapshotID, Iops: v.IOPS, Throughput: v.Throughput,
				Encrypted: cmp.Or(v.Encrypted, new(true)), DeleteOnTermination: cmp.Or(v.DeleteOnTermination, new(true)),
			},
		})
	}
	return data
}

// template is a launch template as EC2 has it. Its versions cannot be edited, so each is known by its description.
type template struct {
	id                      string
	descriptions            map[int64]string
	version, defaultVersion int64
}

func (g *group) readTemplate(ctx context.Context) (template, error) {
	t := template{descriptions: map[int64]string{}}
	pages := ec2.NewDescribeLaunchTemplateVersionsPaginator(g.ec2, &ec2.DescribeLaunchTemplateVersionsInput{LaunchTemplateName: &g.name})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return template{}, translate(err, codeNoTemplate)
		}
		for _, v := range page.LaunchTemplateVersions {
			t.id, t.descriptions[sdk.ToInt64(v.VersionNumber)] = sdk.ToString(v.LaunchTemplateId), sdk.ToString(v.VersionDescription)
			if sdk.ToBool(v.DefaultVersion) {
				t.defaultVersion = sdk.ToInt64(v.VersionNumber)
			}
		}
	}
	for _, description := range t.descriptions {
		if strings.HasPrefix(description, g.description()+" ") {
			return t, nil
		}
	}
	out, err := g.ec2.DescribeLaunchTemplates(ctx, &ec2.DescribeLaunchTemplatesInput{LaunchTemplateNames: []string{g.name}})
	if err != nil || len(out.LaunchTemplates) == 0 {
		return template{}, translate(err, codeNoTemplate)
	} else if tagValue(out.LaunchTemplates[0].Tags, TagOwner) != g.owner {
		return template{}, g.foreign("launch template")
	}
	return t, nil
}

// ensureTemplate returns the template, with a version that says l.
func (g *group) ensureTemplate(ctx context.Context, l launch) (template, error) {
	description := g.description() + " " + digest(l)
	t, err := g.readTemplate(ctx)
	if err != nil {
		return t, err
	}
	if t.id == "" {
		out, err := g.ec2.CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{
			LaunchTemplateName: &g.name, VersionDescription: &description, LaunchTemplateData: l.data(),
			TagSpecifications: []ec2types.TagSpecification{{
				ResourceType: ec2types.ResourceTypeLaunchTemplate, Tags: []ec2types.Tag{{Key: new(TagOwner), Value: &g.owner}},
			}},
		})
		if err := g.did(err, "Created launch template "+g.name); err != nil {
			return t, err
		}
		return template{id: sdk.ToString(out.LaunchTemplate.LaunchTemplateId), descriptions: map[int64]string{1: description}, version: 1}, nil
	}
	// The oldest, because a copy that someone edits in the console may keep the description. So a change that is
	// undone returns to its version, and the nodes that still have it are no longer outdated.
	for number, other := range t.descriptions {
		if other == description && (t.version == 0 || number < t.version) {
			t.version = number
		}
	}
	if t.version == 0 {
		out, err := g.ec2.CreateLaunchTemplateVersion(ctx, &ec2.CreateLaunchTemplateVersionInput{
			LaunchTemplateId: &t.id, VersionDescription: &description, LaunchTemplateData: l.data(),
		})
		if err != nil {
			return t, translate(err)
		}
		t.version = sdk.ToInt64(out.LaunchTemplateVersion.VersionNumber)
		t.descriptions[t.version] = description
		g.changed(fmt.Sprintf("Created version %d of launch template %s", t.version, g.name))
	}
	if t.defaultVersion != t.version {
		_, err = g.ec2.ModifyLaunchTemplate(ctx, &ec2.ModifyLaunchTemplateInput{LaunchTemplateId: &t.id, DefaultVersion: new(fmt.Sprint(t.version))})
	}
	return t, translate(err)
}

// pruneTemplate keeps the list of versions to one call.
func (g *group) pruneTemplate(ctx context.Context, t template) error {
	numbers := slices.Sorted(maps.Keys(t.descriptions))
	if len(numbers) < 2*keptVersions {
		return nil
	}
	var old []string
	for _, number := range numbers[:min(len(numbers)-keptVersions, 200)] {
		if number != t.version {
			old = append(old, fmt.Sprint(number))
		}
	}
	_, err := g.ec2.DeleteLaunchTemplateVersions(ctx, &ec2.DeleteLaunchTemplateVersionsInput{LaunchTemplateId: &t.id, Versions: old})
	return g.did(err, "Deleted old versions of launch template "+g.name)
}

func (g *group) deleteTemplate(ctx context.Context) error {
	t, err := g.readTemplate(ctx)
	if t.id == "" {
		return ignoreForeign(err)
	}
	_, err = g.ec2.DeleteLaunchTemplate(ctx, &ec2.DeleteLaunchTemplateInput{LaunchTemplateId: &t.id})
	return g.did(err, "Deleted launch template "+g.name, "InvalidLaunchTemplateId.NotFound")
}
