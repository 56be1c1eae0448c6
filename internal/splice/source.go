package splice

import (
	"crypto/tls"
	"errors"
	"io"
	"os"
	"time"
)

const (
	// Only a connection that has filled a small buffer gets a large one.
	smallBuffer, largeBuffer = 32 << 10, 256 << 10
	// fullRecord is the most that one read of TLS gives.
	fullRecord = 16 << 10
	// gatherTime is the longest that a full record waits for those behind it.
	gatherTime = 500 * time.Microsecond
)

// source reads in large pieces, since each write costs a trip through the node's NAT, whatever its size.
type source struct {
	from   io.Reader
	buffer []byte
	filled bool
}

func newSource(from io.Reader) *source {
	return &source{from: from, buffer: make([]byte, smallBuffer)}
}

// next is like Read. Its data lasts until the next call.
func (s *source) next() ([]byte, error) {
	if s.filled && len(s.buffer) < largeBuffer {
		s.buffer = make([]byte, largeBuffer)
	}
	n, err := s.from.Read(s.buffer)
	if secure, ok := s.from.(*tls.Conn); ok && err == nil && n == fullRecord {
		n, err = gather(secure, s.buffer, n)
	}
	s.filled = n == len(s.buffer)
	return s.buffer[:n], err
}

// gather fills a buffer, which has n bytes, with what arrives at once. A read of TLS that times out loses nothing.
func gather(conn *tls.Conn, buffer []byte, n int) (_ int, err error) {
	_ = conn.SetReadDeadline(time.Now().Add(gatherTime))
	for err == nil && n < len(buffer) {
		var more int
		more, err = conn.Read(buffer[n:])
		n += more
	}
	_ = conn.SetReadDeadline(time.Time{})
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return n, nil
	}
	return n, err
}
