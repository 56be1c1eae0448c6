package chart

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// serviceMonitor and prometheusRule are the parts of the Prometheus Operator's kinds that the chart uses.
type serviceMonitor struct {
	metav1.PartialObjectMetadata `json:",inline"`
	Spec                         struct {
		Selector  metav1.LabelSelector
		Endpoints []struct {
			Port, Scheme, Interval string
			HonorLabels            bool
			TLSConfig              struct{ InsecureSkipVerify bool }
			Authorization          struct{ Credentials corev1.SecretKeySelector }
		}
	}
}

type prometheusRule struct {
	metav1.PartialObjectMetadata `json:",inline"`
	Spec                         struct {
		Groups []struct {
			Name  string  `json:"name"`
			Rules []alert `json:"rules"`
		} `json:"groups"`
	}
}

type alert struct {
	Alert       string            `json:"alert"`
	Expr        string            `json:"expr"`
	For         string            `json:"for,omitempty"`
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
}

func (m manifest) prometheusRule() prometheusRule {
	rules := objects[prometheusRule](m, "PrometheusRule")
	m.Expect(rules).To(HaveKeyWithValue("nebula", HaveField("Spec.Groups", HaveLen(1))))
	return rules["nebula"]
}

func TestMonitoringIsOffUntilAskedFor(t *testing.T) {
	m := render(t, flags{})
	m.Expect(m.Manifest).NotTo(MatchRegexp("monitoring.coreos.com|nebula-dashboard|nebula-service-monitor|service-account-token\n"))
}

func TestServiceMonitorScrapesEveryReplicaWithATokenOfItsOwn(t *testing.T) {
	m := render(t, set("metrics.serviceMonitor.enabled=true,metrics.serviceMonitor.interval=15s,metrics.serviceMonitor.labels.release=7"))
	monitor, service := objects[serviceMonitor](m, "ServiceMonitor")["nebula"], objects[corev1.Service](m, "Service")["nebula-metrics"]
	m.Expect(monitor.Labels).To(HaveKeyWithValue("release", "7"))
	for key, value := range monitor.Spec.Selector.MatchLabels {
		m.Expect(service.Labels).To(HaveKeyWithValue(key, value))
	}
	m.Expect(monitor.Spec.Endpoints).To(ConsistOf(And(
		HaveField("Port", service.Spec.Ports[0].Name), HaveField("Scheme", "https"), HaveField("Interval", "15s"), HaveField("HonorLabels", true))))

	token := objects[corev1.Secret](m, "Secret")[monitor.Spec.Endpoints[0].Authorization.Credentials.Name]
	m.Expect(token.Type).To(Equal(corev1.SecretTypeServiceAccountToken))
	account := token.Annotations[corev1.ServiceAccountNameKey]
	m.Expect(objects[corev1.ServiceAccount](m, "ServiceAccount")).To(HaveKey(account))
	m.Expect(objects[rbacv1.ClusterRoleBinding](m, "ClusterRoleBinding")).To(ContainElement(And(
		HaveField("RoleRef.Name", "nebula-metrics-reader"), HaveField("Subjects", ConsistOf(HaveField("Name", account))))))
}

func TestOperatorsKindsAreRefusedOnAClusterThatLacksThem(t *testing.T) {
	g := NewWithT(t)
	for key, kind := range map[string]string{"serviceMonitor": "ServiceMonitor", "prometheusRule": "PrometheusRule"} {
		on := func(kinds ...string) error {
			_, err := template(t, loadChart(t), flags{set: []string{"metrics." + key + ".enabled=true"}, apiVersions: append(kinds, "apps/v1/Deployment")})
			return err
		}
		g.Expect(on()).To(MatchError(ContainSubstring("install the Prometheus Operator first")))
		g.Expect(on("monitoring.coreos.com/v1/" + kind)).To(Succeed())
	}
}

func TestAlertsFireWhenTheyShouldAndAreDocumented(t *testing.T) {
	m := render(t, set("metrics.prometheusRule.enabled=true"))
	spec, cases := m.prometheusRule().Spec, m.read("testdata/alerts.yaml")
	var rows []string
	for _, rule := range spec.Groups[0].Rules {
		m.Expect(cases).To(MatchRegexp(rule.Alert+`\n.*\n *exp_alerts:`), "no case has %s fire", rule.Alert)
		rows = append(rows, "| `"+rule.Alert+"` | "+rule.Labels["severity"]+" |")
		m.Expect(rule.Annotations["runbook_url"]).To(HaveSuffix("/docs/observability.md#alerts"))
		delete(rule.Annotations, "runbook_url")
	}
	m.Expect(regexp.MustCompile("(?m)^\\| `Nebula\\w+` \\| \\w+ \\|").FindAllString(m.read("../../docs/observability.md"), -1)).To(Equal(rows))

	dir := t.TempDir()
	rules, err := yaml.Marshal(spec)
	m.Expect(err).NotTo(HaveOccurred())
	m.Expect(os.WriteFile(filepath.Join(dir, "rules.yaml"), rules, 0o600)).To(Succeed())
	m.Expect(os.WriteFile(filepath.Join(dir, "cases.yaml"), []byte(cases), 0o600)).To(Succeed())
	output, err := exec.CommandContext(t.Context(), "promtool", "test", "rules", filepath.Join(dir, "cases.yaml")).CombinedOutput()
	m.Expect(err).NotTo(HaveOccurred(), "promtool, which scripts/tools installs, said: %s", output)
}

func TestAnAlertCanBeLeftOut(t *testing.T) {
	m := render(t, set("metrics.prometheusRule.enabled=true,metrics.prometheusRule.disabled={NebulaOrphansFound}"))
	m.Expect(m.prometheusRule().Spec.Groups[0].Rules).
		To(And(ContainElement(HaveField("Alert", "NebulaNoLeader")), Not(ContainElement(HaveField("Alert", "NebulaOrphansFound")))))
}

func TestDashboardIsWhereGrafanasSidecarLooks(t *testing.T) {
	for assignment, label := range map[string]string{"team=ml": "1", "grafana_dashboard=true": "true"} {
		m := render(t, set("metrics.dashboard.enabled=true,metrics.dashboard.labels."+assignment))
		dashboard := objects[corev1.ConfigMap](m, "ConfigMap")["nebula-dashboard"]
		m.Expect(dashboard.Labels).To(HaveKeyWithValue("grafana_dashboard", label))
		m.Expect(dashboard.Data["nebula.json"]).To(MatchJSON(m.read(chartDir + "/files/monitoring/dashboard.json")))
	}
}
