package providers

import (
	"context"
	"io"
	"net/netip"
)

// Tunneler is a Driver whose Pods the gateway can reach. The gateway runs beside the manager, so all that it
// opens only reads the account: it launches, starts and tidies nothing.
type Tunneler interface {
	// OpenTunnels is Open for the gateway. The Config has no Home, and what it returns works until ctx ends.
	OpenTunnels(ctx context.Context, config Config) (Tunnels, error)
}

// Tunnels reaches the instances of one account.
type Tunnels interface {
	// To returns a tunnel that works until ctx ends. It calls nobody until it is used.
	To(ctx context.Context, ref Ref) Tunnel
}

// Tunnel carries connections to one Pod over the provider's authenticated channel.
type Tunnel interface {
	// Dial connects to a TCP port of the Pod. The connection outlives ctx, and has CloseWrite.
	Dial(ctx context.Context, port int32) (io.ReadWriteCloser, error)
}

// Accepter is a Tunnel that also carries the Pod's own calls. Its driver declares FeatureClusterAccess.
type Accepter interface {
	// Accept waits for the Pod to call one of its aliases for a Service, and returns the address that it called.
	// The connection is like Dial's. Any number of callers may wait, and each call goes to one of them.
	Accept(ctx context.Context) (io.ReadWriteCloser, netip.AddrPort, error)
}
