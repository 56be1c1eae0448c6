package ec2

import (
	"cmp"
	"encoding/base64"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// listing says how a Describe call filters, pages and shows its items.
type listing[T any] struct {
	name   string
	fields map[string]func(T) string
	tags   func(T) Tags
	// id orders the pages, so that a token stays good while items come and go.
	id     func(T) string
	render func(T) document
	// maxPage is the largest MaxResults. defaultPage applies without one; zero is everything.
	maxPage, defaultPage int
}

func (l listing[T]) answer(s *Server, r *request, items []T) (document, *Error) {
	items, failure := l.filter(r, items)
	if failure != nil {
		return "", failure
	}
	size := r.number("MaxResults")
	if r.get("MaxResults") != "" && (size < 5 || size > cmp.Or(l.maxPage, 1000)) {
		return "", refuse("InvalidParameterValue", "MaxResults must be from 5 to %d.", cmp.Or(l.maxPage, 1000))
	}
	after, err := base64.StdEncoding.DecodeString(r.get("NextToken"))
	if err != nil {
		return "", refuse("InvalidPaginationToken", "The token is not valid.")
	}
	items = where(items, func(item T) bool { return l.id(item) > string(after) })
	slices.SortFunc(items, func(a, b T) int { return cmp.Compare(l.id(a), l.id(b)) })
	size, next := cmp.Or(size, l.defaultPage), ""
	if size = min(size, cmp.Or(s.faults.PageSize, size)); size > 0 && len(items) > size {
		items, next = items[:size], base64.StdEncoding.EncodeToString([]byte(l.id(items[size-1])))
	}
	return set(l.name, items, l.render) + text("nextToken", next), nil
}

func (l listing[T]) filter(r *request, items []T) ([]T, *Error) {
	count := 0
	for _, filter := range r.members("Filter") {
		name, values := filter.get("Name"), filter.values("Value")
		if count += len(values); count > 200 {
			return nil, refuse("FilterLimitExceeded", "A call has at most 200 filter values.")
		}
		matches := wildcards(values).MatchString
		key, isTag := strings.CutPrefix(name, "tag:")
		switch {
		case l.fields[name] != nil:
			items = where(items, func(item T) bool { return matches(l.fields[name](item)) })
		case l.tags != nil && isTag:
			items = where(items, func(item T) bool { value, ok := l.tags(item)[key]; return ok && matches(value) })
		case l.tags != nil && name == "tag-key":
			items = where(items, func(item T) bool { return slices.ContainsFunc(slices.Collect(maps.Keys(l.tags(item))), matches) })
		default:
			return nil, refuse("InvalidParameterValue", "The filter '%s' is invalid, or unknown to the stand-in.", name)
		}
	}
	return items, nil
}

var unquoteWildcards = strings.NewReplacer(`\\\*`, `\*`, `\\\?`, `\?`, `\\\\`, `\\`, `\*`, `.*`, `\?`, `.?`)

// wildcards matches any of a filter's values, in which * and ? are special unless a backslash precedes them.
func wildcards(values []string) *regexp.Regexp {
	patterns := each(values, func(v string) string { return unquoteWildcards.Replace(regexp.QuoteMeta(strings.ToValidUTF8(v, "?"))) })
	return regexp.MustCompile(`^(?s:` + strings.Join(patterns, "|") + `)$`)
}

// named narrows items to those asked for by name, if any were. One that is missing fails the call.
func named[T any](items []T, names []string, name func(T) string, code string) ([]T, *Error) {
	if len(names) == 0 {
		return items, nil
	}
	items = where(items, func(item T) bool { return slices.Contains(names, name(item)) })
	found := each(items, name)
	if missing := where(names, func(n string) bool { return !slices.Contains(found, n) }); len(missing) > 0 {
		return nil, refuse(code, "'%s' does not exist", strings.Join(missing, ", "))
	}
	return items, nil
}

func always[T any](value string) func(T) string { return func(T) string { return value } }
