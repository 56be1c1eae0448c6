package supervisor

import (
	"context"
	"io"
	"os"
	"sync"

	"github.com/nebula/nebula/internal/agent/wire"
)

// Exec runs a command in the container until it ends, and kills it if ctx or the container ends first.
func (s *Supervisor) Exec(ctx context.Context, name string, argv []string, streams wire.Streams) (int, error) {
	s.mu.Lock()
	r, err := s.run, s.checkName(name)
	s.mu.Unlock()
	if err != nil {
		return 0, err
	}
	if r == nil {
		return 0, errNotRunning
	}
	return r.exec(ctx, literal(argv), streams)
}

func (r *run) exec(ctx context.Context, cmd command, streams wire.Streams) (int, error) {
	open := openPipes
	if streams.TTY {
		open = openTerminal
	}
	files, err := open()
	if err != nil {
		return 0, err
	}
	process, err := r.join(cmd, files)
	if err != nil {
		files.close()
		return 0, err
	}
	defer context.AfterFunc(ctx, process.kill)()
	go files.feed(streams.Stdin)

	var copying sync.WaitGroup
	relay := func(to io.Writer, from *os.File) {
		if to == nil {
			to = io.Discard
		}
		out := outputOf(process, from)
		// Output ends in an error too: a terminal has no EOF, and a caller that has gone ends ctx.
		_, _ = io.Copy(to, out)
		go out.release()
	}
	copying.Go(func() { relay(streams.Stdout, files.out) })
	if !files.terminal {
		defer files.in.Close()
		copying.Go(func() { relay(streams.Stderr, files.err) })
	}
	for {
		select {
		case size := <-streams.Resize:
			files.resize(size)
		case <-process.exited:
			copying.Wait()
			return process.code, nil
		}
	}
}

// join starts another process in the run. None starts once the main one is dead, so none escapes the clean-up.
func (r *run) join(cmd command, files *stdio) (*child, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.main.done() {
		files.closeChild()
		return nil, errNotRunning
	}
	return r.container.start(r.main.parent, cmd, files)
}
