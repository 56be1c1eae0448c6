package sshd

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"github.com/nebula/nebula/internal/terminal"
)

var errRefused = errors.New("refused")

// session is one shell, command or SFTP server (RFC 4254, section 6).
type session struct {
	conn    *connection
	channel ssh.Channel
	env     []string
	// master and tty are nil unless the client asked for a terminal.
	master, tty *os.File
	stopAgent   func()

	started bool
	process *os.Process
	// work is what remains of a request once it has been answered, so that the exit status cannot overtake the answer.
	work func() syscall.WaitStatus
}

func (c *connection) serveSession(request ssh.NewChannel) {
	channel, requests, err := request.Accept()
	if err != nil {
		return
	}
	s := &session{conn: c, channel: channel, env: os.Environ()}
	defer s.hangUp()
	for request := range requests {
		_ = request.Reply(s.answer(request) == nil, nil)
		if work := s.work; work != nil {
			s.work, s.started = nil, true
			go func() { s.exit(work()) }()
		}
	}
}

// hangUp leaves it to the closed terminal or pipes to end the command, so that nohup and tmux work.
func (s *session) hangUp() {
	_, _ = s.master.Close(), s.tty.Close()
	if s.stopAgent != nil {
		s.stopAgent()
	}
}

func (s *session) answer(request *ssh.Request) error {
	switch request.Type {
	case "window-change":
		return with(request, s.resize)
	case "signal":
		return with(request, s.signal)
	}
	if s.started {
		return errRefused
	}
	switch request.Type {
	case "env":
		return with(request, s.setEnv)
	case "pty-req":
		return with(request, s.openTerminal)
	case "auth-agent-req@openssh.com":
		return s.forwardAgent()
	case "shell":
		// Not a login shell: Debian's and Alpine's /etc/profile would replace the image's PATH.
		return s.start(exec.Command(os.Getenv("SHELL")))
	case "exec":
		return with(request, func(command text) error { return s.start(exec.Command(os.Getenv("SHELL"), "-c", command.Value)) })
	case "subsystem":
		return with(request, s.startSubsystem)
	}
	return errRefused
}

// with decodes a request's payload for its handler.
func with[Payload any](request *ssh.Request, handle func(Payload) error) error {
	var payload Payload
	if err := ssh.Unmarshal(request.Payload, &payload); err != nil {
		return err
	}
	return handle(payload)
}

type (
	text            struct{ Value string }
	variable        struct{ Name, Value string }
	windowSize      struct{ Columns, Rows, Width, Height uint32 }
	terminalRequest struct {
		Term                         string
		Columns, Rows, Width, Height uint32
		Modes                        string
	}
	exitStatus struct{ Code uint32 }
	exitSignal struct {
		Name              string
		CoreDumped        bool
		Message, Language string
	}
)

func (s *session) setEnv(v variable) error {
	s.env = append(s.env, v.Name+"="+v.Value)
	return nil
}

func (s *session) openTerminal(want terminalRequest) (err error) {
	if s.master != nil {
		return errRefused
	}
	if s.master, s.tty, err = terminal.Open(); err != nil {
		return err
	}
	s.env = append(s.env, "TERM="+want.Term, "SSH_TTY="+s.tty.Name())
	return s.resize(windowSize{Columns: want.Columns, Rows: want.Rows})
}

func (s *session) resize(size windowSize) error {
	if s.master == nil {
		return errRefused
	}
	terminal.Resize(s.master, uint16(size.Columns), uint16(size.Rows))
	return nil
}

func (s *session) signal(name text) error {
	signal := unix.SignalNum("SIG" + name.Value)
	// The zero signal fails once the process has been reaped, and its number can be another's.
	if signal == 0 || s.process == nil || s.process.Signal(syscall.Signal(0)) != nil {
		return errRefused
	}
	return syscall.Kill(-s.process.Pid, signal)
}

func (s *session) forwardAgent() error {
	if s.stopAgent != nil {
		return errRefused
	}
	socket, stop, err := s.conn.forwardAgent()
	if err == nil {
		s.env, s.stopAgent = append(s.env, "SSH_AUTH_SOCK="+socket), stop
	}
	return err
}

func (s *session) startSubsystem(name text) error {
	if name.Value != "sftp" {
		return errRefused
	}
	server, err := sftp.NewServer(s.channel)
	if err != nil {
		return err
	}
	s.work = func() syscall.WaitStatus {
		if err := server.Serve(); err != nil && !errors.Is(err, io.EOF) {
			return failed
		}
		return 0
	}
	return nil
}
