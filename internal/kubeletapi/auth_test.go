package kubeletapi

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	authnv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
)

type caller struct {
	certificate *tls.Certificate
	token       string
}

// get calls the server directly, and returns the status code and body.
func (f *fixture) get(as caller, path string) string {
	transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	if as.certificate != nil {
		transport.TLSClientConfig.Certificates = []tls.Certificate{*as.certificate}
	}
	request := must(http.NewRequestWithContext(f.t.Context(), http.MethodGet, "https://"+f.addr+path, nil))
	if as.token != "" {
		request.Header.Set("Authorization", "Bearer "+as.token)
	}
	response, err := transport.RoundTrip(request)
	f.Expect(err).NotTo(HaveOccurred())
	defer response.Body.Close()
	return fmt.Sprintf("%d %s", response.StatusCode, must(io.ReadAll(response.Body)))
}

func (f *fixture) eventuallyGet(as caller, path string) AsyncAssertion {
	return f.Eventually(f.get).WithArguments(as, path)
}

func logsPath(pod string) string { return "/containerLogs/default/" + pod + "/main" }

func TestOnlyCallersThatTheClusterKnowsGetIn(t *testing.T) {
	f := newFixture(t)
	for name, as := range map[string]caller{
		"anonymous":             {},
		"an unknown token":      {token: "made-up"},
		"another CA":            {certificate: newAuthority().issue("admin", "system:masters")},
		"an expired one":        {certificate: clusterCA.issueFor(x509.ExtKeyUsageClientAuth, -time.Minute, "admin", "system:masters")},
		"a serving certificate": {certificate: clusterCA.issueFor(x509.ExtKeyUsageServerAuth, time.Hour, "admin", "system:masters")},
		"no name":               {certificate: clusterCA.issue("", "system:masters")},
	} {
		for _, path := range []string{"/healthz", logsPath(f.pod.Name), logsPath("absent"), "/portForward/default/" + f.pod.Name} {
			f.Expect(f.get(as, path)).To(Equal("401 Unauthorized"), "%s at %s", name, path)
		}
	}
	f.Expect(f.get(caller{certificate: clusterCA.issue("admin", "system:masters")}, "/healthz")).To(Equal("200 ok"))
}

func TestATokenWorksWhileItsRoleIsBound(t *testing.T) {
	f := newFixture(t)
	account, token := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: f.node}}, &authnv1.TokenRequest{}
	f.create(account)
	f.Expect(admin.SubResource("token").Create(t.Context(), account, token)).To(Succeed())
	as, path := caller{token: token.Status.Token}, logsPath(f.pod.Name)

	f.Expect(f.get(as, path)).To(HavePrefix("403"))
	binding := f.grant("system:serviceaccount:default:"+account.Name, "get", f.node)
	f.eventuallyGet(as, path).Should(HavePrefix("200"))
	f.Expect(admin.Delete(t.Context(), binding)).To(Succeed())
	f.eventuallyGet(as, path).Should(HavePrefix("403"))
}

func TestTheRightToReadLogsRunsNoCommandEvenByGET(t *testing.T) {
	f := newFixture(t)
	as := caller{certificate: clusterCA.issue(f.node)}
	f.grant(f.node, "get", f.node)
	f.eventuallyGet(as, logsPath(f.pod.Name)).Should(HavePrefix("200"))

	pod := "/default/" + f.pod.Name
	paths := []string{"/exec" + pod + "/main?command=true&output=1", "/attach" + pod + "/main?output=1", "/portForward" + pod}
	for _, path := range paths {
		f.Expect(f.get(as, path)).To(And(HavePrefix("403"), ContainSubstring("verb=create")), path)
	}
	f.grant(f.node, "create", f.node)
	for _, path := range paths {
		f.eventuallyGet(as, path).Should(HavePrefix("400"), "%s is let in, and then is no upgrade", path)
	}
}

func TestARefusalDoesNotTellWhetherAPodExists(t *testing.T) {
	f := newFixture(t)
	as := caller{certificate: clusterCA.issue(f.node)}
	f.grant(f.node, "get", "nebula-another")
	refused := f.get(as, logsPath(f.pod.Name))
	f.Expect(refused).To(HavePrefix("403"))
	for _, path := range []string{logsPath("absent"), logsPath("Not%2Fa%20name"), logsPath(f.pod.Name) + "-absent", "/healthz"} {
		f.Expect(f.get(as, path)).To(Equal(refused), path)
	}
}

func TestOnlyPodsOfVirtualNodesAreServed(t *testing.T) {
	f := newFixture(t, func(s *Server) { s.Auth = false })
	lookalike := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: f.node + "-control-plane"}}
	f.create(lookalike)
	for _, node := range []string{"", "worker", lookalike.Name, "nebula-absent"} {
		f.Expect(f.get(caller{}, logsPath(f.podOn(node).Name))).To(HavePrefix("404 pod"), node)
	}
	f.Expect(f.get(caller{}, logsPath(f.pod.Name)+"-absent")).To(HavePrefix("404 container"))
	f.Expect(f.get(caller{}, logsPath(f.pod.Name))).To(HavePrefix("200"))
}

func TestANewClientCAIsPickedUp(t *testing.T) {
	f, next := newFixture(t), newAuthority()
	as := caller{certificate: next.issue("admin", "system:masters")}
	f.Expect(f.get(as, "/healthz")).To(HavePrefix("401"))
	f.Expect(next.publish(t.Context())).To(Succeed())
	f.eventuallyGet(as, "/healthz").Should(Equal("200 ok"))
}

func TestAnAnswerIsReusedButAFailureIsNot(t *testing.T) {
	g, reviews := NewWithT(t), 0
	guard := newGuard(interceptor.NewClient(must(client.NewWithWatch(env.Config, client.Options{})), interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, review client.Object, opts ...client.CreateOption) error {
			if reviews++; reviews == 1 {
				return errors.New("outage")
			}
			return c.Create(ctx, review, opts...)
		},
	}), time.Hour)
	master := authnv1.UserInfo{Username: "ada", Groups: []string{"system:masters"}}

	g.Expect(guard.authorize(t.Context(), master, "get", "proxy", "n")).To(MatchError(ContainSubstring("outage")))
	g.Expect(guard.authorize(t.Context(), master, "get", "proxy", "n")).To(Succeed())
	g.Expect(guard.authorize(t.Context(), master, "get", "proxy", "n")).To(Succeed())
	g.Expect(reviews).To(Equal(2))
	g.Expect(guard.authorize(t.Context(), authnv1.UserInfo{Username: "ada"}, "get", "proxy", "n")).To(MatchError(HavePrefix("Forbidden")))
}
