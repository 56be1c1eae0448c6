package aws

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/nebula/nebula/providers"
)

const needsNoPermission = "sts:GetCallerIdentity"

type policy struct {
	Statement []struct {
		Sid       string
		Action    []string
		Condition struct {
			Null         map[string]string
			StringEquals map[string][]string
		}
	}
}

func readPolicy(g Gomega) (p policy) {
	text, err := os.ReadFile("../../examples/aws/iam-policy.json")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(json.Unmarshal(text, &p)).To(Succeed())
	return p
}

func (p policy) actions() (actions []string) {
	for _, statement := range p.Statement {
		actions = append(actions, statement.Action...)
	}
	return distinct(actions)
}

func TestThePolicyAllowsEveryCallInTheSourceAndNoOther(t *testing.T) {
	g := NewWithT(t)
	// EC2 checks these on a fleet's behalf.
	calls := []string{"ec2:RunInstances", "iam:CreateServiceLinkedRole", "iam:PassRole"}
	files, err := filepath.Glob("*.go")
	g.Expect(err).NotTo(HaveOccurred())
	for _, file := range slices.DeleteFunc(files, func(file string) bool { return strings.HasSuffix(file, "_test.go") }) {
		source, err := os.ReadFile(file)
		g.Expect(err).NotTo(HaveOccurred())
		for _, match := range regexp.MustCompile(`(\w+)\.(\w+)Input\{`).FindAllStringSubmatch(string(source), -1) {
			calls = append(calls, match[1]+":"+match[2])
		}
	}
	g.Expect(append(readPolicy(g).actions(), needsNoPermission)).To(ConsistOf(distinct(calls)))
}

func TestThePolicyChangesOnlyWhatCarriesOurTag(t *testing.T) {
	g := NewWithT(t)
	changes := regexp.MustCompile(`:(Attach|Terminate|Delete|Authorize|Revoke|CreateTags)`)
	scoped := 0
	for _, statement := range readPolicy(g).Statement {
		if slices.ContainsFunc(statement.Action, changes.MatchString) && statement.Condition.StringEquals["ec2:CreateAction"] == nil {
			g.Expect(statement.Condition.Null).To(HaveKeyWithValue("aws:ResourceTag/"+providers.TagInstall, "false"), statement.Sid)
			scoped++
		}
	}
	g.Expect(scoped).To(BeNumerically(">", 0))
}
