package fake

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/exec"

	"github.com/nebula/nebula/providers"
)

const (
	notice = "nothing ran: the fake provider only simulates containers"
	// exitCannotRun is a shell's code for a command that it found and could not run.
	exitCannotRun  = 126
	followInterval = 250 * time.Millisecond
)

func (p *provider) Start(ctx context.Context, ref providers.Ref, pod *corev1.Pod, in providers.Inputs) error {
	return p.with(ctx, ref, func(inst *instance) error {
		if inst.started || inst.interrupted {
			return nil
		}
		w, err := newWorkload(inst.ref.ID, pod, in.Env, p.clock.Now())
		if err != nil {
			return err
		}
		inst.workload = w
		p.changed(inst)
		return nil
	})
}

// Address follows from the instance's ID, so it outlives the process. It is in IPv6's range for
// documentation, because IPv4's are too small to keep a large gang's members apart.
func (p *provider) Address(ctx context.Context, ref providers.Ref, _ *corev1.Pod, _ providers.Inputs) (string, error) {
	inst, err := p.Find(ctx, ref)
	if err != nil {
		return "", err
	}
	address, sum := [16]byte{0x20, 0x01, 0x0d, 0xb8}, sha256.Sum256([]byte(inst.ID))
	copy(address[8:], sum[:])
	return netip.AddrFrom16(address).String(), nil
}

func (p *provider) Status(ctx context.Context, ref providers.Ref) (status providers.Status, err error) {
	err = p.with(ctx, ref, func(inst *instance) error {
		status = inst.status()
		return nil
	})
	return status, err
}

func (p *provider) Stop(ctx context.Context, ref providers.Ref, _ time.Duration) error {
	return p.with(ctx, ref, func(inst *instance) error {
		if !inst.finished() {
			inst.stop(p.clock.Now())
			p.changed(inst)
		}
		return nil
	})
}

// Logs gives each run of a container one line, written as it started.
func (p *provider) Logs(ctx context.Context, ref providers.Ref, opts corev1.PodLogOptions) (io.ReadCloser, error) {
	c, err := p.container(ctx, ref, opts.Container)
	if err != nil {
		return nil, err
	}
	state := c.State
	if opts.Previous || state.Waiting != nil {
		state = c.LastTerminationState
	}
	var log string
	switch {
	case state.Running != nil:
		log = logText(state.Running.StartedAt.Time, p.clock.Now(), opts)
	case state.Terminated != nil:
		log = logText(state.Terminated.StartedAt.Time, p.clock.Now(), opts)
	default:
		return nil, fmt.Errorf("container %q has not restarted, so it has no previous log", c.Name)
	}
	limited := opts.LimitBytes != nil && int64(len(log)) >= *opts.LimitBytes
	if limited {
		log = log[:max(*opts.LimitBytes, 0)]
	}
	if !opts.Follow || limited || state.Running == nil {
		return io.NopCloser(strings.NewReader(log)), nil
	}

	ctx, cancel := context.WithCancel(ctx)
	end, w := io.Pipe()
	go func() {
		w.CloseWithError(wait.PollUntilContextCancel(ctx, followInterval, false, func(ctx context.Context) (bool, error) {
			now, err := p.container(ctx, ref, c.Name)
			if errors.Is(err, providers.ErrNotFound) {
				return true, nil
			}
			return now.State.Running == nil || now.RestartCount != c.RestartCount, err
		}))
	}()
	return followedLog{Reader: io.MultiReader(strings.NewReader(log), end), cancel: cancel}, nil
}

func logText(written, now time.Time, opts corev1.PodLogOptions) string {
	switch {
	case opts.TailLines != nil && *opts.TailLines == 0,
		opts.SinceTime != nil && written.Before(opts.SinceTime.Time),
		opts.SinceSeconds != nil && now.Sub(written).Seconds() > float64(*opts.SinceSeconds):
		return ""
	case opts.Timestamps:
		return written.UTC().Format(time.RFC3339Nano) + " " + notice + "\n"
	}
	return notice + "\n"
}

type followedLog struct {
	io.Reader
	cancel context.CancelFunc
}

func (l followedLog) Close() error {
	l.cancel()
	return nil
}

// Exec fails, so that no script mistakes the simulation for a command that worked.
func (p *provider) Exec(ctx context.Context, ref providers.Ref, name string, _ []string, streams providers.Streams) error {
	c, err := p.container(ctx, ref, name)
	if err != nil {
		return err
	}
	if c.State.Running == nil {
		return fmt.Errorf("container %q is not running", name)
	}
	out, newline := streams.Stderr, "\n"
	if streams.TTY {
		newline = "\r\n"
	}
	if out == nil || streams.TTY {
		out = streams.Stdout
	}
	if out != nil {
		if _, err := io.WriteString(out, notice+newline); err != nil {
			return err
		}
	}
	return exec.CodeExitError{Err: errors.New(notice), Code: exitCannotRun}
}

func (p *provider) Dial(ctx context.Context, ref providers.Ref, port int32) (io.ReadWriteCloser, error) {
	if _, err := p.Find(ctx, ref); err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("port %d is closed because %s", port, notice)
}

func (p *provider) container(ctx context.Context, ref providers.Ref, name string) (corev1.ContainerStatus, error) {
	status, err := p.Status(ctx, ref)
	if err != nil {
		return corev1.ContainerStatus{}, err
	}
	for _, c := range slices.Concat(status.Containers, status.InitContainers) {
		if c.Name == name {
			return c, nil
		}
	}
	return corev1.ContainerStatus{}, fmt.Errorf("no container %q has started", name)
}
