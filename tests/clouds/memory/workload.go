package memory

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/providers"
)

// Log is what every container has printed.
const Log = "2026-01-01T00:00:00.000000000Z hello\n"

// Exit ends the instance's containers, and with them its Pod.
func (i *Instance) Exit(code int32) {
	i.Status.Phase = corev1.PodSucceeded
	if code != 0 {
		i.Status.Phase = corev1.PodFailed
	}
	i.Status.Containers = slices.Clone(i.Status.Containers)
	for n, c := range i.Status.Containers {
		i.Status.Containers[n] = corev1.ContainerStatus{Name: c.Name, RestartCount: c.RestartCount, State: corev1.ContainerState{
			Terminated: &corev1.ContainerStateTerminated{ExitCode: code, FinishedAt: metav1.Now()},
		}}
	}
}

// Start counts every call as a run, so the ledger shows a controller that starts without asking first.
func (p *provider) Start(ctx context.Context, ref providers.Ref, pod *corev1.Pod, in providers.Inputs) error {
	return p.with(ctx, ref, "Start", func(instance *Instance, faults Faults) error {
		instance.Runs++
		instance.Inputs = in
		instance.Status = providers.Status{Started: true, Phase: corev1.PodRunning}
		for _, container := range pod.Spec.Containers {
			status := corev1.ContainerStatus{Name: container.Name, Ready: !faults.FailPulls, RestartCount: in.Restarts[container.Name]}
			if faults.FailPulls {
				instance.Status.Phase = corev1.PodPending
				status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: "no such image"}
			} else {
				status.State.Running = &corev1.ContainerStateRunning{StartedAt: metav1.Now()}
			}
			instance.Status.Containers = append(instance.Status.Containers, status)
		}
		p.announce(instance)
		return nil
	})
}

func (p *provider) Status(ctx context.Context, ref providers.Ref) (providers.Status, error) {
	var result providers.Status
	err := p.with(ctx, ref, "Status", func(instance *Instance, _ Faults) error {
		if instance.State == providers.Gone {
			return providers.ErrNotFound
		}
		result = instance.Status
		return nil
	})
	return result, err
}

// Stop's workload exits with code 0, as a well-behaved server does on SIGTERM.
func (p *provider) Stop(ctx context.Context, ref providers.Ref, grace time.Duration) error {
	return p.with(ctx, ref, "Stop", func(instance *Instance, faults Faults) error {
		if instance.Status.Finished() {
			return nil
		}
		instance.Grace, instance.Status.Interrupted = &grace, true
		if !faults.IgnoreStop {
			instance.Exit(0)
			p.announce(instance)
		}
		return nil
	})
}

func (p *provider) UpdateFiles(ctx context.Context, ref providers.Ref, _ *corev1.Pod, files map[string][]providers.File) error {
	return p.with(ctx, ref, "UpdateFiles", func(instance *Instance, _ Faults) error {
		instance.Inputs.Files = files
		return nil
	})
}

func (p *provider) Logs(ctx context.Context, ref providers.Ref, _ corev1.PodLogOptions) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader(Log)), p.with(ctx, ref, "Logs", func(instance *Instance, _ Faults) error {
		if instance.State == providers.Gone {
			return providers.ErrNotFound
		}
		return nil
	})
}

func (p *provider) Connect(ctx context.Context, ref providers.Ref, port int32) (url, token string, err error) {
	return fmt.Sprintf("https://%s.invalid:%d", ref.ID, port), "token-" + ref.ID, p.with(ctx, ref, "Connect", func(*Instance, Faults) error { return nil })
}

func (*provider) Exec(context.Context, providers.Ref, string, []string, providers.Streams) error {
	return errors.ErrUnsupported
}

func (*provider) Dial(context.Context, providers.Ref, int32) (io.ReadWriteCloser, error) {
	return nil, errors.ErrUnsupported
}

// Address implements providers.Addresser. It is the instance's ID, which a test can recognize.
func (p *provider) Address(ctx context.Context, ref providers.Ref, _ *corev1.Pod, _ providers.Inputs) (string, error) {
	return ref.ID, p.with(ctx, ref, "Address", func(*Instance, Faults) error { return nil })
}
