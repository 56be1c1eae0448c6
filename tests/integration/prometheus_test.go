package integration

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/gomega"
	promapi "github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/tests/testenv"
)

// The interval is also the timeout, and a scrape is slow under the race detector on a busy machine.
const scrapeConfig = `
scrape_configs:
  - job_name: nebula
    scrape_interval: 5s
    scheme: https
    tls_config: {insecure_skip_verify: true}
    authorization: {credentials: %q}
    static_configs: [{targets: [%q]}]
`

const queryPause = 250 * time.Millisecond

// prometheus is a real one, which scrapes the manager with the chart's role for that.
type prometheus struct {
	*world
	api promv1.API
}

// prometheus returns after the first scrape.
func (w *world) prometheus() prometheus {
	account, token := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: w.name, Name: "prometheus"}}, &authenticationv1.TokenRequest{}
	w.create(account)
	w.create(&rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: w.name},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "nebula-metrics-reader"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: w.name, Name: account.Name}},
	})
	w.Expect(admin.SubResource("token").Create(w.t.Context(), account, token)).To(Succeed())

	dir := w.t.TempDir()
	config := filepath.Join(dir, "prometheus.yaml")
	w.Expect(os.WriteFile(config, fmt.Appendf(nil, scrapeConfig, token.Status.Token, manager.options.SecureMetricsAddress), 0o600)).To(Succeed())
	port, err := testenv.FreePort()
	w.Expect(err).NotTo(HaveOccurred())
	address := fmt.Sprint("127.0.0.1:", port)
	server := exec.CommandContext(w.t.Context(), "prometheus", "--config.file="+config, "--storage.tsdb.path="+dir, "--web.listen-address="+address)
	log := &syncBuffer{}
	server.Stderr = log
	w.Expect(server.Start()).To(Succeed(), "scripts/tools installs prometheus")
	w.t.Cleanup(func() { _ = server.Wait() })

	client, err := promapi.NewClient(promapi.Config{Address: "http://" + address})
	w.Expect(err).NotTo(HaveOccurred())
	p := prometheus{w, promv1.NewAPI(client)}
	w.Eventually(p.query).WithArguments("nebula_leader == 1").WithPolling(queryPause).ShouldNot(BeEmpty(), func() string {
		targets, _ := p.api.Targets(w.t.Context())
		return fmt.Sprintf("%s\n%+v", log.Tail(), targets.Active)
	})
	return p
}

// query leaves out the samples that are not numbers, which a graph would too.
func (p prometheus) query(expr string) (model.Vector, error) {
	value, _, err := p.api.Query(p.t.Context(), expr, time.Now())
	samples, _ := value.(model.Vector)
	return slices.DeleteFunc(samples, func(s *model.Sample) bool { return math.IsNaN(float64(s.Value)) }), err
}

func (p prometheus) await(expr string) (samples model.Vector) {
	p.t.Helper()
	p.Eventually(func() (_ model.Vector, err error) {
		samples, err = p.query(expr)
		return samples, err
	}).WithPolling(queryPause).ShouldNot(BeEmpty(), expr)
	return samples
}

var (
	// Of the words in a query, only a metric's name has an underscore and no parenthesis after it.
	selector = regexp.MustCompile(`\b([a-z]+_\w+)\b(\{[^}]*\}|\(|)`)
	matcher  = regexp.MustCompile(`(\w+)(?:=~|!~|!=|=)"([^"]*)"`)
	grouping = regexp.MustCompile(`\b(?:by|on) \(([^)]*)\)`)
	template = regexp.MustCompile(`\{\{ ?(?:\$labels\.)?(\w+) ?\}\}`)
)

// checkNames holds a query, and the text that is filled in from its result, to what has been scraped. A query
// with a wrong name is valid, and for an alert it returns what a healthy install does: nothing.
func (p prometheus) checkNames(expr, text string) {
	p.t.Helper()
	p.Expect(p.query(expr)).Error().NotTo(HaveOccurred(), expr)
	var labels []string
	for _, list := range grouping.FindAllStringSubmatch(expr, -1) {
		labels = append(labels, strings.Split(list[1], ", ")...)
	}
	for _, used := range template.FindAllStringSubmatch(text, -1) {
		if strings.Contains(expr, " by (") {
			p.Expect(labels).To(ContainElement(used[1]), "%s drops a label of %q", expr, text)
		}
		labels = append(labels, used[1])
	}

	found := map[model.LabelName]bool{}
	for _, use := range selector.FindAllStringSubmatch(expr, -1) {
		if use[2] == "(" {
			continue
		}
		for _, sample := range p.await(use[1]) {
			for name := range sample.Metric {
				found[name] = true
			}
		}
		for _, match := range matcher.FindAllStringSubmatch(use[2], -1) {
			for value := range strings.SplitSeq(match[2], "|") {
				p.await(fmt.Sprintf("%s{%s=%q}", use[1], match[1], value))
			}
		}
	}
	p.Expect(found).NotTo(BeEmpty(), "%s names no metric", expr)
	for _, label := range labels {
		p.Expect(found).To(HaveKey(model.LabelName(label)), expr)
	}
}
