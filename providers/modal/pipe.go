package modal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	sdk "github.com/modal-labs/modal-client/go"
)

// pipe is the standard input and output of a command in a sandbox.
type pipe struct {
	ctx     context.Context
	cancel  context.CancelFunc
	process *sdk.ContainerProcess
	// writing keeps the SDK's offset in order when a Write has been given up on.
	writing sync.Mutex
	// afterClose, if it is set before the pipe is shared, runs once the command has been told to end.
	afterClose func()
	closing    sync.Once
}

func startPipe(ctx context.Context, handle *sdk.Sandbox, command []string) (*pipe, error) {
	starting, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	process, err := handle.Exec(starting, command, nil)
	if err != nil {
		return nil, err
	}
	p := &pipe{process: process}
	p.ctx, p.cancel = context.WithCancel(ctx)
	context.AfterFunc(p.ctx, func() { _ = process.Stdout.Close() })
	return p, nil
}

func (p *pipe) Read(b []byte) (int, error) {
	n, err := p.process.Stdout.Read(b)
	if errors.Is(err, io.EOF) && p.ctx.Err() == nil {
		err = withComplaint(err, p.process)
	}
	return n, err
}

func (p *pipe) Write(b []byte) (int, error) {
	ctx, cancel := context.WithTimeout(p.ctx, callTimeout)
	defer cancel()
	data := bytes.Clone(b)
	err := writeUntil(ctx, func() error {
		p.writing.Lock()
		defer p.writing.Unlock()
		_, err := p.process.Stdin.Write(data)
		return err
	})
	if err != nil {
		return 0, err
	}
	return len(b), nil
}

// Close ends the command by ending its input, and does not wait.
func (p *pipe) Close() error {
	p.cancel()
	p.closing.Do(func() {
		go func() {
			p.writing.Lock()
			defer p.writing.Unlock()
			_ = p.process.Stdin.Close()
			if p.afterClose != nil {
				p.afterClose()
			}
		}()
	})
	return nil
}

// writeUntil gives up on a write when ctx ends, since the SDK's take no context. The write itself ends
// with the command or the connection.
func writeUntil(ctx context.Context, write func() error) error {
	done := make(chan error, 1)
	go func() { done <- write() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// withComplaint adds what a command that has ended wrote to its standard error.
func withComplaint(err error, process *sdk.ContainerProcess) error {
	hangUp := func() { _ = process.Stderr.Close() }
	defer hangUp()
	defer time.AfterFunc(300*time.Millisecond, hangUp).Stop()
	complaint, _ := io.ReadAll(io.LimitReader(process.Stderr, 1<<10))
	if complaint = bytes.TrimSpace(complaint); len(complaint) > 0 {
		return fmt.Errorf("%w: %s", err, complaint)
	}
	return err
}
