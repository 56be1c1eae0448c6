package ledger

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// tenant is the labels of the cost metrics.
type tenant struct{ namespace, pool, queue string }

// idleTenant is how long a series outlasts its last instance, which gives every scraper its final value.
const idleTenant = time.Hour

var (
	tenantLabels = []string{"namespace", "nodepool", "queue"}
	hourlyCost   = prometheus.NewDesc("nebula_hourly_cost_dollars", "List price of the instances that are held, in US dollars an hour.", tenantLabels, nil)
	spend        = prometheus.NewDesc("nebula_spend_dollars_total", "Spend at list prices since this leader began to count, in US dollars.", tenantLabels, nil)
)

func (l *Ledger) tenant(t tenant) *meter {
	if l.tenants[t] == nil {
		// Here as well as in Collect, since nothing may ever collect.
		l.dropIdleTenants()
		l.tenants[t] = &meter{}
	}
	return l.tenants[t]
}

func (l *Ledger) dropIdleTenants() {
	for t, m := range l.tenants {
		if m.rate == 0 && l.Clock.Since(m.through) > idleTenant {
			delete(l.tenants, t)
		}
	}
}

// Describe implements prometheus.Collector.
func (*Ledger) Describe(out chan<- *prometheus.Desc) {
	out <- hourlyCost
	out <- spend
}

// Collect implements prometheus.Collector.
func (l *Ledger) Collect(out chan<- prometheus.Metric) {
	for t, m := range l.readTenants() {
		out <- prometheus.MustNewConstMetric(hourlyCost, prometheus.GaugeValue, m.rate.For(time.Hour), t.namespace, t.pool, t.queue)
		out <- prometheus.MustNewConstMetric(spend, prometheus.CounterValue, m.shown, t.namespace, t.pool, t.queue)
	}
}

func (l *Ledger) readTenants() map[tenant]meter {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dropIdleTenants()
	readings := make(map[tenant]meter, len(l.tenants))
	for t, m := range l.tenants {
		if m.rate > 0 {
			m.advance(l.Clock.Now())
		}
		// An end that is learnt late takes a little back, which would read as a reset of the counter.
		m.shown = max(m.shown, m.total)
		readings[t] = *m
	}
	return readings
}
