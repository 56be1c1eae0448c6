package ec2

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

const maxTags = 50

var errTooManyTags = refuse("TagLimitExceeded", "A resource has at most %d tags.", maxTags)

// tags reads tag specifications, which may be for the given resource types only.
func (p params) tags(types ...string) (map[string]Tags, *Error) {
	all := map[string]Tags{}
	for _, spec := range p.members("TagSpecification") {
		kind, tags := spec.get("ResourceType"), Tags{}
		if !slices.Contains(types, kind) || all[kind] != nil {
			return nil, refuse("InvalidParameterValue", "'%s' is repeated, or cannot be tagged by this operation.", kind)
		}
		for _, tag := range spec.members("Tag") {
			key, value := tag.get("Key"), tag.get("Value")
			_, repeated := tags[key]
			switch {
			case repeated:
				return nil, refuse("InvalidParameterValue", "Duplicate tag key '%s'.", key)
			case key == "" || utf8.RuneCountInString(key) > 128 || utf8.RuneCountInString(value) > 256:
				return nil, refuse("InvalidParameterValue", "Tag '%s': a key has 1 to 128 characters, and a value at most 256.", key)
			case strings.HasPrefix(strings.ToLower(key), "aws:"):
				return nil, refuse("InvalidParameterValue", "Tag keys starting with 'aws:' are reserved.")
			}
			tags[key] = value
		}
		if len(tags) > maxTags {
			return nil, errTooManyTags
		}
		all[kind] = tags
	}
	return all, nil
}

// creationTags reads the tags of a call that makes resources, which take a permission of their own.
func (s *Server) creationTags(r *request, types ...string) (map[string]Tags, *Error) {
	tags, failure := r.tags(types...)
	if len(tags) > 0 {
		failure = s.imply(r, "ec2:CreateTags")
	}
	return tags, failure
}

// createTags tags instances, and none of them if one is unknown.
func (s *Server) createTags(r *request) (document, *Error) {
	ids := r.values("ResourceId")
	if len(ids) == 0 || len(ids) > 1000 {
		return "", refuse("InvalidParameterCombination", "Give from 1 to 1,000 resources.")
	}
	instances, failure := s.visible(r, ids)
	if failure != nil {
		return "", failure
	}
	for _, i := range instances {
		i.Tags = maps.Clone(i.Tags) // Snapshots of the ledger share the old map.
		for _, tag := range r.members("Tag") {
			i.Tags[tag.get("Key")] = tag.get("Value")
		}
	}
	return text("return", true), nil
}
