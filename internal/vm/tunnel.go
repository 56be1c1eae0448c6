package vm

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/nebula/nebula/internal/agent/keepalive"
	"github.com/nebula/nebula/internal/agent/wire"
	"github.com/nebula/nebula/internal/agentclient"
	"github.com/nebula/nebula/internal/pause"
	"github.com/nebula/nebula/internal/splice"
)

const (
	// spares is how many connections are kept open ahead of need, so that a caller seldom waits for a handshake.
	spares = 4
	// handshakes keeps a burst below the number of strangers at which an agent starts to hang up on them.
	handshakes = 16
	// answerTimeout is how long the agent has to say whether the Pod listens.
	answerTimeout = 10 * time.Second
)

var errNoDirect = errors.New("the agent takes no direct connections")

// Tunnel is a providers.Tunnel and Accepter for an instance that a manager has bootstrapped. Each connection
// to the Pod has a TLS connection to itself, so none waits behind another's bytes or lost packets.
type Tunnel struct {
	// Tunnel carries the Pod's own calls, and everything for an agent that has no wire.Direct.
	agentclient.Tunnel
	locate func(context.Context) (string, error)
	config *tls.Config

	spare      chan *tls.Conn
	keepSpares func()
	handshakes chan struct{}
	indirect   atomic.Bool
}

// Tunnel returns one that works until ctx ends. locate returns the instance's IP address, and is asked before each handshake.
func (id Identity) Tunnel(ctx context.Context, locate func(context.Context) (string, error)) *Tunnel {
	roots := x509.NewCertPool()
	roots.AddCert(id.authority())
	t := &Tunnel{
		locate: locate, spare: make(chan *tls.Conn), handshakes: make(chan struct{}, handshakes),
		config: &tls.Config{MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{id.managerCertificate()}, RootCAs: roots, ServerName: agentName},
	}
	t.Tunnel = agentclient.NewTunnel(ctx, t.session)
	t.keepSpares = sync.OnceFunc(func() {
		for range spares {
			go t.keepSpare(ctx)
		}
	})
	return t
}

// Dial implements providers.Tunnel.
func (t *Tunnel) Dial(ctx context.Context, port int32) (io.ReadWriteCloser, error) {
	select {
	case conn := <-t.spare:
		// Any other failure may be that of a connection which died while it waited.
		if conn, err := ask(conn, port); err == nil || errors.Is(err, syscall.ECONNREFUSED) {
			return conn, err
		}
	default:
	}
	conn, err := t.direct(ctx)
	if errors.Is(err, errNoDirect) {
		return t.Tunnel.Dial(ctx, port)
	} else if err != nil {
		return nil, err
	}
	t.keepSpares()
	return ask(conn, port)
}

func ask(conn *tls.Conn, port int32) (io.ReadWriteCloser, error) {
	var answer [1]byte
	_ = conn.SetDeadline(time.Now().Add(answerTimeout))
	_, err := conn.Write(binary.BigEndian.AppendUint16(nil, uint16(port)))
	if err == nil {
		_, err = io.ReadFull(conn, answer[:])
	}
	if err == nil && answer[0] != wire.Connected {
		err = fmt.Errorf("port %d of the Pod: %w", port, syscall.ECONNREFUSED)
	}
	if err != nil {
		splice.Abort(conn)
		return nil, err
	}
	return conn, conn.SetDeadline(time.Time{})
}

func (t *Tunnel) keepSpare(ctx context.Context) {
	for ctx.Err() == nil {
		conn, err := t.direct(ctx)
		if err != nil {
			pause.For(ctx, handshakeTimeout)
			continue
		}
		select {
		case t.spare <- conn:
		case <-ctx.Done():
			conn.Close()
		}
	}
}

// direct leaves the connection with ordinary keep-alives, since a session's would also cut off a slow reader.
func (t *Tunnel) direct(ctx context.Context) (*tls.Conn, error) {
	if t.indirect.Load() {
		return nil, errNoDirect
	}
	conn, err := t.connect(ctx, wire.Direct)
	if err == nil && conn.ConnectionState().NegotiatedProtocol != wire.Direct {
		t.indirect.Store(true)
		conn.Close()
		return nil, errNoDirect
	}
	return conn, err
}

func (t *Tunnel) session(ctx context.Context) (io.ReadWriteCloser, error) {
	conn, err := t.connect(ctx, wire.GatewaySession)
	if err != nil {
		return nil, err
	}
	if err := keepalive.Enable(conn.NetConn()); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

func (t *Tunnel) connect(ctx context.Context, protocol string) (*tls.Conn, error) {
	address, err := t.locate(ctx)
	if err != nil {
		return nil, err
	}
	select {
	case t.handshakes <- struct{}{}:
		defer func() { <-t.handshakes }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: handshakeTimeout}, Config: t.config.Clone()}
	dialer.Config.NextProtos = []string{protocol}
	conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(address, strconv.Itoa(Port)))
	if err != nil {
		return nil, err
	}
	return conn.(*tls.Conn), nil
}
