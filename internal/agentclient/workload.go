package agentclient

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/internal/agent/wire"
	"github.com/nebula/nebula/providers"
)

// Image is an image's ENTRYPOINT, CMD and WORKDIR.
type Image = wire.Image

// Host is what the provider knows about the instance and the agent cannot find out.
type Host struct {
	// Images is each container's image, by container name.
	Images map[string]Image
	// Mounted names the volumes that the cloud has mounted at their mountPaths. The agent leaves them alone.
	Mounted []string
	// Capacity is what the downward API gives for a limit that is not set. It defaults to what the kernel reports.
	Capacity corev1.ResourceList
	// GPUs is Needs.GPUs. Under a kubelet they go to the first container if none has a GPU limit.
	GPUs int64
	// PullsImages sends Inputs.RegistryAuth along. Otherwise it stays out of the instance.
	PullsImages bool
}

// Start runs the Pod at most once, however often it is called, and never after Stop. A Pod that the
// agent cannot run is a providers.ErrInvalidRequest; a command that does not start shows in Status.
func (c *Client) Start(ctx context.Context, pod *corev1.Pod, in providers.Inputs, host Host) error {
	workload := wire.Workload{
		Pod: pod, Env: map[string][]wire.EnvVar{}, Files: wireFiles(in.Files), Restarts: in.Restarts,
		Images: host.Images, Mounted: host.Mounted, Capacity: host.Capacity, GPUs: host.GPUs,
	}
	for container, env := range in.Env {
		for _, v := range env {
			workload.Env[container] = append(workload.Env[container], wire.EnvVar{Name: v.Name, Value: []byte(v.Value)})
		}
	}
	if host.PullsImages {
		workload.RegistryAuth = in.RegistryAuth
	}
	return c.do(ctx, wire.Request{Op: wire.OpStart, Workload: workload})
}

// Stop sends SIGTERM, then SIGKILL when grace has passed, and does not wait. Repeating it can only shorten the grace.
func (c *Client) Stop(ctx context.Context, grace time.Duration) error {
	return c.do(ctx, wire.Request{Op: wire.OpStop, Grace: grace})
}

// UpdateFiles replaces the content of the given volumes, each atomically. A subPath mount keeps its content.
func (c *Client) UpdateFiles(ctx context.Context, files map[string][]providers.File) error {
	return c.do(ctx, wire.Request{Op: wire.OpUpdateFiles, Files: wireFiles(files)})
}

func wireFiles(files map[string][]providers.File) map[string][]wire.File {
	out := make(map[string][]wire.File, len(files))
	for volume, content := range files {
		out[volume] = make([]wire.File, len(content))
		for i, file := range content {
			out[volume][i] = wire.File(file)
		}
	}
	return out
}

func (c *Client) do(ctx context.Context, request wire.Request) error {
	call, err := c.accepted(ctx, request)
	if err != nil {
		return err
	}
	return call.Close()
}

// accepted makes a request and waits for its first reply.
func (c *Client) accepted(ctx context.Context, request wire.Request) (*call, error) {
	session, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	call, err := open(ctx, session, request)
	if err != nil {
		return nil, err
	}
	reply, err := call.reply(nil, nil)
	if err != nil {
		call.Close()
		return nil, err
	}
	c.observe(session, reply)
	call.called = reply.Called
	return call, nil
}
