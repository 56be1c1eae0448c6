// Package host is the agent of a virtual machine: it serves the manager over mutual TLS, keeps the workload
// from instance metadata, and passes on Spot notices. Package vm installs it, and docs/agent.md describes both.
package host

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"time"

	"github.com/nebula/nebula/internal/agent/server"
	"github.com/nebula/nebula/internal/pause"
)

// Runtime runs the Pod. Nothing of the Pod may run before Run or Start is called.
type Runtime interface {
	server.Runtime
	server.Attacher
	server.Meter
	Run(ctx context.Context) error
}

// Options are the parts of a host.
type Options struct {
	// Dir holds the identity that the keeper has put there.
	Dir      string
	Listener net.Listener
	Runtime  Runtime
	Metadata Metadata
	Guard    Guard
}

// Serve answers the manager until ctx ends or the runtime fails. It leaves the Pod running.
func Serve(ctx context.Context, options Options) error {
	config, err := loadTLS(options.Dir)
	if err != nil {
		return fmt.Errorf("loading the instance's identity: %w", err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	pod := newGuardedRuntime(options)
	go pod.follow(ctx)
	go func() {
		if notice, ok := options.Metadata.awaitNotice(ctx); ok {
			pod.interrupt(ctx, notice)
		}
	}()
	door := &door{config: config, runtime: pod, server: server.New(pod), contact: filepath.Join(options.Dir, contactName)}
	go door.serve(ctx, options.Listener)

	// The runtime may carry on with an earlier agent's Pod, which no Start announces.
	for err := pod.guard(ctx); err != nil; err = pod.guard(ctx) {
		slog.Error("The Pod must wait", "cause", err)
		if !pause.For(ctx, 5*time.Second) {
			return nil
		}
	}
	if err := options.Runtime.Run(ctx); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}
