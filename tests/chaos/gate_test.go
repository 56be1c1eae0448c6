package chaos

import (
	"bytes"
	"context"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"strings"
	"sync/atomic"

	. "github.com/onsi/gomega"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/uninstall"
	"github.com/nebula/nebula/tests/testenv/release"
)

// gate stands between the managers and the API server. It reads what they write, and misbehaves.
type gate struct {
	*world
	// token is that of the chart's service account. The gate itself has no credentials.
	url, token string
	server     *httptest.Server
	proxy      *httputil.ReverseProxy

	down, losing     atomic.Bool
	refused, dropped atomic.Int64
}

func openGate(w *world, config *rest.Config) *gate {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: release.Namespace, Name: "nebula-controller-manager"}}
	token := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(24 * 60 * 60))}}
	w.Expect(w.admin.SubResource("token").Create(w.t.Context(), account, token)).To(Succeed())
	target, err := url.Parse(config.Host)
	w.Expect(err).NotTo(HaveOccurred())

	g := &gate{world: w, token: token.Status.Token, proxy: httputil.NewSingleHostReverseProxy(target)}
	g.proxy.ErrorLog = log.New(io.Discard, "", 0) // callers are killed all the time
	g.proxy.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(config))
	w.Expect(err).NotTo(HaveOccurred())
	g.server = httptest.NewServer(g)
	g.url = g.server.URL
	w.t.Cleanup(g.server.Close)
	return g
}

// cut fails every request, and ends the watches.
func (g *gate) cut(down bool) {
	if g.down.Store(down); down {
		g.server.CloseClientConnections()
	}
}

func (g *gate) ServeHTTP(out http.ResponseWriter, in *http.Request) {
	name := in.Header.Get(callerHeader)
	caller, leadership := g.managers.named(name), strings.HasSuffix(in.URL.Path, "/leases/"+uninstall.LeaderLease)
	switch {
	case name == admission && leadership:
		<-in.Context().Done()
	case g.down.Load():
		if name != admission {
			g.refused.Add(1)
		}
		panic(http.ErrAbortHandler)
	case in.Method == http.MethodGet:
		g.proxy.ServeHTTP(out, in)
	case caller == nil && leadership:
		// The test frees the Lease early for the next manager, and a woken leader must not be the one to gain by that.
		panic(http.ErrAbortHandler)
	default:
		g.write(out, in, caller)
	}
}

func (g *gate) write(out http.ResponseWriter, in *http.Request, caller *process) {
	body, err := io.ReadAll(in.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	call := in.Method + " " + resourceOf(in.URL.Path)
	if !strings.HasSuffix(call, " secrets") {
		g.history.search(call, body)
	}
	// A write that has left its caller lands, whatever becomes of the caller.
	in = in.WithContext(context.WithoutCancel(in.Context()))
	in.Body = io.NopCloser(bytes.NewReader(body))
	if call == "DELETE pods" {
		g.noteEviction(in.Context(), path.Base(in.URL.Path))
	}
	var reply *httptest.ResponseRecorder
	g.managers.around(caller, call, func() {
		reply = httptest.NewRecorder()
		g.proxy.ServeHTTP(reply, in)
	})
	switch {
	case reply == nil:
		panic(http.ErrAbortHandler)
	case reply.Code >= http.StatusMultipleChoices:
	case caller != nil && strings.Contains(in.URL.Path, "/namespaces/"+release.Namespace+"/leases"):
		g.managers.elected(caller)
	case g.losing.Load():
		g.dropped.Add(1)
		panic(http.ErrAbortHandler)
	}
	maps.Copy(out.Header(), reply.Header())
	out.WriteHeader(reply.Code)
	_, _ = reply.Body.WriteTo(out)
}

// noteEviction records a deletion that a manager begins, and does not merely complete, of a Pod that is not its own.
// The watch could not tell it from one by the Pod's Job or ReplicaSet.
func (g *gate) noteEviction(ctx context.Context, name string) {
	for _, reader := range []client.Reader{g.history.cache, g.admin} { // the cache may be behind
		pod := &corev1.Pod{}
		err := reader.Get(ctx, client.ObjectKey{Namespace: tenant, Name: name}, pod)
		if err != nil || pod.DeletionTimestamp != nil || pod.Labels[v1alpha1.LabelSandbox] != "" {
			return
		}
	}
	g.history.mu.Lock()
	defer g.history.mu.Unlock()
	g.history.evicted = append(g.history.evicted, name)
}

// resourceOf returns what a URL's path is about, such as "pods/status".
func resourceOf(urlPath string) string {
	parts := strings.Split(strings.TrimPrefix(urlPath, "/"), "/")
	if parts[0] == "apis" {
		parts = parts[1:]
	}
	if parts = parts[2:]; len(parts) > 2 && parts[0] == "namespaces" {
		parts = parts[2:]
	}
	if len(parts) > 2 {
		return parts[0] + "/" + parts[2]
	}
	return parts[0]
}
