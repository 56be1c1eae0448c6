package groups

import (
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nebula/nebula/api/v1alpha1"
)

// userTags returns the spec's tags with the owner's.
func (g *group) userTags(given v1alpha1.Tags) map[string]string {
	tags := map[string]string{TagOwner: g.owner}
	for _, tag := range given {
		tags[tag.Key] = tag.Value
	}
	return tags
}

// diffTags returns what to set and what to remove. AWS's own tags cannot be removed.
func diffTags(have, want map[string]string) (set map[string]string, remove []string) {
	for key, value := range want {
		if current, ok := have[key]; !ok || current != value {
			if set == nil {
				set = map[string]string{}
			}
			set[key] = value
		}
	}
	for key := range have {
		if _, ok := want[key]; !ok && !strings.HasPrefix(key, "aws:") {
			remove = append(remove, key)
		}
	}
	slices.Sort(remove)
	return set, remove
}

func tagValue(tags []ec2types.Tag, key string) string {
	for _, tag := range tags {
		if sdk.ToString(tag.Key) == key {
			return sdk.ToString(tag.Value)
		}
	}
	return ""
}
