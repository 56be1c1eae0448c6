package integration

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/yaml"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/tests/testenv"
)

func TestDashboardAlertsAndReferenceAgreeWithARealScrape(t *testing.T) {
	w := parallel(t)
	p := w.prometheus()

	cloud.Set(w.first, failing("Launch", providers.ErrQuota))
	w.editPool(func(spec *v1alpha1.NodePoolSpec) { spec.Budget = monthly("1000.50", v1alpha1.BudgetHold) })
	named := func(pod *corev1.Pod) { pod.GenerateName = "tenants-words-" }
	w.running(named)
	crashing, _ := w.running(named)
	w.exit(crashing, 1)
	w.pod(named, func(pod *corev1.Pod) {
		pod.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "tenants-words"}}
	})
	w.addOrphan(w.second)

	// Other tests share the manager, so these only show that each is wired up. Their own package tests the numbers.
	for _, expr := range []string{
		`increase(nebula_launches_total{provider="fake", result="Quota"}[5m]) > 0`,
		`increase(nebula_pod_failures_total{provider="fake", reason="ContainerFailed"}[5m]) > 0`,
		`increase(nebula_orphans_total{provider="fake"}[5m]) > 0`,
		`nebula_pods_waiting{reason="MissingReference"} > 0`,
		`count(nebula_certificate_expiry_timestamp_seconds > time() > nebula_certificate_start_timestamp_seconds) == 2`,
		fmt.Sprintf(`nebula_budget_dollars{kind="NodePool", name=%q} == 1000.5`, w.name),
	} {
		p.await(expr)
	}
	p.checkDashboard()
	p.checkAlerts()
	w.checkReference()
	w.Expect(fmt.Sprint(p.await(`{job="nebula"}`))).NotTo(MatchRegexp("tenants-words|%s", w.second))
}

func (p prometheus) checkDashboard() {
	var dashboard struct {
		Panels []struct {
			Type, Title string
			Targets     []struct{ Expr, LegendFormat string }
		}
	}
	p.Expect(yaml.Unmarshal(p.file("charts/nebula/files/monitoring/dashboard.json"), &dashboard)).To(Succeed())
	p.Expect(dashboard.Panels).NotTo(BeEmpty())
	grafana := strings.NewReplacer("$__rate_interval", "5m", "$__range", "1h")
	for _, panel := range dashboard.Panels {
		p.Expect(panel.Targets == nil).To(Equal(panel.Type == "row"), panel.Title)
		for _, target := range panel.Targets {
			p.checkNames(grafana.Replace(target.Expr), target.LegendFormat)
			p.await(grafana.Replace(target.Expr))
		}
	}
}

func (p prometheus) checkAlerts() {
	var file struct {
		Groups []struct {
			Rules []struct {
				Expr        string
				Annotations struct{ Summary string }
			}
		}
	}
	p.Expect(yaml.Unmarshal(p.file("charts/nebula/files/monitoring/alerts.yaml"), &file)).To(Succeed())
	p.Expect(file.Groups).To(ConsistOf(HaveField("Rules", Not(BeEmpty()))))
	for _, rule := range file.Groups[0].Rules {
		p.checkNames(rule.Expr, rule.Annotations.Summary)
	}
}

// checkReference compares the name, type and labels of every metric with its row in the documentation.
func (w *world) checkReference() {
	families, err := metrics.Registry.Gather()
	w.Expect(err).NotTo(HaveOccurred())
	var rows []string
	for _, family := range families {
		var labels []string
		for _, label := range family.GetMetric()[0].GetLabel() {
			labels = append(labels, "`"+label.GetName()+"`")
		}
		if strings.HasPrefix(family.GetName(), "nebula_") {
			rows = append(rows, fmt.Sprintf("| `%s` | %s | %s |", family.GetName(), strings.ToLower(family.GetType().String()), strings.Join(labels, ", ")))
		}
	}
	row := regexp.MustCompile("(?m)^\\| `nebula_\\w+` \\|[^|]*\\|[^|]*\\|")
	w.Expect(row.FindAllString(string(w.file("docs/observability.md")), -1)).To(ConsistOf(rows))
}

func (w *world) file(path string) []byte {
	content, err := os.ReadFile(testenv.Path(path))
	w.Expect(err).NotTo(HaveOccurred())
	return content
}
