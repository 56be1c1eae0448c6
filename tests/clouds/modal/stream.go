package modal

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"
)

// stream is a sequence of bytes that grows until it is closed.
type stream struct {
	mu sync.Mutex
	// data begins at offset dropped.
	data    []byte
	dropped uint64
	done    bool
	changed chan struct{}
}

const chunkSize = 256 << 10

func newStream() *stream { return &stream{changed: make(chan struct{})} }

func (s *stream) Write(data []byte) (int, error) {
	size, _ := s.state()
	return len(data), s.writeAt(size, data)
}

// writeAt skips what an earlier attempt has already written.
func (s *stream) writeAt(offset uint64, data []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	size := s.dropped + uint64(len(s.data))
	switch {
	case offset > size:
		return fmt.Errorf("offset %d is beyond the %d bytes written so far", offset, size)
	case offset+uint64(len(data)) <= size:
		return nil
	case s.done:
		return io.ErrClosedPipe
	}
	s.data = append(s.data, data[size-offset:]...)
	close(s.changed)
	s.changed = make(chan struct{})
	return nil
}

func (s *stream) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.done {
		s.done = true
		close(s.changed)
	}
}

func (s *stream) state() (size uint64, done bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.dropped + uint64(len(s.data)), s.done
}

// follow hands over everything from offset on, until the stream or ctx ends.
func (s *stream) follow(ctx context.Context, offset uint64, send func(offset uint64, data []byte) error) error {
	for {
		s.mu.Lock()
		rest := s.data[min(offset-s.dropped, uint64(len(s.data))):]
		done, changed := s.done, s.changed
		s.mu.Unlock()
		if len(rest) > 0 {
			chunk := rest[:min(len(rest), chunkSize)]
			if err := send(offset, chunk); err != nil {
				return err
			}
			offset += uint64(len(chunk))
			continue
		}
		if done {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// copyTo moves the stream to its only reader, keeping nothing. If the reader goes away, the stream closes.
func (s *stream) copyTo(w io.Writer) {
	defer s.close()
	_ = s.follow(context.Background(), 0, func(_ uint64, data []byte) error {
		_, err := w.Write(data)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.dropped += uint64(len(data))
		if s.data = s.data[len(data):]; len(s.data) == 0 {
			s.data = nil
		}
		return err
	})
}

// fill reads a file, if there is one, to its end, and closes both.
func (s *stream) fill(f *os.File) {
	if f != nil {
		_, _ = io.Copy(s, f)
		// Output that nobody wants must not block the command, or kill it.
		_, _ = io.Copy(io.Discard, f)
		_ = f.Close()
	}
	s.close()
}
