// Package kubeletapi answers requests for logs, exec, attach, port-forward and resource metrics, as
// the kubelet of every virtual node.
package kubeletapi

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/internal/podlogs"
	"github.com/nebula/nebula/internal/vnode"
	"github.com/nebula/nebula/providers"
)

// Backend finds where a Pod runs.
type Backend interface {
	// Locate returns providers.ErrNotFound when the Pod has no instance.
	Locate(ctx context.Context, pod *corev1.Pod) (providers.Workloads, providers.Ref, error)
}

// Server is the kubelet API of all virtual nodes. It is a manager.Runnable.
type Server struct {
	// Addr is the host and port to listen on.
	Addr        string
	Certificate *Certificate
	// Auth makes callers prove who they are and that they may. Without it, whoever reaches Addr may do anything.
	Auth bool
	// Client must not be cached.
	Client  client.Client
	Backend Backend
	// Dial, if set, opens a port-forward's connections in the provider's stead.
	Dial func(context.Context, *corev1.Pod, providers.Workloads, providers.Ref, int32) (io.ReadWriteCloser, error)
	// Meters is by node name.
	Meters  map[string]Meter
	Archive *podlogs.Archive
	Log     logr.Logger
}

// NeedLeaderElection is true because only the leader has providers, and the nodes carry its address.
func (*Server) NeedLeaderElection() bool { return true }

// Start serves until ctx ends, which also ends every stream.
func (s *Server) Start(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.Addr)
	if err != nil {
		return fmt.Errorf("listening for the kubelet API: %w", err)
	}
	return s.serve(ctx, listener, newGuard(s.Client, reviewTTL))
}

func (s *Server) serve(ctx context.Context, listener net.Listener, guard *guard) error {
	if !s.Auth {
		guard = nil
	}
	server := &http.Server{
		Handler:           s.routes(guard),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       90 * time.Second,
		ErrorLog:          slog.NewLogLogger(logr.ToSlogHandler(s.Log), slog.LevelDebug),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()

	s.Log.Info("serving the kubelet API", "address", listener.Addr().String(), "auth", s.Auth)
	// HTTP/2 is not offered, since it cannot be upgraded. A client's certificate is verified with
	// each request, not in the handshake, so that a change of CA reaches open connections too.
	err := server.Serve(tls.NewListener(listener, &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: s.Certificate.Get,
		ClientAuth:     tls.RequestClientCert,
	}))
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return fmt.Errorf("serving the kubelet API: %w", err)
}

func (s *Server) routes(guard *guard) http.Handler {
	mux := http.NewServeMux()
	handle := func(pattern, verb string, serve podHandler) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			pod, err := s.admit(r, guard, verb)
			if err == nil {
				err = serve(w, r, pod)
			}
			reply(s.Log, w, r, err)
		})
	}
	handle("GET /containerLogs/{namespace}/{pod}/{container}", "get", s.logs)
	// A WebSocket opens with GET, yet runs a command all the same.
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		handle(method+" /exec/{namespace}/{pod}/{container}", "create", s.exec)
		handle(method+" /attach/{namespace}/{pod}/{container}", "create", s.attach)
		handle(method+" /portForward/{namespace}/{pod}", "create", s.portForward)
	}
	for _, path := range []string{vnode.MetricsPath, vnode.MetricsPath + "/{node}"} {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) { reply(s.Log, w, r, s.resourceMetrics(w, r, guard)) })
	}
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, r *http.Request) {
		caller, err := guard.authenticate(r)
		if err == nil {
			err = guard.authorize(r.Context(), caller, "get", "proxy", everyNode)
		}
		if err == nil {
			_, _ = io.WriteString(w, "ok")
		}
		reply(s.Log, w, r, err)
	})
	return mux
}

// podHandler serves an admitted request. It returns an error only if it has written nothing.
type podHandler func(http.ResponseWriter, *http.Request, *corev1.Pod) error
