package wire

import (
	"bytes"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
)

// Agents in the field speak these exact bytes, whatever becomes of the Go types.
func TestTheFirstVersionKeepsItsEncoding(t *testing.T) {
	g := NewWithT(t)
	var stream bytes.Buffer
	g.Expect(Send(NewFramer(&stream), KindRequest, Request{Version: 1, Op: OpStop, Grace: time.Second})).To(Succeed())
	g.Expect(stream.String()).To(Equal("\x01\x00\x00\x00\x2c" + `{"version":1,"op":"stop","grace":1000000000}`))
	g.Expect(Decode[Reply]([]byte(`{"version":9,"novelty":[],"revision":2,"exitCode":3,"status":{"phase":"Failed","interrupted":true}}`))).
		To(Equal(Reply{Version: 9, Revision: 2, ExitCode: 3, Status: &Status{Phase: "Failed", Interrupted: true}}))
}

func FuzzFrames(f *testing.F) {
	for _, seed := range []string{"\x01\x00\x00\x00\x02{}", "\x03\xff\xff\xff\xff", "\x03\x00\x00\x00\x09cut", "\x05\x00\x00\x00\x00\x05"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		g := NewWithT(t)
		var echo bytes.Buffer
		in, out := NewFramer(bytes.NewBuffer(input)), NewFramer(&echo)
		for {
			kind, payload, err := in.Next()
			if err != nil {
				g.Expect(string(input)).To(HavePrefix("%s", echo.String()))
				g.Expect(errors.Is(err, io.EOF)).To(Equal(echo.Len() == len(input)), "only whole frames end in EOF")
				return
			}
			if _, err := Decode[Request](payload); err != nil {
				g.Expect(err).To(MatchError("malformed wire.Request"))
			}
			g.Expect(out.Send(kind, payload)).To(Succeed())
		}
	})
}

// recorder is one end of a transport, and keeps the size of each write.
type recorder struct {
	*io.PipeReader
	out    io.Writer
	writes chan int
}

func (r recorder) Write(p []byte) (int, error) {
	r.writes <- len(p)
	return r.out.Write(p)
}

func TestSmallWritesAreGatheredAndLargeOnesSplit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewWithT(t)
		in, _ := io.Pipe()
		writes := make(chan int, 100)
		l := newLink(recorder{in, io.Discard, writes})
		defer l.Close()
		for range 50 {
			g.Expect(l.Write([]byte("ab"))).To(Equal(2))
		}
		g.Expect(<-writes).To(Equal(100))
		g.Expect(l.Write(make([]byte, MaxWrite+1))).To(Equal(MaxWrite + 1))
		g.Expect([]int{<-writes, <-writes}).To(Equal([]int{MaxWrite, 1}))
	})
}

// One test has both, because yamux keeps its timers in a pool that two bubbles cannot share.
func TestAnOpenStreamSaysNothingForADayAndThenSendsDataAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewWithT(t)
		managerIn, agentOut := io.Pipe()
		agentIn, managerOut := io.Pipe()
		writes := make(chan int, 1<<16)
		manager, err := Client(recorder{managerIn, managerOut, writes})
		g.Expect(err).NotTo(HaveOccurred())
		defer manager.Close()
		agent, err := Server(recorder{agentIn, agentOut, writes})
		g.Expect(err).NotTo(HaveOccurred())
		defer agent.Close()
		stream, err := manager.OpenStream()
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(agent.AcceptStream()).NotTo(BeNil())
		<-time.After(24 * time.Hour)
		g.Expect(writes).To(HaveLen(2), "one write opens the stream and one accepts it")
		g.Expect(manager.IsClosed()).To(BeFalse())

		for sent := 1; sent <= 3; sent++ {
			g.Expect(NewFramer(stream).Send(KindData, []byte("ping"))).To(Succeed())
			synctest.Wait()
			g.Expect(writes).To(HaveLen(2+sent), "with no time passed")
		}
	})
}
