package gateway

import (
	"context"
	"io"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/nebula/nebula/internal/splice"
	"github.com/nebula/nebula/providers"
)

const (
	// dialTimeout covers opening a provider's channel as well.
	dialTimeout = 30 * time.Second
	// accepters is how many of a Pod's own calls can be taken in one round trip.
	accepters = 8
)

// Account is one account's tunnels, under one version of its settings.
type Account struct {
	providers.Tunnels
	users sync.WaitGroup
}

// Wait returns when no target or connection uses the account. None may be given it meanwhile.
func (a *Account) Wait() { a.users.Wait() }

// instance is shared by the backends that a target has had, one for each version of its account.
type instance struct {
	exists context.Context
	gone   context.CancelFunc
}

func newInstance() *instance {
	exists, gone := context.WithCancel(context.Background())
	return &instance{exists: exists, gone: gone}
}

// backend is a target's tunnel.
type backend struct {
	Target
	*instance
	tunnel providers.Tunnel
	life   context.Context
	end    context.CancelFunc

	stopAccepting context.CancelFunc
	// users counts the connections, and those who wait for one.
	users sync.WaitGroup
	// complaints keeps a client that retries from flooding the log.
	complaints rate.Sometimes
}

func (g *Gateway) newBackend(target Target, to *instance) *backend {
	b := &backend{Target: target, instance: to, complaints: rate.Sometimes{Interval: 10 * time.Second}}
	b.life, b.end = context.WithCancel(to.exists)
	b.tunnel = target.Account.To(b.life, target.Ref)
	target.Account.users.Add(1)

	var accepting context.Context
	accepting, b.stopAccepting = context.WithCancel(g.accepting)
	context.AfterFunc(b.life, func() {
		b.stopAccepting()
		target.Account.users.Done()
	})
	if accepter, ok := b.tunnel.(providers.Accepter); ok && target.Resolve != nil {
		retries := rate.NewLimiter(1, 1)
		for range accepters {
			b.users.Go(func() { g.accept(accepting, b, accepter, retries) })
		}
	}
	return b
}

// retire ends a backend that has been replaced, after its last connection.
func (b *backend) retire() {
	b.stopAccepting()
	go func() {
		b.users.Wait()
		b.end()
	}()
}

// accept takes the Pod's own calls. The instance says only which address was called; Resolve decides whether that leads anywhere.
func (g *Gateway) accept(ctx context.Context, b *backend, accepter providers.Accepter, retries *rate.Limiter) {
	for ctx.Err() == nil {
		caller, called, err := accepter.Accept(ctx)
		if err != nil {
			g.log.V(1).Info("cannot take a Pod's calls yet", "pod", b.Pod, "reason", err.Error())
			_ = retries.Wait(ctx)
			continue
		}
		g.mu.Lock()
		g.carry(b, caller, func(ctx context.Context) (io.ReadWriteCloser, error) {
			address, err := b.Resolve(ctx, called)
			if err != nil {
				return nil, err
			}
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		})
		g.mu.Unlock()
	}
}

// carry joins a caller to what dial returns, in the background. It needs g.mu.
func (g *Gateway) carry(b *backend, caller io.ReadWriteCloser, dial func(context.Context) (io.ReadWriteCloser, error)) {
	g.open++
	b.users.Go(func() {
		defer func() {
			g.mu.Lock()
			defer g.mu.Unlock()
			g.open, g.active = g.open-1, time.Now()
		}()
		ctx, cancel := context.WithTimeout(b.life, dialTimeout)
		callee, err := dial(ctx)
		cancel()
		if err != nil {
			b.complaints.Do(func() { g.log.Info("refused a connection", "pod", b.Pod, "reason", err.Error()) })
			splice.Abort(caller)
			return
		}
		defer context.AfterFunc(b.life, func() {
			splice.Abort(caller)
			splice.Abort(callee)
		})()
		splice.Join(caller, callee)
	})
}
