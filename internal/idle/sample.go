package idle

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nebula/nebula/internal/procstat"
)

const (
	// busyCPU is the share of one core above which a Sandbox computes. Idle servers wake now and then.
	busyCPU = 0.02
	// busyRate is the bytes a second above which a Sandbox has traffic. Our agent may use the same interface.
	busyRate = 10 << 10
	// agentHome holds our agent where it runs among the Sandbox's own processes.
	agentHome = "/.nebula/"
)

// sample is one run of probe.sh.
type sample struct {
	at time.Time
	// size is the length of the output, which may itself have crossed the network.
	size int
	// processes are the user's, by ID.
	processes map[string]procstat.Process
	gpuBusy   bool
	network
}

// busySince reports whether anything went on between two samples.
func (s *sample) busySince(last *sample) bool {
	elapsed := s.at.Sub(last.at)
	var used time.Duration
	for pid, now := range s.processes {
		before := last.processes[pid]
		if now.Runnable && before.Runnable {
			return true // on a crowded node it may get next to no CPU
		}
		if used += now.CPU; before.CPU <= now.CPU {
			used -= before.CPU // otherwise the number has gone to a new process
		}
	}
	for connection := range s.closed {
		if !last.closed[connection] {
			return true
		}
	}
	return s.connected || last.connected || s.gpuBusy || last.gpuBusy || s.opened != last.opened ||
		used.Seconds() > (2*procstat.Tick).Seconds()+busyCPU*elapsed.Seconds() ||
		float64(s.bytes-last.bytes) > float64(2*last.size)+busyRate*elapsed.Seconds()
}

// parse reads the output of probe.sh. What it cannot understand is an error, never an idle Sandbox.
func parse(output string) (*sample, error) {
	if !strings.HasSuffix(output, "== end\n") {
		return nil, errors.New("the output is incomplete")
	}
	sections := map[string][]string{}
	var section string
	for line := range strings.Lines(output) {
		line = strings.TrimSpace(line)
		if name, heading := strings.CutPrefix(line, "== "); heading {
			section = name
		} else if line != "" {
			sections[section] = append(sections[section], line)
		}
	}
	self := strings.Join(sections["self"], "")
	owners := parseOwners(sections["links"], sections["hidden"])
	if owners.programs[self] == "" {
		return nil, errors.New("cannot list processes; the image needs ls and /proc")
	}

	s := &sample{size: len(output), processes: map[string]procstat.Process{}}
	for _, line := range sections["stat"] {
		pid, _, _ := strings.Cut(line, " ")
		p, err := procstat.Parse(line)
		if err != nil {
			return nil, fmt.Errorf("cannot read the state of process %q: %w", pid, err)
		}
		if pid != self && !owners.agent(pid) {
			s.processes[pid] = p
		}
	}
	if len(s.processes) == 0 {
		return nil, errors.New("no process is visible")
	}
	for _, line := range sections["gpu"] {
		percent, err := strconv.Atoi(line)
		if err != nil {
			return nil, fmt.Errorf("nvidia-smi gives %q for a GPU's use", line)
		}
		s.gpuBusy = s.gpuBusy || percent > 0
	}
	if err := errors.Join(s.readSockets(sections["tcp"], owners), s.readCounters(sections["snmp"], sections["dev"])); err != nil {
		return nil, err
	}
	return s, nil
}
