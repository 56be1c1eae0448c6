package aws

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/nebula/nebula/providers"
)

// image is an AMI and its root volume.
type image struct {
	id, rootDevice string
	rootGiB        int32
}

func (r *region) describeImage(ctx context.Context, gpu bool) (image, error) {
	id, key, variant := r.settings.AMI, "ami", "standard"
	if gpu {
		id, key, variant = r.settings.GPUAMI, "gpuAMI", "nvidia"
	}
	if id = strings.TrimSpace(id); id == "" {
		version := r.account.settings.kubernetesVersion
		name := fmt.Sprintf("/aws/service/eks/optimized-ami/%s/amazon-linux-2023/x86_64/%s/recommended/image_id", version, variant)
		out, err := r.ssm.GetParameter(ctx, &ssm.GetParameterInput{Name: &name})
		if err := except(err, "ParameterNotFound"); err != nil {
			return image{}, err
		}
		if out == nil || out.Parameter == nil {
			return image{}, misconfigured("%s has no EKS-optimized AMI for Kubernetes %s; set %s, or %s.%s.%s",
				r.name, version, SettingKubernetesVersion, SettingPerRegion, r.name, key)
		}
		id = sdk.ToString(out.Parameter.Value)
	}

	out, err := r.ec2.DescribeImages(ctx, &ec2.DescribeImagesInput{ImageIds: []string{id}})
	if err = translate(err); err != nil && !errors.Is(err, providers.ErrInvalidRequest) {
		return image{}, err
	}
	if err != nil || len(out.Images) == 0 {
		return image{}, misconfigured("the account cannot see %s in %s; check %s.%s.%s", id, r.name, SettingPerRegion, r.name, key)
	}
	found := image{id: id, rootDevice: cmp.Or(sdk.ToString(out.Images[0].RootDeviceName), "/dev/xvda")}
	for _, mapping := range out.Images[0].BlockDeviceMappings {
		if sdk.ToString(mapping.DeviceName) == found.rootDevice && mapping.Ebs != nil {
			found.rootGiB = sdk.ToInt32(mapping.Ebs.VolumeSize)
		}
	}
	return found, nil
}

// template returns the name of a launch template for some needs. It is named after its content and
// never changed, and holds nothing of one Pod's, so that launches share it. A gang has its own, because a
// fleet takes security groups from nowhere else.
func (r *region) template(ctx context.Context, needs providers.Needs, vpc, gang string) (string, error) {
	gpu := needs.Accelerator != ""
	ami, err := r.shared.images.get(ctx, gpu, func(ctx context.Context) (image, error) { return r.describeImage(ctx, gpu) })
	if err != nil {
		return "", err
	}
	groups, err := r.securityGroups(ctx, vpc, gang)
	if err != nil {
		return "", err
	}
	data := &types.RequestLaunchTemplateData{
		ImageId:                           &ami.id,
		InstanceInitiatedShutdownBehavior: types.ShutdownBehaviorTerminate,
		MetadataOptions: &types.LaunchTemplateInstanceMetadataOptionsRequest{
			HttpEndpoint: types.LaunchTemplateInstanceMetadataEndpointStateEnabled, HttpTokens: types.LaunchTemplateHttpTokensStateRequired,
			HttpPutResponseHopLimit: new(int32(1)), HttpProtocolIpv6: types.LaunchTemplateInstanceMetadataProtocolIpv6Disabled,
			// An account's defaults can turn this on, and EC2 then refuses the slash in our tags' names.
			InstanceMetadataTags: types.LaunchTemplateInstanceMetadataTagsStateDisabled,
		},
		BlockDeviceMappings: []types.LaunchTemplateBlockDeviceMappingRequest{{
			DeviceName: &ami.rootDevice,
			Ebs: &types.LaunchTemplateEbsBlockDeviceRequest{
				VolumeType: types.VolumeTypeGp3, VolumeSize: new(max(diskGiB(needs), ami.rootGiB)), Encrypted: new(true), DeleteOnTermination: new(true),
			},
		}},
		NetworkInterfaces: []types.LaunchTemplateInstanceNetworkInterfaceSpecificationRequest{{
			DeviceIndex: new(int32(0)), Groups: groups, AssociatePublicIpAddress: new(!r.settings.PrivateAddress), DeleteOnTermination: new(true),
		}},
	}
	if profile := r.settings.InstanceProfile; strings.HasPrefix(profile, "arn:") {
		data.IamInstanceProfile = &types.LaunchTemplateIamInstanceProfileSpecificationRequest{Arn: &profile}
	} else if profile != "" {
		data.IamInstanceProfile = &types.LaunchTemplateIamInstanceProfileSpecificationRequest{Name: &profile}
	}
	content, err := json.Marshal(data)
	if err != nil {
		return "", err
	}
	name := r.nameFor(content)
	if gang == "" {
		r.shared.use(name)
	}
	return r.shared.templates.get(ctx, name, func(ctx context.Context) (string, error) {
		_, err := r.ec2.CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{
			LaunchTemplateName: &name, LaunchTemplateData: data, TagSpecifications: tagged(r.sharedTags(gang), types.ResourceTypeLaunchTemplate),
		})
		return name, except(err, "InvalidLaunchTemplateName.AlreadyExistsException")
	})
}

func (r *region) nameFor(content []byte) string {
	sum := sha256.Sum256(content)
	return fmt.Sprintf("nebula-%s-%x", r.account.install, sum[:8])
}

// sharedTags are those of what instances share: all of them, or those of one gang.
func (r *region) sharedTags(gang string) map[string]string {
	tags := maps.Clone(r.settings.Tags)
	tags[providers.TagInstall] = r.account.install
	if gang != "" {
		tags[tagGang] = gang
	}
	return tags
}

// describeTemplates returns this install's launch templates.
func (r *region) describeTemplates(ctx context.Context) (templates []types.LaunchTemplate, err error) {
	pages := ec2.NewDescribeLaunchTemplatesPaginator(r.ec2, &ec2.DescribeLaunchTemplatesInput{Filters: []types.Filter{r.ours()}})
	err = eachPage(ctx, pages, func(page *ec2.DescribeLaunchTemplatesOutput) { templates = append(templates, page.LaunchTemplates...) })
	return templates, err
}

func (r *region) deleteTemplate(ctx context.Context, id *string) error {
	_, err := r.ec2.DeleteLaunchTemplate(ctx, &ec2.DeleteLaunchTemplateInput{LaunchTemplateId: id})
	return except(err, "InvalidLaunchTemplateId.NotFound")
}
