package supervisor

import (
	"os"
	"strconv"

	"github.com/nebula/nebula/internal/procstat"
)

// descendants are all of the container's processes, since its orphans come to the agent.
func descendants() []procstat.Process {
	children := map[int][]int{}
	all := processes()
	for pid, p := range all {
		children[p.Parent] = append(children[p.Parent], pid)
	}
	var found []procstat.Process
	for queue := children[os.Getpid()]; len(queue) > 0; queue = queue[1:] {
		found, queue = append(found, all[queue[0]]), append(queue, children[queue[0]]...)
	}
	return found
}

// processes returns every process that can be seen, by its ID.
func processes() map[int]procstat.Process {
	all := map[int]procstat.Process{}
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

func readProcess(pid int) (procstat.Process, error) {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return procstat.Process{}, err
	}
	return procstat.Parse(string(stat))
}
