package guest

import (
	"context"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/nebula/nebula/internal/agent/wire"
	"github.com/nebula/nebula/internal/vm"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/tests/clouds/ec2"
)

var proofInUserData = regexp.MustCompile(`'([0-9a-f]{64})' >proof`)

// machine is a guest behind the instance's side of the exchange in docs/agent.md, on a loopback address of its own.
type machine struct {
	*Guest
	ip    string
	proof []byte
	key   ed25519.PrivateKey
	// bootstrap is its own certificate, and issued the one that a manager gives it.
	bootstrap []byte
	issued    atomic.Pointer[pem.Block]
}

// BootMachine is for ec2.Options.
func (f *Fleet) BootMachine(_ context.Context, i ec2.Instance) (ec2.Machine, error) {
	proof := proofInUserData.FindSubmatch(i.UserData)
	if proof == nil {
		return nil, errors.New("the user data has no bootstrap proof")
	}
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	m := &machine{proof: proof[1], key: private}
	if m.bootstrap, err = x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private); err != nil {
		return nil, err
	}
	listener, err := f.listen()
	if err != nil {
		return nil, err
	}
	key, _ := providers.KeyFromTags(i.Tags)
	m.ip = listener.Addr().(*net.TCPAddr).IP.String()
	m.Guest = f.boot(&Guest{ID: i.ID, Provider: "aws", Key: key, Spot: i.Market == ec2.Spot})
	context.AfterFunc(m.life, func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go m.serve(conn)
		}
	}()
	return m, nil
}

// listen takes the next free address. The process's ID keeps two runs on one host out of each other's way.
func (f *Fleet) listen() (net.Listener, error) {
	for {
		f.mu.Lock()
		f.addresses++
		n := f.addresses
		f.mu.Unlock()
		listener, err := net.Listen("tcp", fmt.Sprintf("127.%d.%d.%d:%d", 100+os.Getpid()%150, n/250, n%250+1, vm.Port))
		if !errors.Is(err, syscall.EADDRINUSE) {
			return listener, err
		}
	}
}

func (m *machine) serve(raw net.Conn) {
	defer raw.Close()
	defer context.AfterFunc(m.life, func() { raw.Close() })()
	under := func(certificate []byte) net.Conn {
		return tls.Server(raw, &tls.Config{
			MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true,
			Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: m.key}},
		})
	}
	if issued := m.issued.Load(); issued != nil {
		_ = m.agent.Serve(m.life, under(issued.Bytes))
	} else {
		_ = m.trade(under(m.bootstrap)) // the manager tries again
	}
}

// trade gives the proof for a certificate and the agent.
func (m *machine) trade(conn net.Conn) error {
	answer := hmac.New(sha256.New, m.proof)
	answer.Write(m.bootstrap)
	if _, err := conn.Write(answer.Sum(nil)); err != nil {
		return err
	}
	var files [2][]byte
	for i := range files {
		var size uint64
		if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
			return err
		}
		files[i] = make([]byte, size)
		if _, err := io.ReadFull(conn, files[i]); err != nil {
			return err
		}
	}
	certificate, _ := pem.Decode(files[0])
	m.issued.Store(certificate)
	_, err := conn.Write([]byte{1})
	return err
}

func (m *machine) IP() string          { return m.ip }
func (*machine) Done() <-chan struct{} { return nil }
func (*machine) Console() string       { return "" }

func (m *machine) SpotNotice(at time.Time) {
	m.change(func() {
		if !m.status.Finished() {
			m.status.Notice = &wire.Notice{Reason: "SpotInterruption", Deadline: at}
		}
	})
}
