package host

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/nebula/nebula/internal/agent/keepalive"
	"github.com/nebula/nebula/internal/agent/server"
	"github.com/nebula/nebula/internal/agent/wire"
	"github.com/nebula/nebula/internal/pause"
	"github.com/nebula/nebula/internal/splice"
)

// The files that the agent shares with the keeper.
const (
	authorityName   = "authority.pem"
	certificateName = "agent.pem"
	keyName         = "key.pem"
	// contactName was last modified when a manager was last connected. The keeper powers off once that is long ago.
	contactName = "contact"
)

const (
	// maxStrangers bounds the memory that callers can take before they have shown a certificate.
	maxStrangers     = 32
	handshakeTimeout = 10 * time.Second
	contactInterval  = time.Second
)

func loadTLS(dir string) (*tls.Config, error) {
	certificate, err := tls.LoadX509KeyPair(filepath.Join(dir, certificateName), filepath.Join(dir, keyName))
	if err != nil {
		return nil, err
	}
	authority, err := os.ReadFile(filepath.Join(dir, authorityName))
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(authority) {
		return nil, errors.New(authorityName + " holds no certificate")
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{certificate},
		ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: pool, SessionTicketsDisabled: true, NextProtos: []string{wire.Direct, wire.GatewaySession},
	}, nil
}

// door lets the manager and the gateway through, and nobody else.
type door struct {
	config  *tls.Config
	runtime server.Runtime
	server  *server.Server
	contact string

	mu        sync.Mutex
	strangers []net.Conn
}

func (d *door) serve(ctx context.Context, listener net.Listener) {
	context.AfterFunc(ctx, func() { listener.Close() })
	for ctx.Err() == nil {
		raw, err := listener.Accept()
		if err != nil {
			// Out of files, most likely, which passes.
			pause.For(ctx, time.Second)
			continue
		}
		d.admit(raw)
		go d.session(ctx, raw)
	}
}

// admit always hears a new caller. The busiest address makes room, so that a flood pushes out only itself.
func (d *door) admit(raw net.Conn) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.strangers = append(d.strangers, raw); len(d.strangers) <= maxStrangers {
		return
	}
	calls := map[string]int{}
	for _, conn := range d.strangers {
		calls[origin(conn)]++
	}
	oldest := slices.MaxFunc(d.strangers, func(a, b net.Conn) int { return calls[origin(a)] - calls[origin(b)] })
	oldest.Close()
	d.strangers = slices.DeleteFunc(d.strangers, func(other net.Conn) bool { return other == oldest })
}

func origin(conn net.Conn) string {
	address, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
	return address
}

func (d *door) authenticate(ctx context.Context, raw net.Conn) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	conn := tls.Server(splice.Batch(raw), d.config)
	err := conn.HandshakeContext(ctx)

	d.mu.Lock()
	defer d.mu.Unlock()
	d.strangers = slices.DeleteFunc(d.strangers, func(other net.Conn) bool { return other == raw })
	return conn, err
}

func (d *door) session(ctx context.Context, raw net.Conn) {
	defer raw.Close()
	conn, err := d.authenticate(ctx, raw)
	if err != nil {
		// Logging this would let anyone on the Internet fill the disk.
		return
	}
	protocol := conn.ConnectionState().NegotiatedProtocol
	if protocol == wire.Direct {
		d.direct(ctx, conn)
		return
	}
	if err := keepalive.Enable(raw); err != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if protocol != wire.GatewaySession {
		go d.keepContact(ctx)
	}
	if err := d.server.Serve(ctx, conn); err != nil {
		slog.Info("A session ended", "cause", err)
	}
}

func (d *door) keepContact(ctx context.Context) {
	for ok := true; ok; ok = pause.For(ctx, contactInterval) {
		if err := touch(d.contact); err != nil {
			slog.Error("Cannot record that the manager is here", "cause", err)
		}
	}
}

// touch needs no free space once the file exists, so a workload that fills the disk does not end its instance.
func touch(path string) error {
	now := time.Now()
	if err := os.Chtimes(path, now, now); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return os.WriteFile(path, nil, 0o600)
}
