// Package usage writes what Pods use, in the form of a kubelet's /metrics/resource. The agent links it, so it stays light.
package usage

import (
	"bytes"
	"fmt"
	"io"
	"time"
)

// The metrics that metrics-server reads.
const (
	ContainerCPU    = "container_cpu_usage_seconds_total"
	ContainerMemory = "container_memory_working_set_bytes"
	ContainerStart  = "container_start_time_seconds"
	NodeCPU         = "node_cpu_usage_seconds_total"
	NodeMemory      = "node_memory_working_set_bytes"
)

// metrics-server takes a zero for a missing value and drops the whole Pod, so an idle one reports these.
const (
	leastCPU    = 1e-6
	leastMemory = 1
)

// Sample is one measurement.
type Sample struct {
	Time time.Time
	// CPU is all the seconds used so far, and Memory the bytes in use now.
	CPU, Memory float64
}

// Container is a container's latest sample.
type Container struct {
	Namespace, Pod, Name string
	// Started is when CPU was zero, if that is known.
	Started time.Time
	Sample
}

// Report is one answer to a scrape.
type Report struct {
	// Node is nil where there is no total.
	Node       *Sample
	Containers []Container
}

// Text returns the report in Prometheus's text format, as a providers.Meter does.
func (r Report) Text() io.ReadCloser {
	text := &bytes.Buffer{}
	fmt.Fprintf(text, "# TYPE %s counter\n", ContainerCPU)
	for _, c := range r.Containers {
		fmt.Fprintf(text, "%s%s %g %d\n", ContainerCPU, c.labels(), max(c.CPU, leastCPU), c.Time.UnixMilli())
	}
	fmt.Fprintf(text, "# TYPE %s gauge\n", ContainerMemory)
	for _, c := range r.Containers {
		fmt.Fprintf(text, "%s%s %g %d\n", ContainerMemory, c.labels(), max(c.Memory, leastMemory), c.Time.UnixMilli())
	}
	fmt.Fprintf(text, "# TYPE %s gauge\n", ContainerStart)
	for _, c := range r.Containers {
		if !c.Started.IsZero() {
			fmt.Fprintf(text, "%s%s %d\n", ContainerStart, c.labels(), c.Started.Unix())
		}
	}
	if n := r.Node; n != nil {
		fmt.Fprintf(text, "# TYPE %[1]s counter\n%[1]s %g %d\n", NodeCPU, max(n.CPU, leastCPU), n.Time.UnixMilli())
		fmt.Fprintf(text, "# TYPE %[1]s gauge\n%[1]s %g %d\n", NodeMemory, max(n.Memory, leastMemory), n.Time.UnixMilli())
	}
	return io.NopCloser(text)
}

func (c Container) labels() string {
	return fmt.Sprintf("{container=%q,namespace=%q,pod=%q}", c.Name, c.Namespace, c.Pod)
}
