package kubelet

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula/nebula/internal/agent/wire"
)

const stateFile = "pod-state.json"

// state is what outlives the agent and a reboot. It holds no secrets.
type state struct {
	Status wire.Status `json:"status"`

	// Namespace, Name and UID are the Pod's at home.
	Namespace string           `json:"namespace,omitzero"`
	Name      string           `json:"name,omitzero"`
	UID       types.UID        `json:"uid,omitzero"`
	Restarts  map[string]int32 `json:"restarts,omitzero"`

	// Deadline is when a stopped Pod's containers are killed.
	Deadline time.Time `json:"deadline,omitzero"`
	// Outcome is how the Pod ended by itself. It is known while the sidecars are still stopping.
	Outcome corev1.PodPhase `json:"outcome,omitzero"`
}

func startedState(w wire.Workload) state {
	reason := reasonCreating
	if len(w.Pod.Spec.InitContainers) > 0 {
		reason = reasonInitializing
	}
	waiting := func(containers []corev1.Container) (statuses []corev1.ContainerStatus) {
		for _, c := range containers {
			statuses = append(statuses, corev1.ContainerStatus{
				Name: c.Name, Image: c.Image, RestartCount: w.Restarts[c.Name], Started: new(false),
				State:     corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}},
				Resources: c.Resources.DeepCopy(), AllocatedResources: c.Resources.Requests.DeepCopy(), VolumeMounts: mountStatuses(c),
			})
		}
		return statuses
	}
	return state{
		Namespace: w.Pod.Namespace, Name: w.Pod.Name, UID: w.Pod.UID, Restarts: w.Restarts,
		Status: wire.Status{
			Started: true, Phase: corev1.PodPending,
			InitContainers: waiting(w.Pod.Spec.InitContainers), Containers: waiting(w.Pod.Spec.Containers),
		},
	}
}

func loadState(dir string) (state, error) {
	s := state{Status: wire.Status{Phase: corev1.PodPending}}
	data, err := os.ReadFile(filepath.Join(dir, stateFile))
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return s, err
	case json.Unmarshal(data, &s) != nil:
		// The Pod may have run, so it must not run again.
		s = state{Status: wire.Status{Started: true}}
		s.abandon("AgentLost", "the agent's record of the Pod is damaged")
	}
	return s, nil
}

func (s *state) save(dir string) error {
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return replaceFile(filepath.Join(dir, stateFile), data)
}

func mountStatuses(c corev1.Container) (statuses []corev1.VolumeMountStatus) {
	for _, mount := range c.VolumeMounts {
		status := corev1.VolumeMountStatus{Name: mount.Name, MountPath: mount.MountPath, ReadOnly: mount.ReadOnly}
		if mount.ReadOnly {
			status.RecursiveReadOnly = new(corev1.RecursiveReadOnlyDisabled)
		}
		statuses = append(statuses, status)
	}
	return statuses
}
