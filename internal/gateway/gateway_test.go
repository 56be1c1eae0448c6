package gateway

import (
	"context"
	"fmt"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

// echoes leads to Pods that say back what they hear, and never hang up.
type echoes struct{}

func (echoes) To(context.Context, providers.Ref) providers.Tunnel { return echoes{} }

func (echoes) Dial(context.Context, int32) (io.ReadWriteCloser, error) {
	near, far := net.Pipe()
	go func() { _, _ = io.Copy(far, far) }()
	return near, nil
}

func echo(conn net.Conn) error {
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	if _, err := conn.Write([]byte{0}); err != nil {
		return err
	}
	_, err := conn.Read(make([]byte, 1))
	return err
}

// serving returns a gateway with one target, a connection through it, and its address.
func serving(t *testing.T) (*Gateway, Target, net.Conn, string) {
	g := NewWithT(t)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	g.Expect(err).NotTo(HaveOccurred())
	port := free.Addr().(*net.TCPAddr).Port
	g.Expect(free.Close()).To(Succeed())

	gateway := New("127.0.0.1", logr.Discard())
	t.Cleanup(gateway.Close)
	target := Target{Account: &Account{Tunnels: echoes{}}, Routes: []v1alpha1.Route{{Port: 80, GatewayPort: int32(port)}}}
	g.Expect(gateway.Set("claim", target)).To(Succeed())
	address := fmt.Sprintf("127.0.0.1:%d", port)
	conn, err := net.Dial("tcp", address)
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { conn.Close() })
	g.Expect(echo(conn)).To(Succeed())
	return gateway, target, conn, address
}

func TestAConnectionOutlivesItsRouteAndCredentialsButNotItsInstance(t *testing.T) {
	g := NewWithT(t)
	gateway, target, conn, address := serving(t)
	target.Account, target.Routes = &Account{Tunnels: echoes{}}, nil
	g.Expect(gateway.Set("claim", target)).To(Succeed())
	g.Expect(echo(conn)).To(Succeed())
	g.Expect(net.Dial("tcp", address)).Error().To(MatchError(syscall.ECONNREFUSED))

	gateway.Remove("claim")
	g.Expect(conn.Read(make([]byte, 1))).Error().To(MatchError(syscall.ECONNRESET))
}

func TestAnotherInstanceOfTheSameNameResetsTheLastOnesConnections(t *testing.T) {
	g := NewWithT(t)
	gateway, target, conn, _ := serving(t)
	target.Ref.ID = "renewed"
	g.Expect(gateway.Set("claim", target)).To(Succeed())
	g.Expect(conn.Read(make([]byte, 1))).Error().To(MatchError(syscall.ECONNRESET))
}
