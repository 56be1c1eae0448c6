package supervisor

import (
	"errors"
	"io"
	"os"
	"time"

	"github.com/nebula/nebula/internal/agent/wire"
	"github.com/nebula/nebula/internal/terminal"
)

// drainTime is how long a dead process's output may stay silent before the rest counts as someone else's.
const drainTime = time.Second

// stdio is the standard streams of a process: its ends and the agent's.
type stdio struct {
	child [3]*os.File
	// With a terminal, in and out are its one master and err is nil.
	in, out, err *os.File
	terminal     bool
}

func openPipes() (*stdio, error) {
	s := &stdio{}
	var errs [3]error
	s.child[0], s.in, errs[0] = os.Pipe()
	s.out, s.child[1], errs[1] = os.Pipe()
	s.err, s.child[2], errs[2] = os.Pipe()
	if err := errors.Join(errs[:]...); err != nil {
		s.closeChild()
		s.close()
		return nil, err
	}
	return s, nil
}

func openTerminal() (*stdio, error) {
	master, tty, err := terminal.Open()
	if err != nil {
		return nil, err
	}
	return &stdio{child: [3]*os.File{tty, tty, tty}, in: master, out: master, terminal: true}, nil
}

func (s *stdio) closeChild() {
	for _, file := range s.child {
		file.Close()
	}
}

func (s *stdio) close() {
	s.in.Close()
	s.out.Close()
	s.err.Close()
}

// feed copies input to the process and then tells it that there is no more.
func (s *stdio) feed(input io.Reader) {
	if input != nil {
		_, _ = io.Copy(s.in, input)
	}
	if !s.terminal {
		s.in.Close()
	} else if input != nil {
		const endOfTransmission = "\x04"
		_, _ = s.in.WriteString(endOfTransmission)
	}
}

func (s *stdio) resize(size wire.Size) { terminal.Resize(s.out, size.Width, size.Height) }

// output reads what a process writes, to the end even if a process that it left behind keeps the file open.
type output struct {
	file    *os.File
	process *child
}

func outputOf(process *child, file *os.File) output {
	go func() {
		<-process.exited
		_ = file.SetReadDeadline(time.Now().Add(drainTime))
	}()
	return output{file, process}
}

func (o output) Read(p []byte) (int, error) {
	if o.process.done() {
		_ = o.file.SetReadDeadline(time.Now().Add(drainTime))
	}
	return o.file.Read(p)
}

// release closes the file once nothing writes to it, so that a background process does not die of SIGPIPE.
func (o output) release() {
	<-o.process.exited
	for {
		_ = o.file.SetReadDeadline(time.Time{})
		if _, err := io.Copy(io.Discard, o.file); !errors.Is(err, os.ErrDeadlineExceeded) {
			o.file.Close()
			return
		}
	}
}
