package vm

import (
	"context"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"strconv"
	"sync"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/nebula/nebula/internal/agent/server"
)

// Dial reaches this process's loopback, as a kubelet's reaches the machine's.
func (idle) Dial(ctx context.Context, port int32) (server.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(int(port))))
	if err != nil {
		return nil, err
	}
	return conn.(*net.TCPConn), nil
}

// serveEcho answers each caller, once it has finished, with what it said.
func serveEcho(t *testing.T) (port int32, stop func()) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				said, _ := io.ReadAll(conn)
				_, _ = conn.Write(said)
			}()
		}
	}()
	return int32(listener.Addr().(*net.TCPAddr).Port), func() { listener.Close() }
}

func (in *instance) tunnel(id Identity) *Tunnel {
	return id.Tunnel(in.t.Context(), func(context.Context) (string, error) { return in.address, nil })
}

func echo(ctx context.Context, tunnel *Tunnel, port int32, text string) (string, error) {
	conn, err := tunnel.Dial(ctx, port)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	_, err = io.WriteString(conn, text)
	err = errors.Join(err, conn.(server.Conn).CloseWrite())
	answer, readErr := io.ReadAll(conn)
	return string(answer), errors.Join(err, readErr)
}

func TestATunnelReachesOnlyItsOwnInstanceAndOutlivesTheAgent(t *testing.T) {
	t.Parallel()
	id := identity("tunnel")
	in := launch(t, id, Options{})
	port, stop := serveEcho(t)
	tunnel := in.tunnel(id)
	in.Expect(tunnel.Dial(t.Context(), port)).Error().To(HaveOccurred(), "only a manager bootstraps")
	pid := in.reach(id)
	_, err := in.tunnel(identity("another")).Dial(t.Context(), port)
	in.Expect(errors.As(err, &x509.UnknownAuthorityError{})).To(BeTrue(), "%v", err)

	// More callers at once than the agent lets strangers wait.
	var burst sync.WaitGroup
	answers := make([]string, 100)
	for i := range answers {
		burst.Go(func() { answers[i], _ = echo(t.Context(), tunnel, port, "hello") })
	}
	burst.Wait()
	in.Expect(answers).To(HaveEach("hello"))

	in.Expect(syscall.Kill(pid, syscall.SIGKILL)).To(Succeed())
	in.Eventually(agentPID).WithArguments(t.Context(), id.Dialer(in.address, testAgent, nil)).ShouldNot(Equal(pid))
	in.Expect(echo(t.Context(), tunnel, port, "past dead spares")).To(Equal("past dead spares"))

	older := in.tunnel(id)
	older.indirect.Store(true)
	in.Expect(echo(t.Context(), older, port, "in a session")).To(Equal("in a session"))

	stop()
	in.Expect(tunnel.Dial(t.Context(), port)).Error().To(MatchError(syscall.ECONNREFUSED))
}
