package modal

import (
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"github.com/creack/pty"
	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
)

// process is a command whose streams can be resumed at any offset.
type process struct {
	stdin, stdout, stderr *stream
	// exited closes when the command has ended. From then on code and signal are fixed.
	exited       chan struct{}
	code, signal int32
	// drained closes when its output has ended too.
	drained chan struct{}
	pid     int
}

func newProcess() *process {
	return &process{
		stdin: newStream(), stdout: newStream(), stderr: newStream(),
		exited: make(chan struct{}), drained: make(chan struct{}),
	}
}

// start runs cmd. One that cannot start ends as in a shell, with code 126 and a message.
func (p *process) start(cmd *exec.Cmd, terminal *pb.PTYInfo) {
	in, out, errOut, err := spawn(cmd, terminal)
	if err != nil {
		_, _ = fmt.Fprintln(p.stderr, err)
		p.code = 126
		p.stdout.close()
		p.stderr.close()
		close(p.exited)
		close(p.drained)
		return
	}
	p.pid = cmd.Process.Pid
	go func() {
		p.stdin.copyTo(in)
		// A terminal has no way to close one direction.
		if in != out {
			_ = in.Close()
		}
	}()
	go func() {
		var readers sync.WaitGroup
		readers.Go(func() { p.stdout.fill(out) })
		readers.Go(func() { p.stderr.fill(errOut) })
		readers.Wait()
		close(p.drained)
	}()
	go func() {
		_ = cmd.Wait()
		if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
			p.signal = int32(status.Signal())
		} else {
			p.code = int32(cmd.ProcessState.ExitCode())
		}
		close(p.exited)
		p.stdin.close()
	}()
}

// kill ends the command and its process group.
func (p *process) kill() {
	if !closed(p.exited) {
		_ = syscall.Kill(-p.pid, syscall.SIGKILL)
	}
}

// spawn starts cmd in a session of its own, and returns the near ends of its streams. A terminal has no errOut.
func spawn(cmd *exec.Cmd, terminal *pb.PTYInfo) (in, out, errOut *os.File, err error) {
	if terminal.GetEnabled() {
		cmd.Env = append(cmd.Env, "TERM="+terminal.GetEnvTerm())
		in, err = pty.StartWithSize(cmd, &pty.Winsize{Rows: uint16(terminal.GetWinszRows()), Cols: uint16(terminal.GetWinszCols())})
		return in, in, nil, err
	}
	// Not exec's own pipes, which Wait closes while output may still be coming.
	var readers, writers [3]*os.File
	for i := range readers {
		if readers[i], writers[i], err = os.Pipe(); err != nil {
			break
		}
	}
	if err == nil {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = readers[0], writers[1], writers[2]
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		err = cmd.Start()
	}
	closeAll(readers[0], writers[1], writers[2])
	if err != nil {
		closeAll(writers[0], readers[1], readers[2])
	}
	return writers[0], readers[1], readers[2], err
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}

// writeExecutable holds off forks, since a child that inherited the open file would make running it fail as busy.
func writeExecutable(path string, data []byte) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, data, 0o755)
}
