package modal

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	sdk "github.com/modal-labs/modal-client/go"

	"github.com/nebula/nebula/internal/agentclient"
)

const (
	agentHome = "/.nebula"
	agentPath = agentHome + "/agent"

	imageNeeds = "the image needs /bin/sh, sleep, cat, mkdir, chmod and mv"

	uploadChunk   = 512 << 10
	uploadTimeout = 2 * time.Minute
)

// connectScript runs its arguments if the agent is there, and first says which of these holds.
const (
	connectScript = `if [ -x "$1" ]; then printf A; exec "$@"; elif command -v gzip >/dev/null; then printf Z; else printf N; fi`

	agentPresent = 'A'
	gzipPresent  = 'Z'
)

// uploadScript installs what its arguments print. The rename keeps anyone from running half a file.
const uploadScript = `mkdir -p "${0%/*}" && "$@" >"$0.$$" && chmod 755 "$0.$$" && mv -f "$0.$$" "$0"`

type agentBinary struct {
	path       string
	compressed []byte
}

// agents has a loader for each directory, so that accounts share one compressed copy.
var agents = struct {
	sync.Mutex
	loaders map[string]func() (agentBinary, error)
}{loaders: map[string]func() (agentBinary, error){}}

func agentIn(dir string) func() (agentBinary, error) {
	agents.Lock()
	defer agents.Unlock()
	if agents.loaders[dir] == nil {
		agents.loaders[dir] = sync.OnceValues(func() (agentBinary, error) { return loadAgent(filepath.Join(dir, agentclient.Binary)) })
	}
	return agents.loaders[dir]
}

func loadAgent(path string) (agentBinary, error) {
	plain, err := os.ReadFile(path)
	if err != nil {
		return agentBinary{}, fmt.Errorf("the manager has no agent to upload; check --agent-dir: %w", err)
	}
	var compressed bytes.Buffer
	zip := gzip.NewWriter(&compressed)
	_, err = zip.Write(plain)
	err = errors.Join(err, zip.Close())
	return agentBinary{path: path, compressed: compressed.Bytes()}, err
}

// dialAgent opens a transport to a sandbox's agent, which it uploads if need be. An agent that is
// there stays, whichever release put it there.
func (p *provider) dialAgent(ctx context.Context, c *client, id string) (io.ReadWriteCloser, error) {
	handle, err := c.Sandboxes.FromID(ctx, id, nil)
	if err != nil {
		return nil, err
	}
	command := append([]string{shell, "-c", connectScript, shell}, agentclient.Command(agentPath, agentHome+"/state")...)
	for uploaded := false; ; uploaded = true {
		var answer [1]byte
		pipe, err := startPipe(ctx, handle, command)
		if err == nil {
			_, err = io.ReadFull(pipe, answer[:])
			if err == nil && answer[0] == agentPresent {
				pipe.afterClose = func() { _ = handle.Detach() }
				return pipe, nil
			}
			_ = pipe.Close()
		}
		switch {
		case err != nil:
		case uploaded:
			err = errors.New("the uploaded agent is not executable")
		default:
			err = p.upload(ctx, handle, answer[0] == gzipPresent)
		}
		if err != nil {
			return nil, errors.Join(err, handle.Detach())
		}
	}
}

func (p *provider) upload(ctx context.Context, handle *sdk.Sandbox, compress bool) error {
	binary, err := p.agent()
	if err != nil {
		return err
	}
	content, unpack := binary.compressed, []string{"gzip", "-d"}
	if !compress {
		unpack = []string{"cat"}
		if content, err = os.ReadFile(binary.path); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, uploadTimeout)
	defer cancel()
	process, err := handle.Exec(ctx, append([]string{shell, "-c", uploadScript, agentPath}, unpack...),
		&sdk.SandboxExecParams{Stdout: sdk.Ignore, Timeout: uploadTimeout})
	if err != nil {
		return fmt.Errorf("uploading the agent: %w", err)
	}
	// Input that is cut short is left open: its end would pass for the end of the file.
	err = writeUntil(ctx, func() error {
		for chunk := range slices.Chunk(content, uploadChunk) {
			if _, err := process.Stdin.Write(chunk); err != nil {
				return err
			}
		}
		return process.Stdin.Close()
	})
	if err == nil {
		var code int
		if code, err = process.Wait(ctx, nil); code != 0 {
			err = fmt.Errorf("exit code %d", code)
		}
	}
	if err != nil {
		return fmt.Errorf("uploading the agent (%s): %w", imageNeeds, withComplaint(err, process))
	}
	return nil
}
