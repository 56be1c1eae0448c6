package wire

import (
	"io"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
)

const (
	// MaxWrite is the most that a session writes to its transport at once.
	MaxWrite = 512 << 10

	// linger is how long a write waits for others to join it, unless data comes.
	linger = 2 * time.Millisecond
	// window is how much of one stream may be in flight. It keeps a slow round trip from throttling a copy.
	window = 2 << 20
	// patience is how long a transport may stall, or leave a request unacknowledged, before it counts as lost.
	patience = 45 * time.Second
)

// Client opens the manager's end of a session. Closing the session closes the transport.
func Client(transport io.ReadWriteCloser) (*yamux.Session, error) {
	return yamux.Client(newLink(transport), config())
}

// Server opens the agent's end of a session. Closing the session closes the transport.
func Server(transport io.ReadWriteCloser) (*yamux.Session, error) {
	return yamux.Server(newLink(transport), config())
}

func config() *yamux.Config {
	c := yamux.DefaultConfig()
	// Each write can be a call to a cloud's API, so an idle session says nothing.
	c.EnableKeepAlive = false
	// The timeout would reset a finished stream whose reader is merely slow.
	c.StreamCloseTimeout = 0
	c.ConnectionWriteTimeout, c.StreamOpenTimeout = patience, patience
	c.MaxStreamWindowSize, c.LogOutput = window, io.Discard
	return c
}

// link gathers small writes to a transport. Closing it ends its reads and writes even if the
// transport's go on blocking, which yamux relies on.
type link struct {
	*io.PipeReader
	transport io.Closer

	mu      sync.Mutex
	changed *sync.Cond
	pending []byte
	// hurry is signalled when pending has data, which someone may be waiting to answer.
	hurry  chan struct{}
	closed bool
}

func newLink(transport io.ReadWriteCloser) *link {
	reader, writer := io.Pipe()
	l := &link{PipeReader: reader, transport: transport, hurry: make(chan struct{}, 1)}
	l.changed = sync.NewCond(&l.mu)
	go func() {
		_, err := io.Copy(writer, transport)
		writer.CloseWithError(err)
	}()
	go func() { writer.CloseWithError(l.flush(transport)) }()
	return l
}

func (l *link) Write(p []byte) (n int, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for n < len(p) {
		switch room := MaxWrite - len(l.pending); {
		case l.closed:
			return n, io.ErrClosedPipe
		case room == 0:
			l.changed.Wait()
		default:
			end := min(len(p), n+room)
			l.pending, n = append(l.pending, p[n:end]...), end
			l.changed.Broadcast()
		}
	}
	// yamux writes its own headers, which begin with a zero, apart from our frames.
	if len(p) > 0 && Kind(p[0]) == KindData && len(l.hurry) == 0 {
		l.hurry <- struct{}{}
	}
	return n, nil
}

func (l *link) flush(transport io.Writer) error {
	for {
		batch := l.take()
		if batch == nil {
			return io.ErrClosedPipe
		}
		if _, err := transport.Write(batch); err != nil {
			return err
		}
	}
}

// take waits for something to write, and returns nil once the link is closed.
func (l *link) take() []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.pending) == 0 && !l.closed {
		l.changed.Wait()
	}
	if len(l.pending) < maxData && !l.closed {
		l.mu.Unlock()
		select {
		case <-l.hurry:
		case <-time.After(linger):
		}
		l.mu.Lock()
	}
	if len(l.hurry) > 0 {
		<-l.hurry
	}
	if l.closed {
		return nil
	}
	batch := l.pending
	l.pending = nil
	l.changed.Broadcast()
	return batch
}

func (l *link) Close() error {
	l.mu.Lock()
	l.closed = true
	l.changed.Broadcast()
	l.mu.Unlock()
	l.PipeReader.Close()
	return l.transport.Close()
}
