package agentclient_test

import (
	"io"
	"regexp"
	"strconv"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/nebula/nebula/internal/usage"
)

func TestTheAgentMeasuresGrandchildrenAndThoseThatHaveEnded(t *testing.T) {
	r := newRig(t, `(
		ballast=$(head -c 8000000 /dev/zero | tr '\0' x)
		sh -c 'until [ $(cut -d" " -f14 /proc/$$/stat) -ge 20 ]; do i=0; while [ $i -lt 9999 ]; do i=$((i+1)); done; done'
		echo up; sleep 600; echo ${#ballast}
	) & wait`)
	r.Expect(r.ResourceMetrics(r.ctx)).Error().To(MatchError(ContainSubstring("not running")))
	r.up()

	report, err := r.ResourceMetrics(r.ctx)
	r.Expect(err).NotTo(HaveOccurred())
	defer report.Close()
	text, err := io.ReadAll(report)
	r.Expect(err).NotTo(HaveOccurred())
	value := func(metric string) (float64, error) {
		match := regexp.MustCompile(metric + `\{container="main".*\} (\S+)`).FindSubmatch(text)
		r.Expect(match).NotTo(BeNil(), "%s", text)
		return strconv.ParseFloat(string(match[1]), 64)
	}
	r.Expect(value(usage.ContainerCPU)).To(And(BeNumerically(">=", 0.19), BeNumerically("<", 15)))
	r.Expect(value(usage.ContainerMemory)).To(And(BeNumerically(">", 7e6), BeNumerically("<", 200e6)))
}
