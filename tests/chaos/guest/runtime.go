package guest

import (
	"context"
	"errors"
	"io"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/internal/agent/server"
	"github.com/nebula/nebula/internal/agent/wire"
)

const (
	work = "work"
	// stopTime is how long a workload takes over a SIGTERM.
	stopTime = 50 * time.Millisecond
)

var errNotSimulated = errors.New("a guest has no processes")

// Work returns a command that exits after a time. Any other runs until it is stopped.
func Work(length time.Duration, exitCode int) []string {
	return []string{work, length.String(), strconv.Itoa(exitCode)}
}

// runtime is a guest as the agent's server sees it. Like the real ones, it takes one Start and none after Stop.
type runtime struct{ *Guest }

// change edits the guest of an instance that is up, and announces its status.
func (g *Guest) change(edit func()) {
	g.fleet.mu.Lock()
	defer g.fleet.mu.Unlock()
	if g.life.Err() == nil {
		edit()
		close(g.stale)
		g.stale = make(chan struct{})
	}
}

func (r runtime) request(name string, edit func()) error {
	err := errors.New("the request never arrived")
	r.fleet.around.Do(name, func() {
		r.change(func() { edit(); err = nil })
	})
	return err
}

func (r runtime) Start(_ context.Context, workload wire.Workload) error {
	return r.request("Start", func() {
		if r.status.Started || r.status.Finished() {
			return
		}
		container := workload.Pod.Spec.Containers[0]
		r.run = &Run{Instance: r.ID, Pod: workload.Pod.UID, Started: time.Now()}
		for _, variable := range workload.Env[container.Name] {
			r.run.Env = append(r.run.Env, string(variable.Value))
		}
		r.fleet.runs = append(r.fleet.runs, r.run)
		r.fleet.pods.Insert(r.run.Pod)
		r.status.Started, r.status.Phase = true, corev1.PodRunning
		r.status.Containers = []corev1.ContainerStatus{{
			Name: container.Name, Image: container.Image, Ready: true, Started: new(true),
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}},
		}}
		if command := container.Command; command[0] == work {
			length, _ := time.ParseDuration(command[1])
			code, _ := strconv.ParseInt(command[2], 10, 32)
			r.exitAfter(length, int32(code), false)
		}
	})
}

func (r runtime) Stop(context.Context, time.Duration) error {
	return r.request("Stop", func() {
		if r.status.Started {
			r.exitAfter(stopTime, 143, true)
		} else {
			r.status.Phase, r.status.Interrupted = corev1.PodFailed, true
		}
	})
}

func (r runtime) exitAfter(delay time.Duration, code int32, cut bool) {
	exit := func() {
		if !r.running() {
			return
		}
		r.run.Ended, r.run.ExitCode, r.run.Cut = time.Now(), code, cut
		if r.status.Phase, r.status.Interrupted = corev1.PodSucceeded, cut; code != 0 {
			r.status.Phase = corev1.PodFailed
		}
		c := &r.status.Containers[0]
		c.Ready, c.Started = false, new(false)
		c.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
			ExitCode: code, StartedAt: c.State.Running.StartedAt, FinishedAt: metav1.Now(),
		}}
	}
	time.AfterFunc(delay, func() { r.change(exit) })
}

func (r runtime) Status() (wire.Status, <-chan struct{}) {
	r.fleet.mu.Lock()
	defer r.fleet.mu.Unlock()
	return r.status.DeepCopy(), r.stale
}

func (runtime) UpdateFiles(context.Context, map[string][]wire.File) error { return nil }

func (runtime) Logs(context.Context, corev1.PodLogOptions) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader(time.Now().UTC().Format(time.RFC3339Nano) + " done\n")), nil
}

func (runtime) Exec(context.Context, string, []string, wire.Streams) (int, error) {
	return 0, errNotSimulated
}

func (runtime) Dial(context.Context, int32) (server.Conn, error) { return nil, errNotSimulated }
