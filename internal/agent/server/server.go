// Package server answers the manager's requests on behalf of a Runtime.
package server

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/internal/agent/wire"
)

// Runtime runs one Pod. Its methods keep the promises of providers.Workloads, and their errors hold no secrets.
type Runtime interface {
	Start(ctx context.Context, workload wire.Workload) error
	// Status returns the status, and a channel that is closed when it is out of date.
	Status() (wire.Status, <-chan struct{})
	Stop(ctx context.Context, grace time.Duration) error
	UpdateFiles(ctx context.Context, files map[string][]wire.File) error
	// Logs returns a log whose Read ends when ctx does.
	Logs(ctx context.Context, opts corev1.PodLogOptions) (io.ReadCloser, error)
	Exec(ctx context.Context, container string, command []string, streams wire.Streams) (exitCode int, err error)
	Dial(ctx context.Context, port int32) (Conn, error)
}

// Attacher is a Runtime that can join a container's own standard streams.
type Attacher interface {
	Attach(ctx context.Context, container string, streams wire.Streams) error
}

// Meter is a Runtime that measures what its Pod uses.
type Meter interface {
	// ResourceMetrics returns what a kubelet serves at /metrics/resource.
	ResourceMetrics(ctx context.Context) (io.ReadCloser, error)
}

// Conn is a connection that can be half-closed.
type Conn interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Server serves any number of sessions. It trusts them: authentication is the transport's job.
type Server struct {
	runtime Runtime

	mu       sync.Mutex
	revision uint64
}

// New returns a Server for runtime.
func New(runtime Runtime) *Server { return &Server{runtime: runtime} }

// Serve answers one session's requests until the transport or ctx ends, and closes the transport.
func (s *Server) Serve(ctx context.Context, transport io.ReadWriteCloser) error {
	session, err := wire.Server(transport)
	if err != nil {
		return errors.Join(err, transport.Close())
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { session.Close() })

	active := &calls{cancels: map[uint32]context.CancelFunc{}}
	for {
		stream, err := session.AcceptStream()
		if errors.Is(err, io.EOF) || errors.Is(err, yamux.ErrSessionShutdown) {
			return nil
		} else if err != nil {
			return err
		}
		call := active.begin(ctx, stream)
		go func() {
			defer call.end()
			if request, err := call.request(); err != nil {
				call.reply(wire.Reply{}, err)
			} else {
				call.reply(s.answer(call, request))
			}
		}()
	}
}

// answer carries out a request and returns its last reply.
func (s *Server) answer(c *call, request wire.Request) (wire.Reply, error) {
	if request.Version > wire.Version {
		return wire.Reply{}, wire.Errorf(wire.CodeUnsupported,
			"this Pod's agent speaks version %d and the request needs %d; recreate the Pod", wire.Version, request.Version)
	}
	switch request.Op {
	case wire.OpWatch:
		return wire.Reply{}, s.watch(c)
	case wire.OpStart:
		return s.withStatus(s.runtime.Start(c.ctx, request.Workload))
	case wire.OpStop:
		return s.withStatus(s.runtime.Stop(c.ctx, request.Grace))
	case wire.OpUpdateFiles:
		return wire.Reply{}, s.runtime.UpdateFiles(c.ctx, request.Files)
	case wire.OpLogs:
		return wire.Reply{}, download(c, func(ctx context.Context) (io.ReadCloser, error) { return s.runtime.Logs(ctx, request.Logs) })
	case wire.OpExec:
		code, err := s.runtime.Exec(c.ctx, request.Process.Container, request.Process.Command, c.streams(request.Process))
		return wire.Reply{ExitCode: code}, err
	case wire.OpAttach:
		if attacher, ok := s.runtime.(Attacher); ok {
			return wire.Reply{}, attacher.Attach(c.ctx, request.Process.Container, c.streams(request.Process))
		}
	case wire.OpMetrics:
		if meter, ok := s.runtime.(Meter); ok {
			return wire.Reply{}, download(c, meter.ResourceMetrics)
		}
	case wire.OpDial:
		return wire.Reply{}, s.dial(c, request.Port)
	case wire.OpAccept:
		if accepter, ok := s.runtime.(Accepter); ok {
			return wire.Reply{}, accept(c, accepter)
		}
	case wire.OpCancel:
		c.peers.cancel(request.Stream)
		return wire.Reply{}, nil
	}
	return wire.Reply{}, wire.Errorf(wire.CodeUnsupported, "this Pod's agent cannot %s", request.Op)
}

func (s *Server) status() (wire.Reply, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	status, stale := s.runtime.Status()
	s.revision++
	return wire.Reply{Status: &status, Revision: s.revision}, stale
}

func (s *Server) withStatus(err error) (wire.Reply, error) {
	reply, _ := s.status()
	return reply, err
}

func (s *Server) watch(c *call) error {
	go c.receive(nil, nil)
	for {
		reply, stale := s.status()
		c.reply(reply, nil)
		select {
		case <-c.ctx.Done():
			return c.ctx.Err()
		case <-stale:
		}
	}
}

func download(c *call, open func(context.Context) (io.ReadCloser, error)) error {
	go c.receive(nil, nil)
	source, err := open(c.ctx)
	if err != nil {
		return err
	}
	defer source.Close()
	return c.pour(wire.Reply{}, source)
}

func (s *Server) dial(c *call, port int32) error {
	conn, err := s.runtime.Dial(c.ctx, port)
	if err != nil {
		return err
	}
	go c.receive(halfCloser{conn}, nil)
	return c.carry(wire.Reply{}, conn)
}

type halfCloser struct{ Conn }

func (h halfCloser) Close() error { return h.CloseWrite() }
