package chart

import (
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nebula/nebula/api/v1alpha1"
)

// grant is one verb of one rule, in the security page's words.
type grant struct{ role, resource, name, verb string }

func grantsOf(role string, resources, names, verbs []string) (grants []grant) {
	if len(names) == 0 {
		names = []string{""}
	}
	for _, resource := range resources {
		for _, name := range names {
			for _, verb := range verbs {
				grants = append(grants, grant{role, resource, name, verb})
			}
		}
	}
	return grants
}

func (m manifest) grants() (grants []grant) {
	for _, kind := range []string{"ClusterRole", "Role"} {
		for name, role := range objects[rbacv1.Role](m, kind) {
			for _, rule := range role.Rules {
				resources := rule.NonResourceURLs
				for _, group := range rule.APIGroups {
					for _, resource := range rule.Resources {
						if group != "" && group != v1alpha1.Group {
							resource += "." + group
						}
						resources = append(resources, resource)
					}
				}
				grants = append(grants, grantsOf(kind+" `"+name+"`", resources, rule.ResourceNames, rule.Verbs)...)
			}
		}
	}
	return grants
}

// explained returns the grants that have a reason in a table under their role's heading.
func explained(page string) (grants []grant) {
	quoted := func(cell string) (words []string) {
		for _, match := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(cell, -1) {
			words = append(words, match[1])
		}
		return words
	}
	for _, section := range strings.Split(page, "\n### ")[1:] {
		role, body, _ := strings.Cut(section, "\n")
		for line := range strings.Lines(body) {
			if cells := strings.Split(line, "|"); len(cells) == 6 && strings.TrimSpace(cells[4]) != "" {
				grants = append(grants, grantsOf(role, quoted(cells[1]), quoted(cells[2]), quoted(cells[3]))...)
			}
		}
	}
	return grants
}

// switchOn turns on every value that is off by default, so that one which is added later is covered too.
func switchOn(values map[string]any) {
	for key, value := range values {
		switch value := value.(type) {
		case bool:
			values[key] = true
		case map[string]any:
			switchOn(value)
		}
	}
}

func TestSecurityPageGivesAReasonForEveryRightAndNoOther(t *testing.T) {
	chart := loadChart(t)
	switchOn(chart.Values)
	m := renderChart(t, chart, set("instanceGroups.namespaces={infra},instanceGroups.strategyResources={rollingupgrades.upgrademgr.keikoproj.io}"))
	granted := sets.New(m.grants()...).Insert(render(t, flags{}).grants()...)
	documented := sets.New(explained(m.read("../../docs/security.md"))...)

	m.Expect(granted.Difference(documented).UnsortedList()).To(BeEmpty(), "docs/security.md gives no reason for these")
	m.Expect(documented.Difference(granted).UnsortedList()).To(BeEmpty(), "the chart does not grant these")

	// Otherwise a right could come from a role that the chart does not define.
	for _, kind := range []string{"ClusterRoleBinding", "RoleBinding"} {
		for _, binding := range objects[rbacv1.RoleBinding](m, kind) {
			m.Expect(objects[rbacv1.Role](m, binding.RoleRef.Kind)).To(HaveKey(binding.RoleRef.Name))
		}
	}
}
