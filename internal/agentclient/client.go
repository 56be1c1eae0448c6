// Package agentclient is the manager's side of the agent: one Client for each instance.
//
// A provider puts the binary in the instance, makes a Client whose DialFunc runs Command there, and
// keeps Run going for as long as the instance lives:
//
//	client := agentclient.New(dial, func() { events.WorkloadChanged(ref) })
//	go client.Run(ctx)
//
// Started that way, the agent runs one container, in the file system that it finds itself in. It cannot mount,
// so it empties and fills each mountPath in place: run it only in a root file system that belongs to the Pod.
//
// On a virtual machine the DialFunc comes from package vm, and the agent runs the whole Pod under a kubelet.
package agentclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nebula/nebula/internal/agent/wire"
	"github.com/nebula/nebula/providers"
)

// Binary is the name of the agent's executable in the manager's agent directory.
const Binary = "agent-linux-amd64"

const connectTimeout = 2 * time.Minute

// ErrDisconnected means that there is no session with the agent. It wraps the cause, such as the DialFunc's error.
var ErrDisconnected = errors.New("not connected to the agent")

// Command returns the command whose standard input and output lead to the agent. It starts the agent
// if need be, which outlives it and keeps its state in dir. Any number can run at once. The workload
// inherits the environment and working directory of the first, which should be the image's. It ends
// when its input does, and on failure says why on standard error.
func Command(binary, dir string) []string { return []string{binary, "connect", "--dir", dir} }

// DialFunc opens a transport to the agent. Its context lasts until the session ends, so streams may be
// tied to it, and is cancelled if connecting takes two minutes. The transport gets one Read and one Write
// at a time, no Write over 512 KiB, and none while idle; nothing probes it, so Read must fail when it is lost.
type DialFunc func(ctx context.Context) (io.ReadWriteCloser, error)

// Client talks to one agent. Its methods are those of providers.Workloads, FileUpdater, Attacher and Meter,
// and are safe for concurrent use. All but Status first do what Connect does.
type Client struct {
	dial     DialFunc
	onChange func()
	// wanted cuts Run's back-off short.
	wanted chan struct{}

	mu       sync.Mutex
	session  *yamux.Session
	status   wire.Status
	revision uint64
	// cause is why there is no session.
	cause error
	// settled is closed when the next attempt to connect has succeeded or failed.
	settled chan struct{}
}

// New returns a Client that does nothing until Run. onChange is called whenever Status has a new answer,
// which includes gaining and losing the session. It may be nil, may call Status, and must not block.
func New(dial DialFunc, onChange func()) *Client {
	if onChange == nil {
		onChange = func() {}
	}
	return &Client{
		dial: dial, onChange: onChange, wanted: make(chan struct{}, 1),
		cause: errors.New("still connecting"), settled: make(chan struct{}),
	}
}

// Run keeps a session open and the status current until ctx ends, reconnecting with a back-off of up
// to a minute. Call it once. Ending it ends every stream and leaves the workload running.
func (c *Client) Run(ctx context.Context) {
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.cause = context.Cause(ctx)
		close(c.settled)
	}()
	var retry backoff
	for ctx.Err() == nil {
		began := time.Now()
		connected := c.lose(c.watch(ctx))
		if connected && ctx.Err() == nil {
			c.onChange()
		}
		delay := retry.after(connected, time.Since(began))
		select {
		case <-ctx.Done():
		case <-c.wanted:
		case <-time.After(wait.Jitter(delay/2, 1)):
		}
	}
}

// Connect returns once there is a session, and so a Status. If there is none it has Run try at once,
// and returns ErrDisconnected if that attempt fails.
func (c *Client) Connect(ctx context.Context) error {
	_, err := c.connect(ctx)
	return err
}

// Status answers from memory, or with ErrDisconnected. Once Start or Stop has returned, it shows their effect.
func (c *Client) Status() (providers.Status, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.session == nil {
		return providers.Status{}, disconnected(c.cause)
	}
	s := c.status.DeepCopy()
	return providers.Status{
		Started: s.Started, Phase: s.Phase, Reason: s.Reason, Message: s.Message, Interrupted: s.Interrupted,
		InitContainers: s.InitContainers, Containers: s.Containers, Notice: (*providers.Notice)(s.Notice),
	}, nil
}

func disconnected(cause error) error { return fmt.Errorf("%w: %w", ErrDisconnected, cause) }

func (c *Client) connect(ctx context.Context) (*yamux.Session, error) {
	c.mu.Lock()
	session, settled := c.session, c.settled
	if session == nil {
		select {
		case c.wanted <- struct{}{}:
		default:
		}
	}
	c.mu.Unlock()
	if session != nil {
		return session, nil
	}
	select {
	case <-ctx.Done():
		return nil, disconnected(ctx.Err())
	case <-settled:
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.session == nil {
		return nil, disconnected(c.cause)
	}
	return c.session, nil
}

// watch holds one session, and returns why it ended.
func (c *Client) watch(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timeout := time.AfterFunc(connectTimeout, func() { cancel(errors.New("the agent did not answer")) })
	defer timeout.Stop()

	transport, err := c.dial(ctx)
	if err != nil {
		return err
	}
	session, err := wire.Client(transport)
	if err != nil {
		return errors.Join(err, transport.Close())
	}
	context.AfterFunc(ctx, func() { session.Close() })
	defer session.Close()

	call, err := open(ctx, session, wire.Request{Op: wire.OpWatch})
	if err != nil {
		return err
	}
	defer call.Close()
	for {
		reply, err := call.reply(nil, nil)
		if err != nil {
			return err
		}
		if reply.Status == nil {
			return errors.New("the agent sent no status")
		}
		if timeout.Stop() {
			c.gain(session, reply)
		} else {
			c.observe(session, reply)
		}
	}
}

func (c *Client) gain(session *yamux.Session, reply wire.Reply) {
	c.mu.Lock()
	c.session, c.status, c.revision = session, *reply.Status, reply.Revision
	c.settle()
	c.mu.Unlock()
	c.onChange()
}

// lose records why there is no session, and reports whether there was one.
func (c *Client) lose(cause error) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	connected := c.session != nil
	c.session, c.cause = nil, cause
	c.settle()
	return connected
}

// settle answers those who wait for a session.
func (c *Client) settle() {
	close(c.settled)
	c.settled = make(chan struct{})
	select {
	case <-c.wanted:
	default:
	}
}

// observe keeps the status in a reply, unless a newer one has overtaken it.
func (c *Client) observe(session *yamux.Session, reply wire.Reply) {
	c.mu.Lock()
	changed := false
	if reply.Status != nil && session == c.session && reply.Revision > c.revision {
		changed = !reflect.DeepEqual(c.status, *reply.Status)
		c.status, c.revision = *reply.Status, reply.Revision
	}
	c.mu.Unlock()
	if changed {
		c.onChange()
	}
}
