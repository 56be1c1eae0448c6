// Package gateway relays TCP between this cluster and Pods on instances. It knows nothing of the API:
// controllers/relay tells it what leads where.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/splice"
	"github.com/nebula/nebula/providers"
)

// Target is one instance, and what may pass to and from it.
type Target struct {
	// Pod is for the log.
	Pod     string
	Ref     providers.Ref
	Account *Account
	Routes  []v1alpha1.Route
	// Resolve is set if the Pod may call home. It returns the host and port that an address on the instance stands for.
	Resolve func(context.Context, netip.AddrPort) (string, error)
}

// Gateway listens on the port of each route.
type Gateway struct {
	host string
	log  logr.Logger
	// accepting ends when the gateway takes no more of the Pods' own calls.
	accepting     context.Context
	stopAccepting context.CancelFunc

	mu       sync.Mutex
	backends map[string]*backend
	doors    map[int32]*door
	// open counts the connections, and active is when the last one ended.
	open   int
	active time.Time
}

// door is a port of the gateway, and where it leads.
type door struct {
	listener *net.TCPListener
	target   string
	port     int32
}

// New returns a Gateway with no routes, which will listen on host, or on every address if that is empty.
func New(host string, log logr.Logger) *Gateway {
	g := &Gateway{host: host, log: log, backends: map[string]*backend{}, doors: map[int32]*door{}}
	g.accepting, g.stopAccepting = context.WithCancel(context.Background())
	return g
}

// Set adds or changes a target. Open connections go on as they are, unless it is now another instance.
func (g *Gateway) Set(name string, target Target) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	b := g.backends[name]
	if b != nil {
		g.closeDoors(name, b.Routes, target.Routes)
	}
	switch {
	case b == nil:
		b = g.newBackend(target, newInstance())
	case b.Ref != target.Ref:
		b.gone()
		b = g.newBackend(target, newInstance())
	case b.Account != target.Account:
		b.retire()
		b = g.newBackend(target, b.instance)
	}
	g.backends[name], b.Routes = b, target.Routes

	var errs []error
	for _, route := range target.Routes {
		d := g.doors[route.GatewayPort]
		if d == nil {
			listener, err := net.Listen("tcp", net.JoinHostPort(g.host, strconv.Itoa(int(route.GatewayPort))))
			if err != nil {
				errs = append(errs, fmt.Errorf("opening the way to port %d of Pod %s: %w", route.Port, target.Pod, err))
				continue
			}
			d = &door{listener: listener.(*net.TCPListener)}
			g.doors[route.GatewayPort] = d
			go g.serve(d)
		}
		d.target, d.port = name, route.Port
	}
	return errors.Join(errs...)
}

// closeDoors closes those of a target's routes that it has lost, unless another target has them by now.
func (g *Gateway) closeDoors(name string, had, has []v1alpha1.Route) {
	for _, route := range had {
		if d := g.doors[route.GatewayPort]; d != nil && d.target == name && !slices.Contains(has, route) {
			d.listener.Close()
			delete(g.doors, route.GatewayPort)
		}
	}
}

// Has reports whether a target has been Set.
func (g *Gateway) Has(name string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.backends[name] != nil
}

// Remove forgets a target whose instance is gone, and resets its connections.
func (g *Gateway) Remove(name string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if b := g.backends[name]; b != nil {
		g.closeDoors(name, b.Routes, nil)
		delete(g.backends, name)
		b.gone()
	}
}

// Close removes every target.
func (g *Gateway) Close() {
	g.mu.Lock()
	names := slices.Collect(maps.Keys(g.backends))
	g.mu.Unlock()
	for _, name := range names {
		g.Remove(name)
	}
}

func (g *Gateway) serve(d *door) {
	for {
		client, err := d.listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			g.log.Error(err, "could not take a connection")
			time.Sleep(time.Second) // out of files, most likely, which passes
			continue
		}
		g.mu.Lock()
		if b, port := g.backends[d.target], d.port; b != nil && g.doors[int32(d.listener.Addr().(*net.TCPAddr).Port)] == d {
			g.carry(b, client, func(ctx context.Context) (io.ReadWriteCloser, error) { return b.tunnel.Dial(ctx, port) })
		} else {
			splice.Abort(client)
		}
		g.mu.Unlock()
	}
}

// Drain returns when no connection has been open for a while, or ctx ends. New ones are served
// meanwhile, since Services go on sending them until the manager has chosen another replica.
func (g *Gateway) Drain(ctx context.Context, quiet time.Duration) {
	g.stopAccepting()
	began := time.Now()
	_ = wait.PollUntilContextCancel(ctx, quiet/20, true, func(context.Context) (bool, error) {
		g.mu.Lock()
		defer g.mu.Unlock()
		return g.open == 0 && (len(g.doors) == 0 || min(time.Since(began), time.Since(g.active)) >= quiet), nil
	})
}
