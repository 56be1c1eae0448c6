package sshd

import (
	"fmt"
	"io"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"github.com/nebula/nebula/internal/terminal"
)

// failed is the wait status of exit code 1.
const failed syscall.WaitStatus = 1 << 8

// start runs a command in a Unix session of its own, so that the end of the server is not the end of its background jobs.
func (s *session) start(cmd *exec.Cmd) error {
	cmd.Env, cmd.SysProcAttr = s.env, &syscall.SysProcAttr{Setsid: true, Setctty: s.tty != nil}
	start := s.startPiped
	if s.tty != nil {
		start = s.startInTerminal
	}
	wait, err := start(cmd)
	if err != nil {
		fmt.Fprintf(s.channel.Stderr(), "nebula: %v\r\n", err)
		return err
	}
	s.process = cmd.Process
	s.work = func() syscall.WaitStatus {
		if wait(); cmd.ProcessState == nil {
			return failed
		}
		return cmd.ProcessState.Sys().(syscall.WaitStatus)
	}
	return nil
}

// startPiped's wait lasts, as OpenSSH's does, until all that the command left behind has closed its output too.
func (s *session) startPiped(cmd *exec.Cmd) (wait func(), err error) {
	cmd.Stdout, cmd.Stderr = s.channel, s.channel.Stderr()
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	return func() {
		go func() {
			_, _ = io.Copy(stdin, s.channel)
			_ = stdin.Close()
		}()
		_ = cmd.Wait()
	}, cmd.Start()
}

// startInTerminal's wait ends with the command, though a background job may keep the terminal open.
func (s *session) startInTerminal(cmd *exec.Cmd) (wait func(), err error) {
	cmd.Stdin, cmd.Stdout, cmd.Stderr = s.tty, s.tty, s.tty
	return func() {
		go func() { _, _ = io.Copy(s.master, s.channel) }()
		shown := make(chan struct{})
		go func() {
			defer close(shown)
			_, _ = io.Copy(s.channel, s.master)
		}()
		_ = cmd.Wait()
		_ = s.master.SetReadDeadline(time.Now())
		<-shown
		_, _ = s.channel.Write(terminal.Unread(s.master))
	}, cmd.Start()
}

// exit tells the client how the session ended, and closes it.
func (s *session) exit(status syscall.WaitStatus) {
	_ = s.channel.CloseWrite()
	if status.Signaled() {
		name := strings.TrimPrefix(unix.SignalName(status.Signal()), "SIG")
		_, _ = s.channel.SendRequest("exit-signal", false, ssh.Marshal(exitSignal{Name: name, CoreDumped: status.CoreDump()}))
	} else {
		_, _ = s.channel.SendRequest("exit-status", false, ssh.Marshal(exitStatus{uint32(status.ExitStatus())}))
	}
	_ = s.channel.Close()
}
