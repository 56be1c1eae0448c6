package metrics

import (
	"os"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestEveryFailureInTheManualHasItsOwnLabel(t *testing.T) {
	g := NewWithT(t)
	page, err := os.ReadFile("../../docs/nodepools.md")
	g.Expect(err).NotTo(HaveOccurred())
	_, section, _ := strings.Cut(string(page), "## Why a Pod ended")
	section, _, _ = strings.Cut(section, "\n## ")
	firstCells := strings.Join(regexp.MustCompile("(?m)^\\| `[^|]*").FindAllString(section, -1), "")
	reasons := regexp.MustCompile(`\w+`).FindAllString(firstCells, -1)
	g.Expect(reasons).NotTo(BeEmpty())
	g.Expect(failureReasons).To(ContainElements(reasons))
}
