//go:build bench

package bench

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

type report struct {
	install       installTimes
	alone, inTurn scenario
}

type scenario struct {
	name             string
	nebula, baseline lifecycle
}

func (p pass) percentile(n int) time.Duration {
	return slices.Sorted(slices.Values(p.latencies))[(len(p.latencies)*n+99)/100-1]
}

func (p pass) medianAndWorst() string {
	return short(p.percentile(50)) + ", " + short(p.percentile(100))
}

func (p pass) perPod(writes int) string {
	return fmt.Sprintf("%.2f", float64(writes)/float64(len(p.latencies)))
}

func (p pass) writesPerPod() string {
	total := 0
	for _, count := range p.writes {
		total += count
	}
	return p.perPod(total)
}

func short(d time.Duration) string {
	if d < time.Second {
		return fmt.Sprintf("%d ms", d.Round(time.Millisecond).Milliseconds())
	}
	return fmt.Sprintf("%.1f s", d.Seconds())
}

// print writes Markdown tables, to be pasted into docs/performance.md.
func (r report) print(out io.Writer) {
	rows := [][]string{
		{"`helm install` to the first admitted Pod", short(r.install.admitted), short(r.install.baseline), "8 s"},
		{"`helm install --wait` returns", short(r.install.returned), "", ""},
	}
	timed := func(name string, s scenario, target string, figure func(lifecycle) time.Duration) {
		rows = append(rows, []string{name + ", " + s.name, short(figure(s.nebula)), short(figure(s.baseline)), target})
	}
	timed("Create to Ready, median", r.inTurn, "250 ms", func(l lifecycle) time.Duration { return l.up.percentile(50) })
	timed("Create to Ready, 95th percentile", r.inTurn, "", func(l lifecycle) time.Duration { return l.up.percentile(95) })
	timed("Delete to gone, median", r.inTurn, "500 ms", func(l lifecycle) time.Duration { return l.down.percentile(50) })
	timed("Delete to gone, 95th percentile", r.inTurn, "", func(l lifecycle) time.Duration { return l.down.percentile(95) })
	table(out, []string{"Time", "Nebula", "Baseline", "Target"}, rows)
	printWrites(out, r.alone, r.inTurn)
}

func printWrites(out io.Writer, scenarios ...scenario) {
	writesTable(out, scenarios, "Manager writes per Pod, up", "6", func(l lifecycle) pass { return l.up })
	writesTable(out, scenarios, "Manager writes per Pod, down", "4", func(l lifecycle) pass { return l.down })
}

func writesTable(out io.Writer, scenarios []scenario, title, target string, direction func(lifecycle) pass) {
	header, totals, kinds := []string{title}, []string{"All"}, map[string]int{}
	for _, s := range scenarios {
		header, totals = append(header, s.name), append(totals, direction(s.nebula).writesPerPod())
		maps.Copy(kinds, direction(s.nebula).writes)
	}
	rows := [][]string{append(totals, target)}
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		row := []string{kind}
		for _, s := range scenarios {
			p := direction(s.nebula)
			row = append(row, p.perPod(p.writes[kind]))
		}
		rows = append(rows, append(row, ""))
	}
	table(out, append(header, "Target"), rows)
}

func table(out io.Writer, header []string, rows [][]string) {
	w := tabwriter.NewWriter(out, 0, 0, 1, ' ', 0)
	fmt.Fprintln(w)
	for _, row := range slices.Concat([][]string{header, slices.Repeat([]string{"---"}, len(header))}, rows) {
		fmt.Fprintf(w, "| %s\t|\n", strings.Join(row, "\t| "))
	}
	_ = w.Flush()
}
