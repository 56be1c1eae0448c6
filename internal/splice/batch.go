package splice

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
)

// Batch goes beneath a TLS connection, and lets Join send many of its records with one system call.
func Batch(conn net.Conn) net.Conn { return &batch{Conn: conn} }

type batch struct {
	net.Conn
	// mu is needed because reading TLS may write too.
	mu      sync.Mutex
	holding bool
	held    []byte
}

// NetConn is for Abort.
func (b *batch) NetConn() net.Conn { return b.Conn }

func (b *batch) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.holding {
		return b.Conn.Write(p)
	}
	b.held = append(b.held, p...)
	return len(p), nil
}

func (b *batch) hold() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.holding = true
}

func (b *batch) flush() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, err := b.Conn.Write(b.held)
	b.holding, b.held = false, b.held[:0]
	return err
}

func write(to io.Writer, data []byte) error {
	var beneath *batch
	if secure, ok := to.(*tls.Conn); ok && len(data) > fullRecord {
		beneath, _ = secure.NetConn().(*batch)
	}
	if beneath == nil {
		_, err := to.Write(data)
		return err
	}
	beneath.hold()
	_, err := to.Write(data)
	return errors.Join(err, beneath.flush())
}
