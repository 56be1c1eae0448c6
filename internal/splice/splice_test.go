package splice

import (
	"io"
	"net"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
)

// joined returns the two outer ends of two connections that are joined, and a channel that is closed when Join has returned.
func joined(t *testing.T) (client, server *net.TCPConn, done chan struct{}) {
	g := NewWithT(t)
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	g.Expect(err).NotTo(HaveOccurred())
	defer listener.Close()
	pair := func() (outer, inner *net.TCPConn) {
		outer, err := net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
		g.Expect(err).NotTo(HaveOccurred())
		t.Cleanup(func() { outer.Close() })
		inner, err = listener.AcceptTCP()
		g.Expect(err).NotTo(HaveOccurred())
		return outer, inner
	}
	client, a := pair()
	server, b := pair()
	done = make(chan struct{})
	go func() {
		defer close(done)
		Join(a, b)
	}()
	return client, server, done
}

func TestAnAnswerMayFollowTheEndOfItsRequest(t *testing.T) {
	g := NewWithT(t)
	client, server, done := joined(t)
	g.Expect(io.WriteString(client, "question")).Error().NotTo(HaveOccurred())
	g.Expect(client.CloseWrite()).To(Succeed())
	g.Expect(io.ReadAll(server)).To(BeEquivalentTo("question"))
	g.Expect(io.WriteString(server, "answer")).Error().NotTo(HaveOccurred())
	g.Expect(server.Close()).To(Succeed())
	g.Expect(io.ReadAll(client)).To(BeEquivalentTo("answer"))
	<-done
}

func TestWhatIsCutShortDoesNotLookComplete(t *testing.T) {
	client, server, done := joined(t)
	Abort(server)
	_, err := io.ReadAll(client)
	NewWithT(t).Expect(err).To(MatchError(syscall.ECONNRESET))
	<-done
}

func TestAStreamEndsWhenItsReaderHasGone(t *testing.T) {
	client, server, done := joined(t)
	client.Close()
	var err error
	for err == nil {
		_, err = server.Write(make([]byte, 1<<20))
	}
	NewWithT(t).Expect(err).To(Or(MatchError(syscall.ECONNRESET), MatchError(syscall.EPIPE)))
	<-done
}
