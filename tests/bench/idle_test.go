//go:build bench

package bench

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	. "github.com/onsi/gomega"
	"helm.sh/helm/v3/pkg/cli/values"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/tests/cluster"
)

const (
	metricsPort = "8080"
	pprofPort   = "6060"
	cpuMetric   = "process_cpu_seconds_total"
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

// usage has the CPU time of all replicas together, and the largest one's resident bytes.
type usage struct{ cpuSeconds, resident float64 }

func mebibytes(bytes float64) string { return fmt.Sprintf("%.0f MiB", bytes/(1<<20)) }

// observed are the values for a manager on fake whose log has exact times, and whose metrics and profiles need no token.
func observed() values.Options {
	return values.Options{Values: []string{
		"providers.fake.enabled=true",
		"extraArgs={--zap-time-encoding=rfc3339nano,--metrics-bind-address=:" + metricsPort + ",--pprof-bind-address=:" + pprofPort + "}",
	}}
}

func (b *bench) installObserved() {
	b.t.Cleanup(func() { b.Expect(b.Uninstall(b.ctx)).To(Succeed()) })
	b.Expect(b.Install(b.ctx, observed())).To(Succeed())
}

func (b *bench) managerUsage() (u usage) {
	var replicas corev1.PodList
	b.Expect(b.List(b.ctx, &replicas, client.InNamespace(cluster.Namespace), cluster.Managers)).To(Succeed())
	for _, replica := range replicas.Items {
		metrics, err := b.Clientset.CoreV1().Pods(cluster.Namespace).ProxyGet("http", replica.Name, metricsPort, "metrics", nil).DoRaw(b.ctx)
		b.Expect(err).NotTo(HaveOccurred())
		u = usage{u.cpuSeconds + b.sample(metrics, cpuMetric), max(u.resident, b.sample(metrics, "process_resident_memory_bytes"))}
	}
	return u
}

func (b *bench) apiServerCPU() float64 {
	metrics, err := b.Clientset.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(b.ctx)
	b.Expect(err).NotTo(HaveOccurred())
	return b.sample(metrics, cpuMetric)
}

func (b *bench) sample(metrics []byte, name string) (value float64) {
	_, rest, _ := strings.Cut(string(metrics), "\n"+name+" ")
	b.Expect(fmt.Sscan(rest, &value)).To(Equal(1), name)
	return value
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
