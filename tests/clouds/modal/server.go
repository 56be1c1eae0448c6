// Package modal is a stand-in for Modal: a gRPC server on the Go SDK's own protocol, with the command router.
//
// Each sandbox is a set of real processes with a busybox root and its own PID, mount and network namespaces.
// The server keeps a Ledger of what it was asked, and misbehaves as its Faults say. It follows the SDK's source and
// Modal's documentation; where both are silent, such as in the wording of errors, it is a guess.
package modal

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"maps"
	"net"
	"net/http"
	"os"
	"sync"
	"testing"
	"time"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"k8s.io/client-go/util/cert"

	"github.com/nebula/nebula/tests/clouds"
)

const (
	// longPoll is the longest that Modal holds a call open.
	longPoll       = 55 * time.Second
	maxMessageSize = 100 << 20
)

// Options configure a Server. The zero value serves plaintext on loopback.
type Options struct {
	// Host is the IP address to serve on. The SDK dials the router in plaintext only when the control plane is on
	// loopback, so any other address is served with TLS, under CA.
	Host string
	// Boot, if set, gives each sandbox a Guest in place of processes. It then has no files and no ports.
	Boot func(Sandbox) Guest
	// Around is given each call by the name of its RPC.
	Around clouds.Around
}

// Server is one running stand-in.
type Server struct {
	options   Options
	host      *host
	grpc      *grpc.Server
	proxy     *http.Server
	scheme    string
	address   string
	proxyURL  string
	ca        []byte
	key       []byte
	ctx       context.Context
	cancel    context.CancelFunc
	lifetimes sync.WaitGroup

	mu         sync.Mutex
	faults     Faults
	hits       clouds.Hits
	newFaults  chan struct{} // closed and replaced whenever faults change
	workspaces map[string]*workspace
	registry   map[string]Image
	sandboxes  []*sandbox // oldest first
	volumes    []*volume
	byID       map[string]*sandbox
	byTask     map[string]*sandbox
	grants     map[string]grant
	builds     []Build
	calls      map[string][]time.Time
	tokenCalls map[string]int
}

// New starts a Server on loopback for the length of a test.
func New(t testing.TB) *Server {
	t.Helper()
	s, err := Start(Options{})
	if err != nil {
		t.Fatalf("starting the Modal stand-in: %v", err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Errorf("closing the Modal stand-in: %v", err)
		}
	})
	return s
}

// Start starts a Server that knows the workspaces of DefaultToken and OtherToken, and the images of DefaultImages.
func Start(opts Options) (*Server, error) {
	h, err := newHost(opts.Boot == nil)
	if err != nil {
		return nil, err
	}
	s := &Server{
		options:    opts,
		host:       h,
		key:        []byte(rand.Text()),
		newFaults:  make(chan struct{}),
		workspaces: map[string]*workspace{},
		registry:   maps.Clone(DefaultImages),
		byID:       map[string]*sandbox{},
		byTask:     map[string]*sandbox{},
		grants:     map[string]grant{},
		calls:      map[string][]time.Time{},
		tokenCalls: map[string]int{},
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.AddToken(DefaultToken)
	s.AddToken(RotatedToken)
	s.AddToken(OtherToken)
	if err := s.listen(cmp.Or(opts.Host, "127.0.0.1")); err != nil {
		return nil, errors.Join(err, os.RemoveAll(h.dir))
	}
	return s, nil
}

func (s *Server) listen(ip string) error {
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey(ip, nil, nil)
	if err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return err
	}
	s.ca = certPEM
	config := &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}

	var listen net.ListenConfig
	api, err := listen.Listen(s.ctx, "tcp", net.JoinHostPort(ip, "0"))
	if err != nil {
		return err
	}
	proxyHost := ip
	if !net.ParseIP(ip).IsLoopback() {
		proxyHost = "" // kubectl port-forward reaches only a Pod's loopback
	}
	proxy, err := listen.Listen(s.ctx, "tcp", net.JoinHostPort(proxyHost, "0"))
	if err != nil {
		return errors.Join(err, api.Close())
	}
	_, proxyPort, _ := net.SplitHostPort(proxy.Addr().String())
	s.scheme, s.address, s.proxyURL = "http", api.Addr().String(), "https://"+net.JoinHostPort(ip, proxyPort)

	options := []grpc.ServerOption{
		grpc.UnaryInterceptor(s.interceptUnary),
		grpc.StreamInterceptor(s.interceptStream),
		grpc.MaxRecvMsgSize(maxMessageSize),
		// The SDK pings idle connections more often than gRPC's default tolerates.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 10 * time.Second, PermitWithoutStream: true}),
	}
	if !net.ParseIP(ip).IsLoopback() {
		s.scheme = "https"
		options = append(options, grpc.Creds(credentials.NewTLS(config)))
	}
	s.grpc = grpc.NewServer(options...)
	pb.RegisterModalClientServer(s.grpc, &controlPlane{Server: s})
	pb.RegisterTaskCommandRouterServer(s.grpc, &router{Server: s})
	s.proxy = &http.Server{Handler: http.HandlerFunc(s.serveConnect), ReadHeaderTimeout: time.Minute}
	go func() { _ = s.grpc.Serve(api) }()
	go func() { _ = s.proxy.Serve(tls.NewListener(proxy, config)) }()
	return nil
}

// URL is the control plane's address, as in MODAL_SERVER_URL.
func (s *Server) URL() string { return s.scheme + "://" + s.address }

// CA returns the PEM certificates that vouch for the server's TLS endpoints.
func (s *Server) CA() []byte { return s.ca }

// HTTPClient returns a client that trusts the URLs of connect tokens.
func (s *Server) HTTPClient() *http.Client {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(s.ca)
	return &http.Client{Transport: &http.Transport{
		TLSClientConfig:   &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		DisableKeepAlives: true,
	}}
}

// Close kills every sandbox and removes the server's files. The ledger stays readable.
func (s *Server) Close() error {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.grpc.Stop()
	err := s.proxy.Close()
	s.lifetimes.Wait()
	return errors.Join(err, os.RemoveAll(s.host.dir))
}

// controlPlane serves what api.modal.com does.
type controlPlane struct {
	pb.UnimplementedModalClientServer
	*Server
}

// workspace is one account. Nothing in it can be seen from another.
type workspace struct {
	name    string
	tokens  map[string]string // secrets by token ID
	apps    map[string]*app
	secrets map[string]map[string]string
	images  map[string]*image
	volumes map[string]*volume
	created map[string]*sandbox // by idempotency key
	limiter *rate.Limiter
}

// newID returns a prefix and 22 alphanumerics, the shape of most of Modal's IDs.
func newID(prefix string) string { return prefix + "-" + rand.Text()[:22] }

// await blocks until done closes, and reports whether it did so before the limit passed or ctx ended.
func await(ctx context.Context, done <-chan struct{}, limit time.Duration) bool {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-done:
	case <-timer.C:
	case <-ctx.Done():
	}
	return closed(done)
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// pollTime is how long a call that asks to wait for so many seconds is held.
func pollTime(seconds float32) time.Duration {
	return min(time.Duration(float64(seconds)*float64(time.Second)), longPoll)
}

func timestamp(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return float64(t.UnixMicro()) / 1e6
}
