package integration

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/cmd/manager/app"
	"github.com/nebula/nebula/controllers/workload"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/tests/clouds/memory"
)

// managerProcess is the manager, with its requests to the API server on record.
type managerProcess struct {
	options app.Options
	stop    func() error
	started time.Time

	mu       sync.Mutex
	requests []request
	// blocked are the requests that never reach the API server.
	blocked func(request) bool
	// stalled has, by path, a channel that requests wait on.
	stalled sync.Map
}

type request struct{ method, path string }

func (r request) writes() bool { return r.method != http.MethodGet }

func newManagerProcess() (*managerProcess, error) {
	o := app.DefaultOptions()
	o.Drivers = []providers.Driver{memory.Driver{Cloud: cloud, As: main}, memory.Driver{Cloud: cloud, As: spare}}
	o.Namespace, o.NodeAddress, o.BindHost, o.ProbeAddress = systemNamespace, "127.0.0.1", "127.0.0.1", "0"
	o.WebhookExtraDNSNames = []string{"localhost"}
	o.Timeouts = workload.Timeouts{Bind: 15 * time.Second, Start: 15 * time.Second, Stop: 2 * time.Second, Blind: time.Second, Files: time.Second}
	o.SweepInterval, o.LostReplyDelay = 500*time.Millisecond, memory.VisibilityDelay
	o.StatusDelay = 100 * time.Millisecond
	var metricsPort int
	for _, port := range []*int{&o.WebhookPort, &o.KubeletPort, &metricsPort} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		*port = listener.Addr().(*net.TCPAddr).Port
	}
	o.SecureMetricsAddress = fmt.Sprint("127.0.0.1:", metricsPort)
	return &managerProcess{options: o}, nil
}

// managerConfig has only the rights that the chart gives.
func managerConfig() *rest.Config {
	config := rest.CopyConfig(adminConfig)
	config.Impersonate.UserName = "system:serviceaccount:" + systemNamespace + ":nebula-controller-manager"
	return config
}

// start returns once the manager admits Pods and has a node for the main provider.
func (p *managerProcess) start() error {
	config := managerConfig()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return recorder{p, next} })

	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() {
		done <- app.Run(ctx, config, p.options)
		cancel()
	}()
	p.stop = sync.OnceValue(func() error {
		cancel()
		return <-done
	})

	var last error
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		last = errors.Join(
			admin.Get(ctx, client.ObjectKey{Name: v1alpha1.VirtualNodeName(main)}, &corev1.Node{}),
			admin.Create(ctx, newPod("default", "none"), client.DryRunAll),
		)
		return last == nil, nil
	})
	if err != nil {
		return fmt.Errorf("starting the manager: %w", errors.Join(last, p.stop()))
	}
	p.started = time.Now()
	return nil
}

func (p *managerProcess) block(blocked func(request) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.blocked = blocked
}

// stall holds up the requests for a path until the function that it returns is called.
func (p *managerProcess) stall(path string) (resume func()) {
	gate := make(chan struct{})
	p.stalled.Store(path, gate)
	return sync.OnceFunc(func() { close(gate) })
}

// record returns a function that lists the requests made since.
func (p *managerProcess) record() func() []request {
	p.mu.Lock()
	defer p.mu.Unlock()
	from := len(p.requests)
	return func() []request {
		p.mu.Lock()
		defer p.mu.Unlock()
		return slices.Clone(p.requests[from:])
	}
}

type recorder struct {
	*managerProcess
	next http.RoundTripper
}

func (r recorder) RoundTrip(req *http.Request) (*http.Response, error) {
	made := request{method: req.Method, path: req.URL.Path}
	r.mu.Lock()
	r.requests = append(r.requests, made)
	blocked := r.blocked != nil && r.blocked(made)
	r.mu.Unlock()
	if gate, stalled := r.stalled.Load(made.path); stalled {
		select {
		case <-gate.(chan struct{}):
		case <-req.Context().Done():
		}
	}
	if blocked {
		return nil, errors.New("the test cut this request off")
	}
	return r.next.RoundTrip(req)
}

type syncBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

func (b *syncBuffer) Tail() string {
	lines := strings.Split(b.String(), "\n")
	return strings.Join(lines[max(len(lines)-40, 0):], "\n")
}
