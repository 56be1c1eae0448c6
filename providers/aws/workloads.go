package aws

import (
	"context"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/internal/agentclient"
	"github.com/nebula/nebula/providers"
)

// bootPatience is how long a call waits for an instance that has not answered yet. A Pod that is
// deleted during a boot must not have to wait for its end.
const bootPatience = 5 * time.Second

// machine returns an instance with its session under way. It calls EC2 only for a Ref with no ID.
func (p *provider) machine(ctx context.Context, ref providers.Ref) (*machine, error) {
	r, err := p.region(ref.Region)
	if err != nil || ref.ID != "" && !resourceID.MatchString(ref.ID) {
		return nil, providers.ErrNotFound
	}
	if ref.ID == "" {
		found, err := r.find(ctx, ref)
		if err != nil {
			return nil, err
		}
		ref = found.Ref
	}
	m := r.track(ref, "")
	m.connect()
	return m, nil
}

// withAgent makes a request of an instance's agent, once there is a session.
func (p *provider) withAgent(ctx context.Context, ref providers.Ref, request func(*agentclient.Client) error) error {
	m, err := p.machine(ctx, ref)
	if err != nil {
		return err
	}
	booting, cancel := context.WithTimeout(ctx, bootPatience)
	defer cancel()
	if err := m.awaitBoot(booting); err != nil {
		return err
	}
	return m.explain(request(m.agent))
}

// Start implements providers.Workloads.
func (p *provider) Start(ctx context.Context, ref providers.Ref, pod *corev1.Pod, in providers.Inputs) error {
	return p.withAgent(ctx, ref, func(agent *agentclient.Client) error {
		pod, err := p.withDevices(ctx, ref, pod)
		if err != nil {
			return err
		}
		return agent.Start(ctx, pod, in, agentclient.Host{PullsImages: true})
	})
}

// Status implements providers.Workloads. The first call about an instance starts its session, which announces the answer.
func (p *provider) Status(ctx context.Context, ref providers.Ref) (providers.Status, error) {
	m, err := p.machine(ctx, ref)
	if err != nil {
		return providers.Status{}, err
	}
	status, err := m.agent.Status()
	return status, m.explain(err)
}

// Stop implements providers.Workloads.
func (p *provider) Stop(ctx context.Context, ref providers.Ref, grace time.Duration) error {
	return p.withAgent(ctx, ref, func(agent *agentclient.Client) error { return agent.Stop(ctx, grace) })
}

// UpdateFiles implements providers.FileUpdater.
func (p *provider) UpdateFiles(ctx context.Context, ref providers.Ref, _ *corev1.Pod, files map[string][]providers.File) error {
	return p.withAgent(ctx, ref, func(agent *agentclient.Client) error { return agent.UpdateFiles(ctx, files) })
}

// Logs implements providers.Workloads.
func (p *provider) Logs(ctx context.Context, ref providers.Ref, opts corev1.PodLogOptions) (log io.ReadCloser, err error) {
	err = p.withAgent(ctx, ref, func(agent *agentclient.Client) error {
		log, err = agent.Logs(ctx, opts)
		return err
	})
	return log, err
}

// Exec implements providers.Workloads.
func (p *provider) Exec(ctx context.Context, ref providers.Ref, container string, command []string, streams providers.Streams) error {
	return p.withAgent(ctx, ref, func(agent *agentclient.Client) error { return agent.Exec(ctx, container, command, streams) })
}

// Attach implements providers.Attacher.
func (p *provider) Attach(ctx context.Context, ref providers.Ref, container string, streams providers.Streams) error {
	return p.withAgent(ctx, ref, func(agent *agentclient.Client) error { return agent.Attach(ctx, container, streams) })
}

// Dial implements providers.Workloads.
func (p *provider) Dial(ctx context.Context, ref providers.Ref, port int32) (conn io.ReadWriteCloser, err error) {
	err = p.withAgent(ctx, ref, func(agent *agentclient.Client) error {
		conn, err = agent.Dial(ctx, port)
		return err
	})
	return conn, err
}

// ResourceMetrics implements providers.Meter.
func (p *provider) ResourceMetrics(ctx context.Context, ref providers.Ref) (io.ReadCloser, error) {
	m, err := p.machine(ctx, ref)
	if err != nil {
		return nil, err
	}
	// A scrape of all Pods must not wait for one that is booting.
	if _, err := m.agent.Status(); err != nil {
		return nil, m.explain(err)
	}
	metrics, err := m.agent.ResourceMetrics(ctx)
	return metrics, m.explain(err)
}
