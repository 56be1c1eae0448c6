package server

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/nebula/nebula/internal/agent/wire"
)

// calls are the requests of one session that are under way.
type calls struct {
	mu      sync.Mutex
	cancels map[uint32]context.CancelFunc
}

// call is one request and its stream.
type call struct {
	ctx    context.Context
	cancel context.CancelFunc
	peers  *calls
	stream *yamux.Stream
	framer *wire.Framer
}

func (all *calls) begin(ctx context.Context, stream *yamux.Stream) *call {
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { _ = stream.SetDeadline(time.Now()) })
	all.mu.Lock()
	defer all.mu.Unlock()
	all.cancels[stream.StreamID()] = cancel
	return &call{ctx: ctx, cancel: cancel, peers: all, stream: stream, framer: wire.NewFramer(stream)}
}

func (all *calls) cancel(stream uint32) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if cancel, ok := all.cancels[stream]; ok {
		cancel()
		delete(all.cancels, stream)
	}
}

func (c *call) end() {
	c.peers.cancel(c.stream.StreamID())
	c.stream.Close()
}

func (c *call) request() (wire.Request, error) {
	kind, payload, err := c.framer.Next()
	if err != nil {
		return wire.Request{}, err
	}
	if kind != wire.KindRequest {
		return wire.Request{}, errors.New("a stream must begin with a request")
	}
	return wire.Decode[wire.Request](payload)
}

// reply sends a reply, unless nobody waits for one.
func (c *call) reply(reply wire.Reply, err error) {
	reply.Version, reply.Error = wire.Version, wire.ErrorOf(err)
	if c.ctx.Err() == nil && wire.Send(c.framer, wire.KindReply, reply) != nil {
		c.cancel()
	}
}

// pour accepts the request and sends all that source yields.
func (c *call) pour(accepted wire.Reply, source io.Reader) error {
	c.reply(accepted, nil)
	if _, err := io.Copy(c.framer.Writer(wire.KindData), source); err != nil {
		return err
	}
	return c.framer.Send(wire.KindEOF, nil)
}

// carry pours a connection, and closes it when the caller hangs up.
func (c *call) carry(accepted wire.Reply, conn Conn) error {
	context.AfterFunc(c.ctx, func() { conn.Close() })
	if err := c.pour(accepted, conn); err != nil {
		return err
	}
	// The other direction may still be open.
	<-c.ctx.Done()
	return nil
}

// receive passes on what the caller sends, and cancels the call when the caller hangs up.
func (c *call) receive(input io.WriteCloser, sizes chan wire.Size) {
	defer c.cancel()
	for {
		kind, payload, err := c.framer.Next()
		switch {
		case err != nil:
			return
		case kind == wire.KindData && input != nil:
			// A process may close its input and carry on.
			_, _ = input.Write(payload)
		case kind == wire.KindEOF && input != nil:
			input.Close()
		case kind == wire.KindResize && sizes != nil:
			if size, err := wire.Decode[wire.Size](payload); err == nil {
				// Only the newest size matters.
				select {
				case <-sizes:
				default:
				}
				sizes <- size
			}
		}
	}
}

func (c *call) streams(process wire.Process) wire.Streams {
	sizes := make(chan wire.Size, 1)
	streams := wire.Streams{TTY: process.TTY, Resize: sizes}
	var input io.WriteCloser
	if process.Stdin {
		reader, writer := io.Pipe()
		context.AfterFunc(c.ctx, func() { reader.Close() })
		streams.Stdin, input = reader, writer
	}
	if process.Stdout {
		streams.Stdout = c.framer.Writer(wire.KindData)
	}
	if process.Stderr {
		streams.Stderr = c.framer.Writer(wire.KindStderr)
	}
	go c.receive(input, sizes)
	return streams
}
