package cli

import (
	"context"
	"io"
	"net/http"
	"os"
	"time"

	"golang.org/x/term"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/nebula/nebula/api/v1alpha1"
)

var bestShell = []string{"/bin/sh", "-c", "if command -v bash >/dev/null; then exec bash; fi; exec /bin/sh"}

// shell runs a command in a Sandbox, or with none a shell. It has a terminal if the user has.
func (s *session) shell(ctx context.Context, c *cluster, sandbox *v1alpha1.Sandbox, command []string) error {
	if len(command) == 0 {
		command = bestShell
	}
	ctx, hangUp := context.WithCancelCause(ctx)
	defer hangUp(nil)
	streams := remotecommand.StreamOptions{Stdin: s.In, Stdout: outlet{s.Out, hangUp}, Stderr: outlet{s.ErrOut, hangUp}}
	in, _ := s.In.(*os.File)
	out, _ := s.Out.(*os.File)
	if in != nil && out != nil && term.IsTerminal(int(in.Fd())) && term.IsTerminal(int(out.Fd())) {
		cooked, err := term.MakeRaw(int(in.Fd()))
		if err != nil {
			return err
		}
		defer term.Restore(int(in.Fd()), cooked) //nolint:errcheck // The terminal may have gone.
		done := make(chan struct{})
		defer close(done)
		streams.Tty, streams.Stderr, streams.TerminalSizeQueue = true, nil, &window{fd: int(out.Fd()), done: done}
	}

	config := rest.CopyConfig(c.config)
	config.Timeout = 0 // which is for a request, not a session
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return err
	}
	target := core.RESTClient().Post().Namespace(sandbox.Namespace).Resource("pods").Name(sandbox.Status.PodName).SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{
			Container: v1alpha1.SandboxContainer, Command: command, Stdin: true, Stdout: true, Stderr: !streams.Tty, TTY: streams.Tty,
		}, scheme.ParameterCodec).URL()
	websocket, err := remotecommand.NewWebSocketExecutor(config, http.MethodGet, target.String())
	if err != nil {
		return err
	}
	spdy, err := remotecommand.NewSPDYExecutor(config, http.MethodPost, target)
	if err != nil {
		return err
	}
	executor, err := remotecommand.NewFallbackExecutor(websocket, spdy, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})
	if err != nil {
		return err
	}
	if err = executor.StreamWithContext(ctx, streams); ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// outlet ends the session once its output has no reader, as after "| head". The executor would discard the rest for ever.
type outlet struct {
	to     io.Writer
	hangUp context.CancelCauseFunc
}

func (o outlet) Write(p []byte) (int, error) {
	if _, err := o.to.Write(p); err != nil {
		o.hangUp(err)
	}
	return len(p), nil
}

// window reports each size of a terminal. It polls, because Windows has no signal for a change.
type window struct {
	fd   int
	done <-chan struct{}
	last remotecommand.TerminalSize
}

// Next implements remotecommand.TerminalSizeQueue.
func (w *window) Next() *remotecommand.TerminalSize {
	for {
		width, height, err := term.GetSize(w.fd)
		if size := (remotecommand.TerminalSize{Width: uint16(width), Height: uint16(height)}); err == nil && size != w.last {
			w.last = size
			return &size
		}
		select {
		case <-w.done:
			return nil
		case <-time.After(250 * time.Millisecond):
		}
	}
}
