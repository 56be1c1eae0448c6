package sshgate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/sshd"
	"github.com/nebula/nebula/providers"
)

const (
	// patience bounds the delivery, and the wait for the server's greeting.
	patience = 2 * time.Minute
	// maxComplaint is how much of a script's standard error is quoted.
	maxComplaint = 1 << 10
)

// Both scripts take the server's digest as $0. It is in the file's name, so each release runs its own.
// /dev is the last resort: it can be written where the root cannot.
const (
	places = `"${TMPDIR:-/tmp}" /var/tmp "$HOME" /dev`

	runScript = `for dir in ` + places + `; do
	server=$dir/.nebula-sshd-$0
	if [ -O "$server" ] && [ -x "$server" ]; then exec "$server"; fi
done
exit 1`

	// The server checks its own digest, since an image need not have sha256sum. The rename keeps anyone from running half a file.
	deliverScript = `PATH=$PATH:/usr/bin:/bin
set -C
for dir in ` + places + `; do
	server=$dir/.nebula-sshd-$0
	trap 'rm -f "$server.$$"' EXIT
	if (: >"$server.$$" && chmod 700 "$server.$$" && [ -x "$server.$$" ]) 2>/dev/null; then
		cat >>"$server.$$" || exit
		"$server.$$" "$0" || { echo "it is built for x86_64, and did not run on this $(uname -m) machine" >&2; exit 1; }
		mv -f "$server.$$" "$server"
		exit
	fi
	rm -f "$server.$$" 2>/dev/null
done
echo "the image needs cat, chmod and mv, and a place for programs in one of" ` + places + ` >&2
exit 1`
)

// box is a Sandbox's container. Its tenant decides what comes out of it.
type box struct {
	workloads providers.Workloads
	ref       providers.Ref
}

// run runs a script, and adds what it complained of to its error.
func (b box) run(ctx context.Context, script, digest string, stdin io.Reader, stdout io.Writer) error {
	stderr := &complaint{}
	err := b.workloads.Exec(ctx, b.ref, v1alpha1.SandboxContainer, []string{"/bin/sh", "-c", script, digest},
		providers.Streams{Stdin: stdin, Stdout: stdout, Stderr: stderr})
	if said := stderr.String(); err != nil && !strings.Contains(err.Error(), said) {
		return fmt.Errorf("%w: %s", err, said)
	}
	return err
}

func (b box) deliverServer(ctx context.Context, path, digest string) error {
	server, err := os.Open(path)
	if err != nil {
		return err
	}
	defer server.Close()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return b.run(ctx, deliverScript, digest, server, io.Discard)
}

// runServer returns once the server has greeted, and otherwise with the script's error.
func (b box) runServer(ctx context.Context, digest string) (*conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	stdin, input := io.Pipe()
	output, stdout := io.Pipe()
	c := &conn{PipeReader: output, input: input, cancel: cancel}
	go func() {
		_ = stdout.CloseWithError(b.run(ctx, runScript, digest, stdin, stdout))
		_ = stdin.Close()
	}()

	defer time.AfterFunc(patience, cancel).Stop()
	greeting := make([]byte, len(sshd.Greeting))
	_, err := io.ReadFull(c, greeting)
	if string(greeting) == sshd.Greeting {
		return c, nil
	}
	if err == nil || errors.Is(err, io.EOF) {
		err = errors.New("it did not answer")
	}
	return nil, errors.Join(err, c.Close())
}

// conn is the server's standard streams.
type conn struct {
	*io.PipeReader
	input  *io.PipeWriter
	cancel context.CancelFunc
}

func (c *conn) Write(p []byte) (int, error) { return c.input.Write(p) }

func (c *conn) CloseWrite() error { return c.input.Close() }

func (c *conn) Close() error {
	c.cancel()
	return errors.Join(c.input.Close(), c.PipeReader.Close())
}

// complaint keeps the start of what is written to it. A provider may still write after a cancelled Exec has returned.
type complaint struct {
	mu   sync.Mutex
	text []byte
}

func (c *complaint) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.text = append(c.text, p[:min(len(p), maxComplaint-len(c.text))]...)
	return len(p), nil
}

func (c *complaint) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return string(bytes.TrimSpace(c.text))
}
