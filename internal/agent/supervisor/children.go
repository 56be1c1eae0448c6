package supervisor

import (
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// killPatience bounds the wait for killed processes, which a stuck device can keep from dying.
const killPatience = 10 * time.Second

// children starts processes, and reaps both them and their orphans as the first process of a container would.
type children struct {
	mu      sync.Mutex
	running map[int]*child
}

// child is a process that leads a session of its own.
type child struct {
	parent *children
	pid    int
	// exited is closed once code is set.
	exited chan struct{}
	code   int
}

func adoptChildren() *children {
	// A kernel without subreapers gives orphans to init, and they are then killed only by process group.
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	c := &children{running: map[int]*child{}}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	go func() {
		for range exits {
			c.mu.Lock()
			c.reap()
			c.mu.Unlock()
		}
	}()
	return c
}

// reap collects the dead, and reports whether any child is left.
func (c *children) reap() bool {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if errors.Is(err, syscall.EINTR) {
			continue
		} else if pid <= 0 {
			return err == nil
		}
		if dead, ok := c.running[pid]; ok {
			if dead.code = status.ExitStatus(); status.Signaled() {
				dead.code = 128 + int(status.Signal())
			}
			delete(c.running, pid)
			close(dead.exited)
		}
	}
}

func (c *children) start(path string, argv, env []string, dir string, files *stdio) (*child, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	pid, err := syscall.ForkExec(path, argv, &syscall.ProcAttr{
		Dir: dir, Env: env, Files: []uintptr{files.child[0].Fd(), files.child[1].Fd(), files.child[2].Fd()},
		Sys: &syscall.SysProcAttr{Setsid: true, Setctty: files.terminal, Pdeathsig: syscall.SIGKILL},
	})
	if err != nil {
		return nil, err
	}
	c.running[pid] = &child{parent: c, pid: pid, exited: make(chan struct{})}
	return c.running[pid], nil
}

// killAll kills every descendant, a generation at a time: each one's orphans become children in turn.
func (c *children) killAll() {
	for deadline := time.Now().Add(killPatience); c.killChildren() && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
}

func (c *children) killChildren() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.reap() {
		return false
	}
	for pid, p := range processes() {
		if p.Parent == os.Getpid() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
	return true
}

// terminate sends SIGTERM to the process alone, as a container runtime does.
func (c *child) terminate() { c.signal(c.pid, syscall.SIGTERM) }

// kill kills the process and its group.
func (c *child) kill() { c.signal(-c.pid, syscall.SIGKILL) }

func (c *child) signal(target int, signal syscall.Signal) {
	c.parent.mu.Lock()
	defer c.parent.mu.Unlock()
	// Once reaped, its number can be another's.
	if c.parent.running[c.pid] == c {
		_ = syscall.Kill(target, signal)
	}
}

func (c *child) done() bool {
	select {
	case <-c.exited:
		return true
	default:
		return false
	}
}
