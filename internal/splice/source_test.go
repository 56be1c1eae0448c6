package splice

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"io"
	"net"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
)

// halting stops for a second in the middle of each write.
type halting struct {
	net.Conn
	on     bool
	writes int
}

func (h *halting) Write(p []byte) (int, error) {
	if h.writes++; !h.on {
		return h.Conn.Write(p)
	}
	first, _ := h.Conn.Write(p[:len(p)/2])
	<-time.After(time.Second)
	second, err := h.Conn.Write(p[first:])
	return first + second, err
}

func TestRecordsTravelTogetherAndAPauseWithinOneLosesNothing(t *testing.T) {
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	synctest.Test(t, func(t *testing.T) {
		g := NewWithT(t)
		near, far := net.Pipe()
		defer near.Close()
		link := &halting{Conn: far}
		sender := tls.Server(Batch(link), &tls.Config{Certificates: certified.TLS.Certificates, DynamicRecordSizingDisabled: true})
		sent := make([]byte, smallBuffer+largeBuffer+3*fullRecord)
		_, _ = rand.Read(sent)
		go func() {
			_ = sender.Handshake()
			link.writes = 0
			_ = write(sender, sent[:len(sent)-2*fullRecord])
			link.on = true
			_, _ = sender.Write(sent[len(sent)-2*fullRecord:])
			sender.Close()
		}()

		var pieces [][]byte
		var err error
		for s := newSource(tls.Client(near, &tls.Config{InsecureSkipVerify: true})); err == nil; {
			var data []byte
			if data, err = s.next(); len(data) > 0 {
				pieces = append(pieces, bytes.Clone(data))
			}
		}
		g.Expect(err).To(MatchError(io.EOF))
		g.Expect(pieces).To(HaveExactElements(HaveLen(smallBuffer), HaveLen(largeBuffer), HaveLen(fullRecord), HaveLen(fullRecord), HaveLen(fullRecord)))
		g.Expect(bytes.Equal(bytes.Join(pieces, nil), sent)).To(BeTrue())
		synctest.Wait()
		g.Expect(link.writes).To(Equal(4), "one batch, two records and the end")
	})
}
