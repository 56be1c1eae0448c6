package idle

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// tick is the unit of CPU time in /proc.
	tick = 10 * time.Millisecond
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
	processes map[string]process
	gpuBusy   bool
	network
}

type process struct {
	// cpu is the time that it and its finished children have used so far.
	cpu      time.Duration
	runnable bool
}

// busySince reports whether anything went on between two samples.
func (s *sample) busySince(last *sample) bool {
	elapsed := s.at.Sub(last.at)
	var used time.Duration
	for pid, now := range s.processes {
		before := last.processes[pid]
		if now.runnable && before.runnable {
			return true // on a crowded node it may get next to no CPU
		}
		if used += now.cpu; before.cpu <= now.cpu {
			used -= before.cpu // otherwise the number has gone to a new process
		}
	}
	for connection := range s.closed {
		if !last.closed[connection] {
			return true
		}
	}
	return s.connected || last.connected || s.gpuBusy || last.gpuBusy || s.opened != last.opened ||
		used.Seconds() > (2*tick).Seconds()+busyCPU*elapsed.Seconds() ||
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

	s := &sample{size: len(output), processes: map[string]process{}}
	for _, line := range sections["stat"] {
		pid, p, err := parseStat(line)
		if err != nil {
			return nil, err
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

// parseStat reads a line of /proc/PID/stat. The command's name, in brackets, may hold anything.
func parseStat(line string) (pid string, p process, err error) {
	const utime, cstime = 11, 14
	pid, _, _ = strings.Cut(line, " ")
	fields := strings.Fields(line[strings.LastIndexByte(line, ')')+1:])
	if len(fields) <= cstime {
		return "", p, fmt.Errorf("cannot read the state of process %q", pid)
	}
	ticks, err := sum(fields[utime : cstime+1]...)
	return pid, process{cpu: time.Duration(ticks) * tick, runnable: fields[0] == "R"}, err
}

// owners tells whose a socket is.
type owners struct {
	// programs has each process's executable.
	programs map[string]string
	// holders has a process for each socket's inode.
	holders map[string]string
	// hidden are the users who have a process whose files we may not see.
	hidden []string
}

func parseOwners(links, hidden []string) owners {
	o := owners{programs: map[string]string{}, holders: map[string]string{}, hidden: hidden}
	var pid string
	for _, line := range links {
		entry, target, isLink := strings.Cut(line, " -> ")
		name := entry[strings.LastIndexByte(entry, ' ')+1:]
		if process, ok := strings.CutSuffix(name, "/fd:"); ok && !isLink {
			pid = process
		} else if process, ok := strings.CutSuffix(name, "/exe"); ok {
			o.programs[process] = target
		} else if inode, ok := strings.CutPrefix(target, "socket:["); ok {
			o.holders[strings.TrimSuffix(inode, "]")] = pid
		}
	}
	return o
}

func (o owners) agent(pid string) bool { return strings.HasPrefix(o.programs[pid], agentHome) }

// of tells whether a socket is held in the container at all, and whether by the user rather than our agent.
func (o owners) of(s socket) (inside, users bool) {
	if pid, seen := o.holders[s.inode]; seen {
		return true, !o.agent(pid)
	}
	unseen := slices.Contains(o.hidden, s.uid)
	return unseen, unseen
}

func sum(numbers ...string) (total int64, err error) {
	for _, number := range numbers {
		n, err := strconv.ParseInt(number, 10, 64)
		if err != nil {
			return 0, err
		}
		total += n
	}
	return total, nil
}
