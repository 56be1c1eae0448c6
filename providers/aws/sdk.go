package aws

import (
	"context"
	"fmt"
	"maps"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

func filter(name string, values ...string) types.Filter {
	return types.Filter{Name: &name, Values: values}
}

// pager is any of the SDK's paginators.
type pager[Page, Options any] interface {
	HasMorePages() bool
	NextPage(context.Context, ...func(*Options)) (Page, error)
}

func eachPage[Page, Options any](ctx context.Context, pages pager[Page, Options], read func(Page)) error {
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return translate(err)
		}
		read(page)
	}
	return nil
}

// tagged sorts the tags, since a repeated launch must be the same to the byte.
func tagged(tags map[string]string, resources ...types.ResourceType) []types.TagSpecification {
	var list []types.Tag
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		list = append(list, types.Tag{Key: &key, Value: new(tags[key])})
	}
	var specifications []types.TagSpecification
	for _, resource := range resources {
		specifications = append(specifications, types.TagSpecification{ResourceType: resource, Tags: list})
	}
	return specifications
}

func tagValue(tags []types.Tag, key string) string {
	for _, tag := range tags {
		if sdk.ToString(tag.Key) == key {
			return sdk.ToString(tag.Value)
		}
	}
	return ""
}

// nameTag is what EC2's console shows for a Pod's instance or a Disk's volume.
func nameTag(namespace, name string) string {
	return fmt.Sprintf("%.255s", "nebula/"+namespace+"/"+name)
}
