package agentclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/nebula/nebula/internal/agent/wire"
	"github.com/nebula/nebula/providers"
)

// firstVersion is the version of every request that the first agent understands.
const firstVersion = 1

// call is one request and its stream. Read yields the data that the agent sends on it.
type call struct {
	ctx     context.Context
	session *yamux.Session
	stream  *yamux.Stream
	framer  *wire.Framer
	// detach keeps the end of ctx from ending the call.
	detach func() bool
	closed atomic.Bool
	// called is from the first reply.
	called netip.AddrPort

	unread  []byte
	readErr error
}

func open(ctx context.Context, session *yamux.Session, request wire.Request) (*call, error) {
	stream, err := session.OpenStream()
	if err != nil {
		return nil, disconnected(err)
	}
	c := &call{ctx: ctx, session: session, stream: stream, framer: wire.NewFramer(stream)}
	c.detach = context.AfterFunc(ctx, c.hangUp)
	request.Version = max(request.Version, firstVersion)
	if err := wire.Send(c.framer, wire.KindRequest, request); err != nil {
		c.Close()
		if errors.Is(err, wire.ErrTooLarge) {
			return nil, fmt.Errorf("%w: %w", providers.ErrInvalidRequest, err)
		}
		return nil, c.explain(err)
	}
	return c, nil
}

// reply waits for the next reply, and passes on the output that comes before it.
func (c *call) reply(stdout, stderr io.Writer) (wire.Reply, error) {
	for {
		kind, payload, err := c.framer.Next()
		switch {
		case err != nil:
			err = c.explain(err)
		case kind == wire.KindReply:
			return decodeReply(payload)
		case kind == wire.KindData && stdout != nil:
			_, err = stdout.Write(payload)
		case kind == wire.KindStderr && stderr != nil:
			_, err = stderr.Write(payload)
		}
		if err != nil {
			return wire.Reply{}, err
		}
	}
}

func decodeReply(payload []byte) (wire.Reply, error) {
	reply, err := wire.Decode[wire.Reply](payload)
	switch {
	case err != nil, reply.Error == nil:
		return reply, err
	case reply.Error.Code == wire.CodeInvalid:
		return reply, fmt.Errorf("%w: %w", providers.ErrInvalidRequest, reply.Error)
	case reply.Error.Code == wire.CodeUnsupported:
		return reply, fmt.Errorf("%w: %w", errors.ErrUnsupported, reply.Error)
	}
	return reply, reply.Error
}

func (c *call) Read(p []byte) (int, error) {
	for len(c.unread) == 0 && c.readErr == nil {
		kind, payload, err := c.framer.Next()
		switch {
		case err != nil:
			c.readErr = c.explain(err)
		case kind == wire.KindData:
			c.unread = payload
		case kind == wire.KindEOF:
			c.readErr = io.EOF
		case kind == wire.KindReply:
			_, c.readErr = decodeReply(payload)
		}
	}
	if len(c.unread) == 0 {
		return 0, c.readErr
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// explain says why the stream failed. It never returns io.EOF, so that nothing cut short looks complete.
func (c *call) explain(err error) error {
	switch {
	case c.ctx.Err() != nil:
		return context.Cause(c.ctx)
	case c.closed.Load():
		return net.ErrClosed
	case c.session.IsClosed():
		// A closed session tells its cause only here.
		if _, cause := c.session.AcceptStream(); cause != nil {
			err = cause
		}
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return disconnected(err)
}

// Close ends the call, and any Read or Write that is under way.
func (c *call) Close() error {
	c.detach()
	c.hangUp()
	return nil
}

func (c *call) hangUp() {
	c.closed.Store(true)
	_ = c.stream.SetDeadline(time.Now())
	c.stream.Close()
}
