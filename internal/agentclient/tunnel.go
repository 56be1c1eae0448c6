package agentclient

import (
	"context"
	"io"
	"net/netip"
	"sync"

	"github.com/nebula/nebula/internal/agent/wire"
)

// acceptVersion is the first that has wire.OpAccept.
const acceptVersion = 2

// Tunnel is a providers.Tunnel over a session, which it opens when it is first used.
type Tunnel struct {
	client func() *Client
}

// NewTunnel returns a Tunnel that works until ctx ends.
func NewTunnel(ctx context.Context, dial DialFunc) Tunnel {
	return Tunnel{client: sync.OnceValue(func() *Client {
		client := New(dial, nil)
		go client.Run(ctx)
		return client
	})}
}

// Dial implements providers.Tunnel.
func (t Tunnel) Dial(ctx context.Context, port int32) (io.ReadWriteCloser, error) {
	return t.client().Dial(ctx, port)
}

// Accept implements providers.Accepter. It is errors.ErrUnsupported where the agent supervises a process.
func (t Tunnel) Accept(ctx context.Context) (io.ReadWriteCloser, netip.AddrPort, error) {
	return t.client().carry(ctx, wire.Request{Version: acceptVersion, Op: wire.OpAccept})
}
