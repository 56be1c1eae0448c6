package vm

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nebula/nebula/internal/agent/keepalive"
	"github.com/nebula/nebula/internal/agentclient"
)

const (
	// connectTimeout is short because a booting instance drops packets, and the next try may be answered.
	connectTimeout   = 5 * time.Second
	handshakeTimeout = 20 * time.Second
)

// ErrImpostor means that what answers at the address is not the instance.
var ErrImpostor = errors.New("the peer is not this instance")

// ProofRecord keeps, beyond the life of a manager, the one fact that cannot be derived: that the
// bootstrap proof has been used.
type ProofRecord interface {
	// Spent reports whether Spend has ever succeeded. It is asked only when a peer offers the proof.
	Spent(ctx context.Context) (bool, error)
	// Spend is called when the instance no longer needs the proof, before anything is entrusted to it.
	// Each dialer calls it until it succeeds once.
	Spend(ctx context.Context) error
}

// Dialer reaches the agent at an IP address, and first delivers the one at agentPath if the instance has none.
// It accepts the bootstrap proof until it has met the agent, or record says that an earlier dialer has. record may be nil.
func (id Identity) Dialer(address, agentPath string, record ProofRecord) agentclient.DialFunc {
	d := &dialer{id: id, address: net.JoinHostPort(address, strconv.Itoa(Port)), agentPath: agentPath, record: record}
	return d.dial
}

type dialer struct {
	id                 Identity
	address, agentPath string
	record             ProofRecord
	spent              atomic.Bool
}

func (d *dialer) dial(ctx context.Context) (io.ReadWriteCloser, error) {
	conn, peer, err := d.connect(ctx)
	if err != nil {
		return nil, err
	}
	if !d.id.certified(peer) {
		if err := d.bootstrap(ctx, conn, peer); err != nil {
			return nil, fmt.Errorf("delivering the agent to %s: %w", d.address, err)
		}
		if conn, peer, err = d.connect(ctx); err != nil {
			return nil, err
		}
		if !d.id.certified(peer) {
			conn.Close()
			return nil, fmt.Errorf("%w: %s did not use the certificate that it was given", ErrImpostor, d.address)
		}
	}
	if d.record != nil && !d.spent.Load() {
		if err := d.record.Spend(ctx); err != nil {
			conn.Close()
			return nil, fmt.Errorf("recording that the bootstrap proof is spent: %w", err)
		}
	}
	d.spent.Store(true)
	return conn, nil
}

// connect returns a connection, and a certificate whose key the peer holds but which the caller must judge.
func (d *dialer) connect(ctx context.Context) (*tls.Conn, *x509.Certificate, error) {
	raw, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, "tcp", d.address)
	if err != nil {
		return nil, nil, err
	}
	conn := tls.Client(raw, &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{d.id.managerCertificate()},
		// A new instance has only a certificate of its own making.
		InsecureSkipVerify: true,
	})
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	if err := errors.Join(keepalive.Enable(raw), conn.HandshakeContext(ctx)); err != nil {
		raw.Close()
		return nil, nil, fmt.Errorf("greeting %s: %w", d.address, err)
	}
	return conn, conn.ConnectionState().PeerCertificates[0], nil
}

// bootstrap trades the proof for a certificate and the agent, and closes conn. It is keeper.py's other half.
func (d *dialer) bootstrap(ctx context.Context, conn net.Conn, peer *x509.Certificate) error {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	if err := d.checkProof(ctx, conn, peer); err != nil {
		return err
	}
	certificate, err := d.id.certify(peer.PublicKey)
	if err != nil {
		return err
	}
	agent, err := os.Open(d.agentPath)
	if err != nil {
		return err
	}
	defer agent.Close()
	info, err := agent.Stat()
	if err != nil {
		return err
	}
	files := io.MultiReader(length(int64(len(certificate))), bytes.NewReader(certificate), length(info.Size()), agent)
	if _, err := io.Copy(conn, files); err != nil {
		return err
	}
	_, err = io.ReadFull(conn, make([]byte, 1))
	return err
}

func (d *dialer) checkProof(ctx context.Context, conn net.Conn, peer *x509.Certificate) error {
	spent := d.spent.Load()
	if !spent && d.record != nil {
		var err error
		if spent, err = d.record.Spent(ctx); err != nil {
			return fmt.Errorf("asking whether the bootstrap proof is spent: %w", err)
		}
	}
	if spent {
		return fmt.Errorf("%w: it has no certificate, and the bootstrap proof is spent", ErrImpostor)
	}
	answer := make([]byte, sha256.Size)
	if _, err := io.ReadFull(conn, answer); err != nil {
		return err
	}
	if !hmac.Equal(answer, hmacSHA256([]byte(d.id.proof()), peer.Raw)) {
		return fmt.Errorf("%w: its bootstrap proof is wrong", ErrImpostor)
	}
	return nil
}

func length(n int64) io.Reader { return bytes.NewReader(binary.BigEndian.AppendUint64(nil, uint64(n))) }
