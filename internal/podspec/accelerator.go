package podspec

import (
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nebula/nebula/providers"
)

// CPUOnly is what people write in place of a GPU type.
const CPUOnly = "CPU"

// ParseAccelerator reads a GPU type with or without a count, such as h100 or H100:8, or CPUOnly.
func ParseAccelerator(text string) (providers.Needs, error) {
	const maxGPUs = 1024
	gpuType, count, counted := strings.Cut(strings.ToUpper(strings.TrimSpace(text)), ":")
	if !counted {
		count = "1"
	}
	gpus, err := strconv.ParseInt(count, 10, 64)
	switch {
	case gpuType == CPUOnly && !counted:
		return providers.Needs{}, nil
	case gpuType == "", gpuType == CPUOnly, len(validation.IsValidLabelValue(gpuType)) > 0, err != nil, gpus < 1, gpus > maxGPUs:
		return providers.Needs{}, fmt.Errorf("%q is not a GPU type: write TYPE or TYPE:COUNT with a count from 1 to %d, such as H100:8, or %s", text, maxGPUs, CPUOnly)
	}
	return providers.Needs{Accelerator: gpuType, GPUs: gpus}, nil
}
