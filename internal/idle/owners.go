package idle

import (
	"slices"
	"strings"
)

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
