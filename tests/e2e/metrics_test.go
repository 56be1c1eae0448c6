//go:build e2e

package e2e

import (
	"fmt"
	"regexp"
	"strconv"
	"time"

	. "github.com/onsi/gomega"

	"github.com/nebula/nebula/internal/usage"
)

// isMeasured expects a running Pod once, under its own name and node. The member has no metrics-server; TestSoakTopAndTheHPA starts one.
func (u *tenant) isMeasured(pod, container string) {
	node := virtualNode(u.provider.name)
	u.await(node, func(g Gomega) { g.Expect(node.Annotations).To(HaveKey("metrics.k8s.io/resource-metrics-path")) })
	scrape := func(path string) (string, error) {
		return u.try("get", "--raw", "/api/v1/nodes/"+node.Name+"/proxy"+path)
	}
	own := node.Annotations["metrics.k8s.io/resource-metrics-path"]
	labels := regexp.QuoteMeta(fmt.Sprintf(`{container=%q,namespace=%q,pod=%q}`, container, u.namespace, pod))
	if u.provider.name == "kubernetes" {
		u.Expect(scrape(own)).NotTo(MatchRegexp(labels), "a Pod that cannot be measured is left out, and is no error")
		return
	}

	memory := regexp.MustCompile(usage.ContainerMemory + labels + ` (\S+) \d+\n`)
	u.Eventually(func(g Gomega) {
		text, err := scrape(own)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(text).To(And(MatchRegexp(usage.ContainerCPU+labels), ContainSubstring(usage.NodeMemory)))
		found := memory.FindAllStringSubmatch(text, -1)
		g.Expect(found).To(HaveLen(1))
		g.Expect(strconv.ParseFloat(found[0][1], 64)).To(And(BeNumerically(">", 1<<10), BeNumerically("<", 256<<20)))
	}).WithPolling(time.Second).Should(Succeed())
	u.Eventually(scrape).WithArguments("/metrics/resource").Should(MatchRegexp(labels))
	u.Expect(scrape("/metrics/resource/nebula-fake")).NotTo(MatchRegexp(labels))
}
