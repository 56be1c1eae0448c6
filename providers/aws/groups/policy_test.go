package groups

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestThePolicyAllowsEveryCallInTheSourceAndChangesOnlyWhatIsOurs(t *testing.T) {
	g := NewWithT(t)
	var policy struct {
		Statement []struct {
			Sid              string
			Action, Resource []string
			Condition        json.RawMessage
		}
	}
	text, err := os.ReadFile("../../../examples/instance-groups/iam-policy.json")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(json.Unmarshal(text, &policy)).To(Succeed())
	g.Expect(len(strings.Join(strings.Fields(string(text)), ""))).To(BeNumerically("<=", 6144), "IAM's limit")
	allowed := []string{"sts:GetCallerIdentity"} // needs no permission
	for _, statement := range policy.Statement {
		allowed = append(allowed, statement.Action...)
		if len(statement.Condition) == 0 && !strings.HasPrefix(statement.Sid, "Read") && !strings.HasPrefix(statement.Sid, "Find") {
			g.Expect(statement.Resource).To(HaveEach(ContainSubstring("/"+namePrefix+"*")), statement.Sid)
		}
	}

	// AWS checks these on behalf of other calls.
	calls := []string{
		"ec2:CreateTags", "ec2:DescribeKeyPairs", "ec2:RunInstances", "iam:CreateServiceLinkedRole", "iam:PassRole", "iam:TagInstanceProfile", "iam:TagRole",
	}
	files, err := filepath.Glob("*.go")
	g.Expect(err).NotTo(HaveOccurred())
	for _, file := range files {
		source, err := os.ReadFile(file)
		g.Expect(err).NotTo(HaveOccurred())
		for _, match := range regexp.MustCompile(`(\w+)\.(\w+)Input\{`).FindAllStringSubmatch(string(source), -1) {
			calls = append(calls, match[1]+":"+match[2])
		}
	}
	g.Expect(distinct(allowed)).To(ConsistOf(distinct(calls)))
}
