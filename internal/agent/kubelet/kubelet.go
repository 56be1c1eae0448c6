// Package kubelet runs a Pod under the machine's own containerd and kubelet, which docs/agent-kubelet.md describes.
//
// It takes the machine over, down to its hostname, so run it only on one that belongs to the Pod.
package kubelet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/internal/agent/podnet"
	"github.com/nebula/nebula/internal/agent/server"
	"github.com/nebula/nebula/internal/agent/wire"
)

var _ interface {
	server.Runtime
	server.Attacher
	server.Meter
} = (*Runtime)(nil)

var errNotStarted = errors.New("the Pod has not been started")

// Options configure a Runtime.
type Options struct {
	// Dir outlives the agent and a reboot, and records that the Pod was started. Secrets go to a tmpfs mounted below it.
	Dir string
}

// Runtime is a server.Runtime, Attacher and Meter. A Pod makes progress only during Run.
type Runtime struct {
	dir    string
	memory *memory
	api    *api
	// started is closed once there is a manifest for the kubelet.
	started chan struct{}

	mu    sync.Mutex
	state state
	stale chan struct{}
	// pod is what the manifest holds, or nil before Start.
	pod *corev1.Pod
	// endKubelet kills the current kubelet, which another then replaces.
	endKubelet context.CancelFunc
}

// New returns a Runtime, which carries on from an earlier one in the same directory.
func New(options Options) (*Runtime, error) {
	if err := os.MkdirAll(options.Dir, 0o700); err != nil {
		return nil, err
	}
	api, err := newAPI()
	if err != nil {
		return nil, err
	}
	r := &Runtime{
		dir: options.Dir, memory: newMemory(options.Dir), api: api,
		started: make(chan struct{}), stale: make(chan struct{}), endKubelet: func() {},
	}
	if r.state, err = loadState(r.dir); err != nil {
		return nil, err
	}
	if r.state.UID == "" {
		return r, nil
	}
	return r, r.resume()
}

// resume takes over the Pod of an earlier agent.
func (r *Runtime) resume() (err error) {
	if r.pod, err = r.memory.readManifest(); err != nil {
		// Only a reboot takes the manifest, and the Pod's secrets went with it.
		r.pod = remains(r.state)
		if !r.state.Status.Finished() {
			r.state.abandon("InstanceRestarted", "the instance restarted while the Pod was running")
			r.publish()
		}
	}
	close(r.started)
	if r.state.Status.Finished() || r.state.stopping() {
		return errors.Join(r.memory.mount(), r.seal())
	}
	return nil
}

// Run keeps containerd, the kubelet and the status going until ctx ends. The containers outlive it.
func (r *Runtime) Run(ctx context.Context) error {
	var group sync.WaitGroup
	defer group.Wait()
	select {
	case <-ctx.Done():
	case <-r.started:
		group.Go(func() { r.keepKubeletRunning(ctx) })
		group.Go(func() { r.enforceDeadline(ctx) })
		r.watch(ctx)
	}
	return nil
}

// Start runs the Pod, unless it has been started or stopped before.
func (r *Runtime) Start(ctx context.Context, w wire.Workload) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.state.Status.Started || r.state.Status.Finished() {
		return nil
	}
	var err error
	if w.Pod, err = mountDisks(ctx, w.Pod, filepath.Join(r.dir, disksDir)); err != nil {
		return err
	}
	pod, err := staticPod(w, place{address: podnet.Address().String(), volumes: r.memory.path(volumesDir)})
	if err != nil {
		return wire.Errorf(wire.CodeInvalid, "%v", err)
	}
	if err := r.memory.fill(pod, w); err != nil {
		return err
	}
	if err := adaptMachine(ctx, w.Pod); err != nil {
		return err
	}
	// No kubelet runs until this record is safe, so no later agent can run the Pod again.
	started := startedState(w)
	if err := started.save(r.dir); err != nil {
		return fmt.Errorf("recording the start: %w", err)
	}
	r.state, r.pod = started, pod
	r.announce()
	close(r.started)
	return nil
}

// Status returns the status, and a channel that is closed when it is out of date.
func (r *Runtime) Status() (wire.Status, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.state.Status.DeepCopy(), r.stale
}

// Stop ends the Pod within grace and does not wait.
func (r *Runtime) Stop(_ context.Context, grace time.Duration) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.state.Status.Finished():
		return nil
	case !r.state.Status.Started:
		r.state.abandon("", "")
		r.announce()
		return r.state.save(r.dir)
	}
	first := !r.state.stopping()
	if deadline := time.Now().Add(grace); first || deadline.Before(r.state.Deadline) {
		r.state.Deadline = deadline
	}
	r.publish()
	if err := r.seal(); err != nil {
		return err
	}
	if first && r.state.creating() {
		// A kubelet reads no new manifest until its pull is over, and then it starts the container.
		r.endKubelet()
	}
	return nil
}

// UpdateFiles replaces the content of volumes.
func (r *Runtime) UpdateFiles(_ context.Context, files map[string][]wire.File) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.state.Status.Finished():
		return nil
	case r.pod == nil:
		return errNotStarted
	}
	return r.memory.writeVolumes(r.pod, files)
}

// seal has the kubelet stop the Pod and never create another of its containers.
func (r *Runtime) seal() error {
	r.pod = sealed(r.pod, time.Until(r.state.Deadline))
	return r.memory.writeManifest(r.pod)
}

// publish saves and announces a change.
func (r *Runtime) publish() {
	if r.state.Status.Finished() {
		flushDisks(filepath.Join(r.dir, disksDir))
	}
	// On a full disk the truth is still in memory, and in the kubelet for an agent that follows.
	if err := r.state.save(r.dir); err != nil {
		slog.Error("saving the Pod's status", "error", err)
	}
	r.announce()
}

func (r *Runtime) announce() {
	close(r.stale)
	r.stale = make(chan struct{})
}
