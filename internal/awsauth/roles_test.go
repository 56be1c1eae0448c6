package awsauth

import (
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

const (
	arn   = "arn:aws:iam::123456789012:role/nodes"
	admin = "- rolearn: arn:aws:iam::123456789012:role/admin  # on call\n  groups:\n  - system:masters\n"
)

// asSaved are lists whose every byte must survive, and rewritten those that keep only their meaning.
var (
	asSaved = []string{
		"", "# none yet\n", admin, "---\n" + admin + "\n# the end\n", "\uFEFF" + admin, strings.ReplaceAll(admin, "\n", "\r\n"),
		"    - {roleARN: a, extra: {b: c}}\n", "- \"rolearn\": \"a\"\n  \"groups\": &g [b]\n- rolearn: c\n  groups: *g\n",
	}
	rewritten = []string{"[]", "null", `[{"rolearn":"a","groups":["b"]}]`, strings.TrimSpace(admin), admin + "...\n"}
)

func TestAnEntryComesAndGoesWithoutATrace(t *testing.T) {
	g := NewWithT(t)
	for _, text := range asSaved {
		added, err := appendEntry(text, arn)
		g.Expect(added, err).To(HavePrefix(text))
		g.Expect(removeEntry(added, arn)).To(Equal(text))
	}
	for _, text := range rewritten {
		before, err := entries(text)
		g.Expect(err).NotTo(HaveOccurred())
		added, err := appendEntry(text, arn)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(entries(added)).To(Equal(append(before, nodeEntry(arn))), text)
	}
}

func TestAnEntryIsFoundAfterAnotherToolHasRewrittenTheList(t *testing.T) {
	g := NewWithT(t)
	ours := `{"groups":["system:nodes","system:bootstrappers"],"rolearn":"` + arn + `","username":"` + nodeUser + `"}`
	text, err := removeEntry(`[{"rolearn":"a"},`+ours+`]`, arn)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(entries(text)).To(ConsistOf(entry{RoleARN: "a"}))

	extended := "- " + strings.Replace(ours, `"system:nodes"`, `"system:nodes","monitoring"`, 1)
	g.Expect(removeEntry(extended, arn)).To(Equal(extended), "someone has made it their own")
}

func TestMalformedIsNamed(t *testing.T) {
	for _, data := range []map[string]string{
		{keyRoles: "rolearn: a"}, {keyRoles: "- a"}, {keyRoles: "- groups: a"}, {keyRoles: "- rolearn: a\n\tusername: b"},
		{keyRoles: "- rolearn: a\n  rolearn: b"}, {keyRoles: admin + "---\n" + admin}, {"mapUsers": "userarn: a"}, {"mapAccounts": "a: b"},
	} {
		for key := range data {
			NewWithT(t).Expect(parse(data)).Error().To(MatchError(ContainSubstring(key+" is malformed")), "%q", data)
		}
	}
	NewWithT(t).Expect(parse(map[string]string{"mapAccounts": "- 123456789012\n", "mapUsers": "- userarn: a\n"})).To(BeEmpty())
}

func FuzzEdits(f *testing.F) {
	for _, text := range slices.Concat(asSaved, rewritten) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		before, err := entries(text)
		if err != nil || slices.ContainsFunc(before, func(e entry) bool { return e.is(arn) }) {
			return
		}
		if text, err = appendEntry(text, arn); err == nil {
			text, err = removeEntry(text, arn)
		}
		if err == nil {
			NewWithT(t).Expect(entries(text)).To(HaveExactElements(before))
		}
	})
}
