package chart

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/nebula/nebula/internal/metricsauth"
	"github.com/nebula/nebula/tests/testenv"
)

func TestMetricsAreServedUnlessTurnedOff(t *testing.T) {
	older := loadChart(t)
	delete(older.Values, "metrics")
	for port, m := range map[int32]manifest{
		8443: renderChart(t, older, set("extraArgs={--metrics-bind-address=:8080}")),
		9000: render(t, flags{values: "metrics: {port: 9000}"}),
	} {
		m.Expect(m.container().Args).To(ContainElement(fmt.Sprint("--metrics-secure-bind-address=:", port)))
		m.Expect(m.container().Ports).To(ContainElement(corev1.ContainerPort{Name: "metrics", ContainerPort: port, Protocol: corev1.ProtocolTCP}))
		m.Expect(objects[corev1.Service](m, "Service")["nebula-metrics"].Spec).
			To(And(HaveField("Selector", selector), HaveField("Ports", ConsistOf(HaveField("Port", port)))))
	}
	for _, off := range []string{"metrics.enabled=false", "extraArgs={--metrics-bind-address=:8443}", "extraArgs={--metrics-bind-address,:8443}"} {
		m := render(t, set(off))
		m.Expect(m.Manifest).NotTo(MatchRegexp("nebula-metrics|metrics-secure|name: metrics"), off)
	}
}

// checkMetrics serves them with no rights but those that the chart gives the manager.
func (c cluster) checkMetrics(t *testing.T) {
	g := NewWithT(t)
	tokenOf := func(name string) string {
		request := &authenticationv1.TokenRequest{}
		account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
		if name != managerApp {
			g.Expect(c.Create(t.Context(), account)).To(Succeed())
		}
		g.Expect(c.SubResource("token").Create(t.Context(), account, request)).To(Succeed())
		return request.Status.Token
	}
	g.Expect(c.Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "scraper"},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "nebula-metrics-reader"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: "scraper"}},
	})).To(Succeed())

	config := rest.AnonymousClientConfig(c.config)
	config.BearerToken = tokenOf(managerApp)
	// It may not take the lease in that namespace, so this is a standby.
	mgr, err := manager.New(config, manager.Options{
		Metrics: metricsserver.Options{BindAddress: "0"}, LeaderElection: true, LeaderElectionID: "never", LeaderElectionNamespace: metav1.NamespaceDefault,
	})
	g.Expect(err).NotTo(HaveOccurred())
	port, err := testenv.FreePort()
	g.Expect(err).NotTo(HaveOccurred())
	address := fmt.Sprint("127.0.0.1:", port)
	g.Expect(metricsauth.Add(mgr, address)).To(Succeed())
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan error, 1)
	go func() { stopped <- mgr.Start(ctx) }()
	defer func() { cancel(); <-stopped }()

	scraper := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	scrape := func(token string) (string, error) {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+address+"/metrics", nil)
		g.Expect(err).NotTo(HaveOccurred())
		req.Header.Set("Authorization", "Bearer "+token)
		resp, err := scraper.Do(req)
		if err != nil {
			return "", err
		}
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		return fmt.Sprintf("%d %s", resp.StatusCode, body), err
	}
	g.Eventually(scrape, time.Minute).WithArguments(tokenOf("scraper")).Should(And(HavePrefix("200 "), ContainSubstring("rest_client_requests_total")))
	g.Expect(scrape("")).To(Equal("401 Unauthorized"))
	g.Expect(scrape("wrong")).To(Equal("401 Unauthorized"))
	g.Expect(scrape(tokenOf("other"))).To(Equal("403 Forbidden (user=system:serviceaccount:2026:other, verb=get, path=/metrics)"))
}
