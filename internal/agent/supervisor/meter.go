package supervisor

import (
	"context"
	"io"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/nebula/nebula/internal/usage"
)

// ticksPerSecond is the unit of the times in /proc, on every architecture that Linux runs Go on.
const ticksPerSecond = 100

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
		cpu += float64(p.ticks) / ticksPerSecond
		sample.Memory += float64(p.pages) * float64(os.Getpagesize())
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

// descendants are all of the container's processes, since its orphans come to the agent.
func descendants() []process {
	children := map[int][]int{}
	all := processes()
	for pid, p := range all {
		children[p.parent] = append(children[p.parent], pid)
	}
	var found []process
	for queue := children[os.Getpid()]; len(queue) > 0; queue = queue[1:] {
		found, queue = append(found, all[queue[0]]), append(queue, children[queue[0]]...)
	}
	return found
}

// processes returns every process that can be seen, by its ID.
func processes() map[int]process {
	all := map[int]process{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if p, err := readProcess(pid); err == nil {
				all[pid] = p
			}
		}
	}
	return all
}
