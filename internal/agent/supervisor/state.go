package supervisor

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/internal/agent/wire"
)

const (
	stateFile = "state.json"
	// exitUnknown is what a kubelet reports for a container whose real exit code was lost.
	exitUnknown = 137
)

// state is what outlives the agent. It holds no secrets.
type state struct {
	Status wire.Status `json:"status"`
	// Group is the process group of the current run.
	Group int `json:"group,omitzero"`
}

func (s *state) save(dir string) error {
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	path := filepath.Join(dir, stateFile)
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// recoverState returns a fresh state, or the final one of a Pod that an earlier agent had.
func recoverState(dir string) (state, error) {
	data, err := os.ReadFile(filepath.Join(dir, stateFile))
	if errors.Is(err, fs.ErrNotExist) {
		return state{Status: wire.Status{Phase: corev1.PodPending}}, nil
	} else if err != nil {
		return state{}, err
	}
	var s state
	if json.Unmarshal(data, &s) != nil {
		s = state{}
	}
	if s.Status.Finished() {
		return s, nil
	}

	// The group's leader died with the agent, so a live process with its number is a stranger.
	if leader, err := readProcess(s.Group); s.Group > 1 && (err != nil || leader.Zombie) {
		_ = syscall.Kill(-s.Group, syscall.SIGKILL)
	}
	s.Status.Started, s.Status.Reason, s.Status.Message = true, "AgentLost", "the agent that supervised the container died"
	for i := range s.Status.Containers {
		c := &s.Status.Containers[i]
		lost := &corev1.ContainerStateTerminated{
			ExitCode: exitUnknown, Reason: "ContainerStatusUnknown", Message: s.Status.Message, FinishedAt: metav1.Now(),
		}
		if c.State.Running != nil {
			lost.StartedAt, lost.ContainerID = c.State.Running.StartedAt, c.ContainerID
		}
		c.State = corev1.ContainerState{Terminated: lost}
	}
	s.interrupt()
	// If this fails, the next agent comes to the same conclusion.
	_ = s.save(dir)
	return s, nil
}

// interrupt ends a Pod that has no process and did not finish by itself.
func (s *state) interrupt() {
	s.Status.Phase, s.Status.Interrupted, s.Group = corev1.PodFailed, true, 0
	for i := range s.Status.Containers {
		c := &s.Status.Containers[i]
		c.Ready, c.Started = false, new(false)
		if c.State.Waiting != nil && c.LastTerminationState.Terminated != nil {
			// The restart that it is waiting for will not come, so its last exit is its result.
			c.State, c.LastTerminationState = c.LastTerminationState, corev1.ContainerState{}
		}
	}
}
