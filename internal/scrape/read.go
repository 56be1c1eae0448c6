package scrape

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/internal/usage"
	"github.com/nebula/nebula/providers"
)

const (
	// maxReport is what a kubelet says of about a hundred containers.
	maxReport = 64 << 10
	// No instance has used more than these. They keep a false report from overflowing a node's total.
	maxCPUSeconds  = 1e10
	maxMemoryBytes = 1 << 46
	// maxSeconds is in the year 2255, near the end of what metrics-server can count.
	maxSeconds = 9e9
)

// measure returns what a Pod's running containers use. A tenant may control the instance, so only numbers are taken
// from its report. Every name is the Pod's own.
func measure(ctx context.Context, meter providers.Meter, ref providers.Ref, pod *corev1.Pod) ([]usage.Container, error) {
	report, err := meter.ResourceMetrics(ctx, ref)
	if err != nil {
		return nil, err
	}
	defer report.Close()
	text, err := io.ReadAll(io.LimitReader(report, maxReport+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxReport {
		return nil, fmt.Errorf("the instance's report is over %d KiB", maxReport>>10)
	}
	return parse(text, pod, time.Now())
}

func parse(text []byte, pod *corev1.Pod, now time.Time) ([]usage.Container, error) {
	families, err := decode(text)
	if err != nil {
		return nil, fmt.Errorf("the instance's report is malformed: %w", err)
	}
	var containers []usage.Container
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if status.State.Running == nil {
			continue
		}
		cpu, hasCPU := find(families[usage.ContainerCPU], status.Name, maxCPUSeconds)
		memory, hasMemory := find(families[usage.ContainerMemory], status.Name, maxMemoryBytes)
		if !hasCPU || !hasMemory {
			// Some containers' figures would pass for the whole Pod's.
			return nil, fmt.Errorf("the instance has not measured container %s", status.Name)
		}
		c := usage.Container{
			Namespace: pod.Namespace, Pod: pod.Name, Name: status.Name,
			Sample: usage.Sample{Time: now, CPU: cpu.value, Memory: memory.value},
		}
		// A kubelet's sample can be seconds old, and a rate needs its true time.
		if cpu.millis > 0 && cpu.millis < maxSeconds*1000 {
			c.Time = time.UnixMilli(cpu.millis)
		}
		if start, ok := find(families[usage.ContainerStart], status.Name, maxSeconds); ok {
			c.Started = time.Unix(int64(start.value), 0)
		}
		containers = append(containers, c)
	}
	return containers, nil
}

func decode(text []byte) (families map[string]*dto.MetricFamily, err error) {
	// The parser is not written for hostile input, and a panic here would end the manager.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	return parser.TextToMetricFamilies(bytes.NewReader(text))
}

type point struct {
	value  float64
	millis int64
}

// find returns a container's first value, if it is from zero to limit.
func find(family *dto.MetricFamily, container string, limit float64) (point, bool) {
	for _, metric := range family.GetMetric() {
		if slices.ContainsFunc(metric.GetLabel(), func(l *dto.LabelPair) bool { return l.GetName() == "container" && l.GetValue() == container }) {
			// A metric is of one of these types, and the others give zero.
			value := metric.GetCounter().GetValue() + metric.GetGauge().GetValue() + metric.GetUntyped().GetValue()
			return point{value, metric.GetTimestampMs()}, value >= 0 && value <= limit
		}
	}
	return point{}, false
}
