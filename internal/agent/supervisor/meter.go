package supervisor

import (
	"context"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/nebula/nebula/internal/usage"
)

// meter counts a run's CPU time. A sandbox has no cgroup of its own to ask, so it adds up the agent's descendants.
type meter struct {
	started time.Time

	mu sync.Mutex
	// seen is the last sum. It falls when a process dies with nobody to wait for it, and used must not.
	seen, used float64
}

func newMeter() *meter { return &meter{started: time.Now(), seen: reapedCPU()} }

// ResourceMetrics implements server.Meter. The report names only the container.
func (s *Supervisor) ResourceMetrics(context.Context) (io.ReadCloser, error) {
	s.mu.Lock()
	r := s.run
	s.mu.Unlock()
	if r == nil {
		return nil, errNotRunning
	}
	return usage.Report{Containers: []usage.Container{{Name: r.container.Name, Started: r.meter.started, Sample: r.meter.sample()}}}.Text(), nil
}

func (m *meter) sample() usage.Sample {
	m.mu.Lock()
	defer m.mu.Unlock()
	sample, cpu := usage.Sample{Time: time.Now()}, reapedCPU()
	for _, p := range descendants() {
		cpu += p.CPU.Seconds()
		sample.Memory += float64(p.Pages) * float64(os.Getpagesize())
	}
	m.used += max(cpu-m.seen, 0)
	m.seen, sample.CPU = cpu, m.used
	return sample
}

// reapedCPU is the seconds used by the children that have ended, and by theirs.
func reapedCPU() float64 {
	var used syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_CHILDREN, &used)
	return time.Duration(used.Utime.Nano() + used.Stime.Nano()).Seconds()
}
