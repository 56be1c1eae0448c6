// Package scrape gathers what the Pods on virtual nodes use. It asks the instances only when it is asked itself.
package scrape

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula/nebula/internal/usage"
	"github.com/nebula/nebula/providers"
)

const (
	// patience is how long an instance has to answer: half of metrics-server's default timeout.
	patience = 5 * time.Second
	// reuse is how long one round of questions serves every scraper.
	reuse = 2 * time.Second
)

// Node measures one virtual node.
type Node struct {
	// Pods returns the Pods that run on the node.
	Pods func(context.Context) ([]*corev1.Pod, error)
	// Locate returns a Pod's instance.
	Locate func(context.Context, *corev1.Pod) (providers.Workloads, providers.Ref, error)
	Log    logr.Logger

	mu     sync.Mutex
	latest usage.Report
	taken  time.Time
	// cpu is the node's total, which must not fall when a Pod goes. It grows by what each container has used since counted.
	cpu     float64
	counted map[containerID]float64
}

type containerID struct {
	pod  types.UID
	name string
}

type reading struct {
	pod        types.UID
	containers []usage.Container
}

// Report returns the usage of the Pods that answer in time, and their sum as the node's.
func (n *Node) Report(ctx context.Context) (usage.Report, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if time.Since(n.taken) < reuse {
		return n.latest, nil
	}
	pods, err := n.Pods(ctx)
	if err != nil {
		return usage.Report{}, err
	}

	total := usage.Sample{Time: time.Now()}
	report, counted := usage.Report{}, map[containerID]float64{}
	for _, r := range n.readAll(ctx, pods) {
		for _, c := range r.containers {
			id := containerID{r.pod, c.Name}
			if before, known := n.counted[id]; known {
				n.cpu += max(c.CPU-before, 0)
			}
			counted[id] = c.CPU
			total.Memory += c.Memory
		}
		report.Containers = append(report.Containers, r.containers...)
	}
	// A node whose Pods cannot be measured is unknown, not idle.
	if total.CPU = n.cpu; len(pods) == 0 || len(report.Containers) > 0 {
		report.Node = &total
	}
	n.latest, n.taken, n.counted = report, time.Now(), counted
	return report, nil
}

// readAll asks every instance at once, so that no number of slow ones keeps another waiting.
func (n *Node) readAll(ctx context.Context, pods []*corev1.Pod) []reading {
	// Other scrapers get this answer too, so it does not end with the one who asked first.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	answers := make(chan reading, len(pods))
	for _, pod := range pods {
		go func() {
			containers, err := n.read(ctx, pod)
			if err != nil && !errors.Is(err, errors.ErrUnsupported) {
				n.Log.V(1).Info("a Pod has no resource metrics", "pod", pod.Namespace+"/"+pod.Name, "reason", err.Error())
			}
			answers <- reading{pod.UID, containers}
		}()
	}
	var readings []reading
	for range pods {
		select {
		case answer := <-answers:
			readings = append(readings, answer)
		case <-ctx.Done():
			return readings
		}
	}
	return readings
}

func (n *Node) read(ctx context.Context, pod *corev1.Pod) ([]usage.Container, error) {
	workloads, ref, err := n.Locate(ctx, pod)
	if err != nil {
		return nil, err
	}
	meter, ok := workloads.(providers.Meter)
	if !ok {
		return nil, errors.ErrUnsupported
	}
	return measure(ctx, meter, ref, pod)
}
