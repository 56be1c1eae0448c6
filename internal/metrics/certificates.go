package metrics

import (
	"crypto/tls"

	"github.com/prometheus/client_golang/prometheus"
)

var (
	certificateStart  = gauge("nebula_certificate_start_timestamp_seconds", "When the certificate that this replica serves became valid.", "certificate")
	certificateExpiry = gauge("nebula_certificate_expiry_timestamp_seconds", "When the certificate that this replica serves expires.", "certificate")
)

// Certificates has, by name, what a replica's TLS servers get their certificates from.
type Certificates map[string]func(*tls.ClientHelloInfo) (*tls.Certificate, error)

// Describe implements prometheus.Collector.
func (Certificates) Describe(out chan<- *prometheus.Desc) {
	out <- certificateStart
	out <- certificateExpiry
}

// Collect implements prometheus.Collector. A certificate that is not issued yet has no series.
func (c Certificates) Collect(out chan<- prometheus.Metric) {
	for name, get := range c {
		if served, err := get(nil); err == nil && served.Leaf != nil {
			out <- reading(certificateStart, float64(served.Leaf.NotBefore.Unix()), name)
			out <- reading(certificateExpiry, float64(served.Leaf.NotAfter.Unix()), name)
		}
	}
}
