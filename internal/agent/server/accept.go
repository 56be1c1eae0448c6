package server

import (
	"context"
	"net/netip"

	"github.com/nebula/nebula/internal/agent/wire"
)

// Accepter is a Runtime that catches its Pod's calls to wire.ServiceAliases.
type Accepter interface {
	// Accept waits for one, and returns the address that was called.
	Accept(ctx context.Context) (Conn, netip.AddrPort, error)
}

func accept(c *call, accepter Accepter) error {
	// The stream is read from the start, because that is how a caller is heard to hang up.
	input := &awaited{ready: make(chan struct{})}
	go c.receive(input, nil)
	conn, called, err := accepter.Accept(c.ctx)
	if err != nil {
		return err
	}
	input.conn = conn
	close(input.ready)
	return c.carry(wire.Reply{Called: called}, conn)
}

// awaited is the input of a connection that is yet to come. Nothing is sent to it before.
type awaited struct {
	ready chan struct{}
	conn  Conn
}

func (a *awaited) Write(p []byte) (int, error) {
	<-a.ready
	return a.conn.Write(p)
}

func (a *awaited) Close() error {
	<-a.ready
	return a.conn.CloseWrite()
}
