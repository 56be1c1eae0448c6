package supervisor

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/internal/agent/logfile"
)

// idPrefix begins a container ID. The rest names the run's log.
const idPrefix = "nebula://"

// Logs streams the log of the newest run, or of the one in the container's last state.
func (s *Supervisor) Logs(ctx context.Context, opts corev1.PodLogOptions) (io.ReadCloser, error) {
	log, err := s.findLog(opts)
	if err != nil {
		return nil, err
	}
	reader, writer := io.Pipe()
	go func() { writer.CloseWithError(log.Copy(ctx, writer, opts)) }()
	return reader, nil
}

func (s *Supervisor) findLog(opts corev1.PodLogOptions) (*logfile.Log, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.checkName(opts.Container); err != nil {
		return nil, err
	}
	status := s.status()
	id := status.ContainerID
	if opts.Previous {
		if status.LastTerminationState.Terminated == nil {
			return nil, fmt.Errorf("previous terminated container %q not found", status.Name)
		}
		id = status.LastTerminationState.Terminated.ContainerID
	}
	switch id {
	case "":
		return nil, fmt.Errorf("container %q has not started", status.Name)
	case s.logID:
		return s.log, nil
	}
	return logfile.Open(s.logDir(id)), nil
}

func (s *Supervisor) logDir(id string) string {
	return filepath.Join(s.options.Dir, "logs", strings.TrimPrefix(id, idPrefix))
}

// newLog begins a run's log, and removes all others but that of the run before.
func (s *Supervisor) newLog(id string) (*logfile.Log, error) {
	root := s.logDir("")
	entries, _ := os.ReadDir(root)
	for _, entry := range entries {
		if idPrefix+entry.Name() != s.logID {
			_ = os.RemoveAll(filepath.Join(root, entry.Name()))
		}
	}
	log, err := logfile.Create(s.logDir(id), s.options.LogFileSize)
	if err != nil {
		return nil, err
	}
	s.log, s.logID = log, id
	return log, nil
}
