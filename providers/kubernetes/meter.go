package kubernetes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/nebula/nebula/internal/usage"
	"github.com/nebula/nebula/providers"
)

// meterReuse is how long one list of the member's metrics answers for all its Pods.
const meterReuse = 5 * time.Second

// meter is the member's latest resource metrics. They come from its metrics API, since its kubelets' own
// can be had only with nodes/proxy, which is a right to run commands in every Pod.
type meter struct {
	mu      sync.Mutex
	listed  time.Time
	failure error
	// pods is by instance ID.
	pods map[string][]usage.Container
}

// ResourceMetrics implements providers.Meter. It is errors.ErrUnsupported where the member has no metrics API.
func (m *member) ResourceMetrics(ctx context.Context, ref providers.Ref) (io.ReadCloser, error) {
	m.meter.mu.Lock()
	defer m.meter.mu.Unlock()
	if time.Since(m.meter.listed) >= meterReuse {
		// Those who have waited out a slow list do not each start another.
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		list, err := m.listMetrics(ctx)
		m.meter.listed, m.meter.failure = time.Now(), err
		if err == nil {
			m.meter.record(list)
		}
	}
	if m.meter.failure != nil {
		return nil, m.meter.failure
	}
	return usage.Report{Containers: m.meter.pods[ref.ID]}.Text(), nil
}

func (m *member) listMetrics(ctx context.Context) ([]metricsv1beta1.PodMetrics, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	result := m.core.RESTClient().Get().AbsPath("/apis", metricsv1beta1.SchemeGroupVersion.String(), "pods").
		Param("labelSelector", m.selector()).SetHeader("Accept", "application/json").Do(ctx)
	if err := result.Error(); apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("%w: the member cluster runs no metrics-server", errors.ErrUnsupported)
	} else if err != nil {
		return nil, classify(err)
	}
	var list metricsv1beta1.PodMetricsList
	body, _ := result.Raw()
	err := json.Unmarshal(body, &list)
	return list.Items, err
}

// record turns the member's rates back into counters, which move only when its samples do.
func (m *meter) record(list []metricsv1beta1.PodMetrics) {
	pods := make(map[string][]usage.Container, len(list))
	for _, pod := range list {
		id := pod.Namespace + "/" + pod.Name
		for _, measured := range pod.Containers {
			c := usage.Container{Namespace: pod.Namespace, Pod: pod.Name, Name: measured.Name}
			c.Time = pod.Timestamp.Add(-pod.Window.Duration)
			if i := slices.IndexFunc(m.pods[id], func(known usage.Container) bool { return known.Name == c.Name }); i >= 0 {
				c = m.pods[id][i]
			}
			if elapsed := pod.Timestamp.Sub(c.Time); elapsed > 0 {
				c.Time = pod.Timestamp.Time
				c.CPU += measured.Usage.Cpu().AsApproximateFloat64() * elapsed.Seconds()
			}
			c.Memory = measured.Usage.Memory().AsApproximateFloat64()
			pods[id] = append(pods[id], c)
		}
	}
	m.pods = pods
}
