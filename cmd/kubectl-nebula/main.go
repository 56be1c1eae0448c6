// Command kubectl-nebula is the plugin that kubectl runs as `kubectl nebula`.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/nebula/nebula/internal/cli"
)

func main() {
	endings := []os.Signal{os.Interrupt, syscall.SIGTERM}
	// Under nohup, a hang-up must not end the command and delete its Sandbox.
	if !signal.Ignored(syscall.SIGHUP) {
		endings = append(endings, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), endings...)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(cli.Main(ctx, os.Args, genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}))
}
