//go:build bench

package bench

import (
	"fmt"
	"strings"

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
