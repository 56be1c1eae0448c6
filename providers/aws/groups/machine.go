package groups

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nebula/nebula/api/v1alpha1"
)

// The words of the EKS-optimized AMIs' parameters.
const (
	x86, arm                 = "x86_64", "arm64"
	standard, nvidia, neuron = "standard", "nvidia", "neuron"
)

// generation is the "m5" of m5ad.large.
var generation = regexp.MustCompile(`^[a-z]+[0-9]*`)

// machine is what matters of an instance type. Two that are equal can stand in for each other.
type machine struct {
	architecture, variant string
	cpus, gpus            int32
	memoryMiB             int64
}

func (c *cloud) machine(ctx context.Context, name v1alpha1.InstanceType) (machine, error) {
	family, err := c.family(ctx, name)
	m, ok := family[string(name)]
	if err == nil && !ok {
		err = fmt.Errorf("instanceType: %s has no %s", c.region, name)
	}
	return m, err
}

// family returns the instance types of a type's family and generation.
func (c *cloud) family(ctx context.Context, name v1alpha1.InstanceType) (map[string]machine, error) {
	if known, ok := c.families.load(name); ok {
		return known, nil
	}
	prefix, family := generation.FindString(string(name)), map[string]machine{}
	pages := ec2.NewDescribeInstanceTypesPaginator(c.ec2, &ec2.DescribeInstanceTypesInput{
		Filters: []ec2types.Filter{{Name: new("instance-type"), Values: []string{prefix + "*"}}},
	})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, translate(err)
		}
		for _, info := range page.InstanceTypes {
			if generation.FindString(string(info.InstanceType)) == prefix {
				family[string(info.InstanceType)] = describeMachine(&info)
			}
		}
	}
	if _, ok := family[string(name)]; ok {
		c.families.store(name, family)
	}
	return family, nil
}

func describeMachine(info *ec2types.InstanceTypeInfo) machine {
	m := machine{architecture: x86, variant: standard}
	if info.VCpuInfo != nil && info.MemoryInfo != nil {
		m.cpus, m.memoryMiB = sdk.ToInt32(info.VCpuInfo.DefaultVCpus), sdk.ToInt64(info.MemoryInfo.SizeInMiB)
	}
	if info.ProcessorInfo != nil && slices.Contains(info.ProcessorInfo.SupportedArchitectures, ec2types.ArchitectureTypeArm64) {
		m.architecture = arm
	}
	if info.NeuronInfo != nil || info.InferenceAcceleratorInfo != nil {
		m.variant = neuron
	} else if info.GpuInfo != nil {
		for _, gpu := range info.GpuInfo.Gpus {
			m.gpus += sdk.ToInt32(gpu.Count)
			if strings.EqualFold(sdk.ToString(gpu.Manufacturer), nvidia) {
				m.variant = nvidia
			}
		}
	}
	return m
}
