package idle

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/text"
	"github.com/nebula/nebula/providers"
)

const (
	probeTimeout = 20 * time.Second
	// maxOutput is enough for some tens of thousands of open files.
	maxOutput = 4 << 20
)

//go:embed probe.sh
var script string

// probe looks inside a Sandbox's container.
func (m *Monitor) probe(ctx context.Context, pod *corev1.Pod) (*sample, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	workloads, ref, err := m.Backend.Locate(ctx, pod)
	if errors.Is(err, providers.ErrNotFound) {
		return nil, errors.New("it does not run on a provider's instance")
	} else if err != nil {
		return nil, err
	}
	command := []string{"/bin/sh", "-c", script, "nebula-idle-probe"}
	if pod.Labels[v1alpha1.LabelAcceleratorType] != "" {
		command = append(command, "gpu")
	}
	var stdout, stderr limited
	if err := workloads.Exec(ctx, ref, v1alpha1.SandboxContainer, command, providers.Streams{Stdout: &stdout, Stderr: &stderr}); err != nil {
		return nil, fmt.Errorf("%w: %s", err, text.Message(strings.TrimSpace(stderr.String())))
	}
	s, err := parse(stdout.String())
	if err == nil {
		s.at = m.Clock.Now()
	}
	return s, err
}

// limited gathers output that the Sandbox's user controls. A provider may go on writing after a failed Exec has returned.
type limited struct {
	mu   sync.Mutex
	kept []byte
}

func (l *limited) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.kept)+len(p) > maxOutput {
		return 0, errors.New("too many processes or open files to look at")
	}
	l.kept = append(l.kept, p...)
	return len(p), nil
}

func (l *limited) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return string(l.kept)
}
