package agentclient

import (
	"context"
	"fmt"
	"io"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	utilexec "k8s.io/client-go/util/exec"

	"github.com/nebula/nebula/internal/agent/wire"
	"github.com/nebula/nebula/providers"
)

// Logs streams a container's log until it ends, ctx ends or it is closed. A log that is cut short ends in an error.
func (c *Client) Logs(ctx context.Context, opts corev1.PodLogOptions) (io.ReadCloser, error) {
	return c.download(ctx, wire.Request{Op: wire.OpLogs, Logs: opts})
}

// ResourceMetrics returns what a kubelet serves at /metrics/resource. It is errors.ErrUnsupported from an agent that is too old to measure.
func (c *Client) ResourceMetrics(ctx context.Context) (io.ReadCloser, error) {
	return c.download(ctx, wire.Request{Op: wire.OpMetrics})
}

func (c *Client) download(ctx context.Context, request wire.Request) (io.ReadCloser, error) {
	call, err := c.accepted(ctx, request)
	if err != nil {
		return nil, err
	}
	return call, nil
}

// Dial connects to a TCP port on the instance's loopback. The connection has CloseWrite, and outlives ctx.
func (c *Client) Dial(ctx context.Context, port int32) (io.ReadWriteCloser, error) {
	conn, _, err := c.carry(ctx, wire.Request{Op: wire.OpDial, Port: port})
	return conn, err
}

// carry makes a request that is answered with a connection.
func (c *Client) carry(ctx context.Context, request wire.Request) (io.ReadWriteCloser, netip.AddrPort, error) {
	call, err := c.accepted(ctx, request)
	if err != nil {
		return nil, netip.AddrPort{}, err
	}
	if !call.detach() {
		return nil, netip.AddrPort{}, context.Cause(ctx)
	}
	call.ctx = context.WithoutCancel(ctx)
	return connection{call, call.framer.Writer(wire.KindData)}, call.called, nil
}

type connection struct {
	*call
	io.Writer
}

func (c connection) CloseWrite() error { return c.framer.Send(wire.KindEOF, nil) }

// Exec runs a command until it ends, or kills it when ctx does. A non-zero exit is a k8s.io/client-go/util/exec.ExitError.
func (c *Client) Exec(ctx context.Context, container string, command []string, streams providers.Streams) error {
	return c.interact(ctx, wire.OpExec, wire.Process{Container: container, Command: command}, streams)
}

// Attach joins a container's own streams. It is errors.ErrUnsupported where the agent supervises a process.
func (c *Client) Attach(ctx context.Context, container string, streams providers.Streams) error {
	return c.interact(ctx, wire.OpAttach, wire.Process{Container: container}, streams)
}

func (c *Client) interact(ctx context.Context, op wire.Op, process wire.Process, streams providers.Streams) error {
	session, err := c.connect(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	process.Stdin, process.Stdout, process.Stderr = streams.Stdin != nil, streams.Stdout != nil, streams.Stderr != nil
	process.TTY = streams.TTY
	call, err := open(ctx, session, wire.Request{Op: op, Process: process})
	if err != nil {
		return err
	}
	defer call.Close()
	if streams.Resize != nil {
		go sendSizes(ctx, call.framer, streams.Resize)
	}
	if streams.Stdin != nil {
		go func() {
			// Input that fails has ended too, and a stream that fails is noticed by its reader.
			_, _ = io.Copy(call.framer.Writer(wire.KindData), streams.Stdin)
			_ = call.framer.Send(wire.KindEOF, nil)
		}()
	}

	reply, err := call.reply(streams.Stdout, streams.Stderr)
	if err != nil && reply.Error == nil && process.Stdin {
		call.cancel()
	}
	if err == nil && reply.ExitCode != 0 {
		return utilexec.CodeExitError{Err: fmt.Errorf("command terminated with exit code %d", reply.ExitCode), Code: reply.ExitCode}
	}
	return err
}

// cancel ends the call from another stream, since closing its own would queue behind unread input.
func (c *call) cancel() {
	if other, err := open(context.WithoutCancel(c.ctx), c.session, wire.Request{Op: wire.OpCancel, Stream: c.stream.StreamID()}); err == nil {
		other.Close()
	}
}

func sendSizes(ctx context.Context, framer *wire.Framer, sizes <-chan providers.TerminalSize) {
	for {
		select {
		case <-ctx.Done():
			return
		case size, ok := <-sizes:
			if !ok || wire.Send(framer, wire.KindResize, wire.Size(size)) != nil {
				return
			}
		}
	}
}
