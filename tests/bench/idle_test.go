//go:build bench

package bench

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	. "github.com/onsi/gomega"
)

var idleWindow = flag.Duration("idle-window", time.Minute, "how long to watch an idle manager for; the default includes a sweep and a save of spend")

// spendWrites go on for as long as anything with a price runs.
var spendWrites = []string{"nodeclaims/status update", "nodepools/status update", "queues/status update"}

// idleCost is what the manager did in a window in which nobody asked for anything.
type idleCost struct {
	name   string
	writes map[string]int
	// cores is that of all replicas together, and resident the largest one's bytes.
	cores, resident float64
}

func (b *bench) measureIdle(name string) idleCost {
	b.t.Log("measuring:", name)
	b.writesUntilQuiet(spendWrites...)
	before := b.managerUsage()
	start := time.Now()
	<-time.After(*idleWindow)
	writes, err := b.writes.next()
	b.Expect(err).NotTo(HaveOccurred())
	took := time.Since(start)
	after := b.managerUsage()
	b.Expect(after.cpuSeconds).To(BeNumerically(">=", before.cpuSeconds), "a replica restarted")

	cost := idleCost{name: name, writes: map[string]int{}, cores: (after.cpuSeconds - before.cpuSeconds) / took.Seconds(), resident: after.resident}
	for _, write := range writes {
		cost.writes[write]++
	}
	return cost
}

// idleTable has a column for each cost.
func idleTable(costs ...idleCost) (header []string, rows [][]string) {
	header = []string{fmt.Sprintf("The manager, idle for %.0f s", idleWindow.Seconds())}
	kinds := map[string]int{}
	for _, cost := range costs {
		header = append(header, cost.name)
		maps.Copy(kinds, cost.writes)
	}
	add := func(name, target string, figure func(idleCost) string) {
		row := []string{name}
		for _, cost := range costs {
			row = append(row, figure(cost))
		}
		rows = append(rows, append(row, target))
	}
	add("CPU, of one core", "2%", func(c idleCost) string { return fmt.Sprintf("%.2f%%", 100*c.cores) })
	add("Resident memory", "", func(c idleCost) string { return mebibytes(c.resident) })
	add("API writes", "only spend", func(c idleCost) string {
		total := 0
		for _, count := range c.writes {
			total += count
		}
		return strconv.Itoa(total)
	})
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		add(kind, "", func(c idleCost) string { return strconv.Itoa(c.writes[kind]) })
	}
	return append(header, "Target"), rows
}
