// Package metrics says what the manager does, in Prometheus's terms. Cost is the ledger's to report.
//
// A label's value comes from a list in this package, or names a provider, a pool or a queue.
// Nothing that a tenant or a cloud writes may become one.
package metrics

import (
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
)

// other stands for every value that is on no list.
const other = "Other"

var (
	factory = promauto.With(ctrlmetrics.Registry)

	publishing sync.Mutex
)

// Publish serves a collector's metrics, in place of those of an earlier manager in the same process.
func Publish(collector prometheus.Collector) error {
	publishing.Lock()
	defer publishing.Unlock()
	// A collector is known by its metrics' names.
	ctrlmetrics.Registry.Unregister(collector)
	return ctrlmetrics.Registry.Register(collector)
}

func counter(name, help string, labels ...string) *prometheus.CounterVec {
	return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
}

func histogram(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
	return factory.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
}

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

func reading(desc *prometheus.Desc, value float64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

// values are all that a label may be.
type values []string

func (v values) bound(value, otherwise string) string {
	if slices.Contains(v, value) {
		return value
	}
	return otherwise
}
