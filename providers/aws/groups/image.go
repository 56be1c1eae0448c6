package groups

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/nodegroup"
)

// releaseOf finds the Kubernetes version in a release's name, such as amazon-eks-node-1.32-v20250915.
var releaseOf = regexp.MustCompile(`-(1\.\d+)-v\d+$`)

func (g *group) resolveMachine(ctx context.Context, c *v1alpha1.EKSConfiguration, version string, r *nodegroup.Resolved) error {
	m, err := g.machine(ctx, c.InstanceType)
	if err != nil {
		return err
	}
	if r.Image, err = g.imageID(ctx, c, m, version); err != nil {
		return fmt.Errorf("image: %w", err)
	}
	image, err := g.image(ctx, r.Image)
	if err != nil {
		return fmt.Errorf("image: %w", err)
	} else if string(image.Architecture) != m.architecture {
		return fmt.Errorf("image: %s is for %s, and %s is %s; change one of them", r.Image, image.Architecture, c.InstanceType, m.architecture)
	}
	r.RootDevice = sdk.ToString(image.RootDeviceName)
	for _, mapping := range image.BlockDeviceMappings {
		if sdk.ToString(mapping.DeviceName) == r.RootDevice && mapping.Ebs != nil {
			r.RootGiB = sdk.ToInt32(mapping.Ebs.VolumeSize)
		}
	}
	if c.MixedInstancesPolicy != nil && c.MixedInstancesPolicy.InstancePool != "" {
		family, _ := g.family(ctx, c.InstanceType) // machine has read it
		for name, other := range family {
			if other == m && !strings.Contains(name, "metal") {
				r.Pool = append(r.Pool, name)
			}
		}
		slices.Sort(r.Pool)
	}
	return nil
}

func (g *group) imageID(ctx context.Context, c *v1alpha1.EKSConfiguration, m machine, version string) (string, error) {
	name, bySSM := strings.CutPrefix(c.Image, "ssm://")
	switch {
	case strings.EqualFold(c.Image, "latest"):
		name = parameter(g.amiFamily(c), m, version, "recommended")
	case !bySSM:
		return c.Image, nil
	case strings.HasPrefix(name, "amazon-eks-"):
		family := v1alpha1.AL2
		if strings.Contains(name, "al2023") {
			family = v1alpha1.AL2023
		}
		if match := releaseOf.FindStringSubmatch(name); match != nil {
			version = match[1]
		}
		name = parameter(family, m, version, name)
	case strings.Contains(name, "/") && !strings.HasPrefix(name, "arn:"):
		name = "/" + strings.TrimLeft(name, "/")
	}
	out, err := g.ssm.GetParameter(ctx, &ssm.GetParameterInput{Name: &name})
	if err != nil {
		return "", fmt.Errorf("reading parameter %s: %w", name, translate(err))
	}
	id := strings.TrimSpace(sdk.ToString(out.Parameter.Value))
	if !strings.HasPrefix(id, "ami-") {
		return "", fmt.Errorf("parameter %s does not hold an AMI ID", name) // its value may be a secret
	}
	return id, nil
}

func (g *group) amiFamily(c *v1alpha1.EKSConfiguration) v1alpha1.AMIFamily {
	if c.AMIFamily == "" && strings.EqualFold(g.object.Annotations[v1alpha1.AnnotationOSFamily], "amazonlinux2") {
		return v1alpha1.AL2
	}
	return cmp.Or(c.AMIFamily, v1alpha1.AL2023)
}

func parameter(family v1alpha1.AMIFamily, m machine, version, release string) string {
	flavour := "amazon-linux-2"
	switch {
	case family == v1alpha1.AL2023:
		flavour = "amazon-linux-2023/" + m.architecture + "/" + m.variant
	case m.architecture == arm:
		flavour += "-arm64"
	case m.variant != standard:
		flavour += "-gpu"
	}
	return "/aws/service/eks/optimized-ami/" + version + "/" + flavour + "/" + release + "/image_id"
}

func (c *cloud) image(ctx context.Context, id string) (*ec2types.Image, error) {
	if known, ok := c.images.load(id); ok {
		return known, nil
	}
	out, err := c.ec2.DescribeImages(ctx, &ec2.DescribeImagesInput{ImageIds: []string{id}})
	if err := translate(err, "InvalidAMIID.NotFound"); err != nil {
		return nil, err
	} else if out == nil || len(out.Images) == 0 {
		return nil, fmt.Errorf("%s sees no AMI %s; AMI IDs differ from region to region", c.Account(), id)
	}
	c.images.store(id, &out.Images[0])
	return &out.Images[0], nil
}

// amiType makes up for EKS's default, which is an x86 image without GPU drivers.
func (g *group) amiType(ctx context.Context, c *v1alpha1.ManagedConfiguration) (string, error) {
	if c.AMIType != "" {
		return c.AMIType, nil
	}
	m, err := g.machine(ctx, cmp.Or(c.InstanceType, "t3.medium"))
	return "AL2023_" + map[string]string{x86: "x86_64", arm: "ARM_64"}[m.architecture] + "_" +
		map[string]string{standard: "STANDARD", nvidia: "NVIDIA", neuron: "NEURON"}[m.variant], err
}
