package kubelet

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/nebula/nebula/internal/pause"
)

const (
	minRestartDelay = 100 * time.Millisecond
	maxRestartDelay = 10 * time.Second
	maxLogSize      = 1 << 20
)

// keepKubeletRunning replaces each kubelet that ends, and shows its failures on a Pod that is waiting.
func (r *Runtime) keepKubeletRunning(ctx context.Context) {
	for delay := minRestartDelay; ; delay = min(2*delay, maxRestartDelay) {
		began := time.Now()
		if err := r.runKubelet(ctx); err != nil && ctx.Err() == nil {
			slog.Error("running the kubelet", "error", err)
			r.update(func(s *state) { s.explainWait(fmt.Sprint("the instance's kubelet is not running: ", err)) })
		}
		if time.Since(began) > maxRestartDelay {
			delay = minRestartDelay
		}
		if !pause.For(ctx, delay) {
			return
		}
	}
}

// runKubelet runs one kubelet until it fails or is ended.
func (r *Runtime) runKubelet(ctx context.Context) error {
	life, end := context.WithCancel(ctx)
	defer end()
	r.mu.Lock()
	r.endKubelet = func() {
		r.api.serving.Store(false)
		end()
	}
	pod, untouched := r.pod, r.state.untouched()
	r.mu.Unlock()

	// Later, a broken GPU must not keep the kubelet from reporting on the Pod, or from stopping it.
	if count := gpusInUse(pod); count > 0 && untouched {
		if err := prepareGPUs(life, count); life.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
	}
	if err := startContainerd(ctx); err != nil {
		return err
	}
	args, err := r.configureKubelet(ctx, pod)
	if err != nil {
		return err
	}
	log, err := os.OpenFile(r.memory.path("kubelet.log"), os.O_CREATE|os.O_TRUNC|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	defer r.api.serving.Store(false)
	cmd := exec.CommandContext(life, "kubelet", args...)
	cmd.Env = append(os.Environ(), "HOME="+r.memory.dir)
	if err := runDaemon(cmd, &kubeletLog{file: log}); life.Err() == nil {
		return err
	}
	return nil
}

// runDaemon runs a program that ends when the agent does, so that the next agent never meets it.
func runDaemon(cmd *exec.Cmd, log *kubeletLog) error {
	// The signal comes when the thread that started the program ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = log, log, time.Second
	err := cmd.Run()
	if cause := log.cause(); err != nil && cause != "" {
		return fmt.Errorf("%w: %s", err, cause)
	}
	return err
}

func output(ctx context.Context, name string, args ...string) (string, error) {
	out, err := exec.CommandContext(ctx, name, args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %w: %s", name, err, cmp.Or(strings.TrimSpace(string(exit.Stderr)), strings.TrimSpace(string(out))))
	}
	return string(out), err
}

// kubeletLog takes the kubelet's output, which stays out of the agent's log because it can quote a container's variables.
type kubeletLog struct {
	// file is emptied whenever it reaches maxLogSize.
	file *os.File
	size int
	tail []byte
}

func (l *kubeletLog) Write(p []byte) (int, error) {
	l.tail = append(l.tail, p...)
	l.tail = l.tail[max(0, len(l.tail)-4096):]
	if l.size += len(p); l.size > maxLogSize {
		l.size = len(p)
		_ = l.file.Truncate(0)
	}
	// The kubelet must not die of a log that cannot be written.
	_, _ = l.file.Write(p)
	return len(p), nil
}

// cause returns the line in which the kubelet said why it gave up. Those lines are about the machine, not the Pod.
func (l *kubeletLog) cause() (cause string) {
	for line := range bytes.Lines(l.tail) {
		for _, mark := range []string{`] "command failed" err=`, `] "Failed to start ContainerManager" err=`} {
			if _, after, ok := bytes.Cut(line, []byte(mark)); ok {
				cause = string(bytes.TrimSpace(after))
			}
		}
	}
	return cause
}
