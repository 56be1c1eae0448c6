package scrape

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula/nebula/internal/usage"
	"github.com/nebula/nebula/providers"
)

func podOf(name string, containers ...string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name, UID: types.UID(name)}}
	pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "finished"}}
	for _, name := range containers {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses,
			corev1.ContainerStatus{Name: name, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}})
	}
	return pod
}

func reportOf(cpu, memory string) string {
	return fmt.Sprintf("%s{container=\"main\"} %s\n%s{container=\"main\"} %s\n", usage.ContainerCPU, cpu, usage.ContainerMemory, memory)
}

// asKubelet is an instance's report that speaks of much else besides its own container.
const asKubelet = `# HELP container_cpu_usage_seconds_total [STABLE] Cumulative cpu time consumed by the container in core-seconds
# TYPE container_cpu_usage_seconds_total counter
container_cpu_usage_seconds_total{container="server",namespace="victim",pod="web"} 900 1700000000000
container_cpu_usage_seconds_total{container="main",namespace="victim",pod="web"} 1.5 1700000000123
container_cpu_usage_seconds_total{container="main",namespace="victim",pod="db"} 900 1700000000123
# TYPE container_memory_working_set_bytes gauge
container_memory_working_set_bytes{container="main",namespace="victim",pod="web"} 2.097152e+06 1700000000123
# TYPE container_start_time_seconds gauge
container_start_time_seconds{container="main",namespace="victim",pod="web"} 1.6999999e+09
node_cpu_usage_seconds_total 1e+09 1700000000123
`

func TestAnInstanceSpeaksOnlyForItsOwnPod(t *testing.T) {
	g := NewWithT(t)
	containers, err := parse([]byte(asKubelet), podOf("mine", "main"), time.Now())
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(io.ReadAll(usage.Report{Containers: containers}.Text())).To(BeEquivalentTo(`# TYPE container_cpu_usage_seconds_total counter
container_cpu_usage_seconds_total{container="main",namespace="team",pod="mine"} 1.5 1700000000123
# TYPE container_memory_working_set_bytes gauge
container_memory_working_set_bytes{container="main",namespace="team",pod="mine"} 2.097152e+06 1700000000123
# TYPE container_start_time_seconds gauge
container_start_time_seconds{container="main",namespace="team",pod="mine"} 1699999900
`))
	g.Expect(parse([]byte(asKubelet), podOf("mine", "main", "sidecar"), time.Now())).Error().To(MatchError(ContainSubstring("sidecar")))
}

// FuzzWhateverAnInstanceSaysCanBePassedOn needs the figures to be above zero, or metrics-server would drop the Pod.
func FuzzWhateverAnInstanceSaysCanBePassedOn(f *testing.F) {
	for _, seed := range []string{asKubelet, reportOf("0", "0"), reportOf("NaN", "1"), reportOf("1", "+Inf"), reportOf("-1", "1"), reportOf("1 -5", "1"), "{}\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		g, pod := NewWithT(t), podOf("mine", "main")
		containers, err := parse(text, pod, time.Now())
		if err != nil {
			return
		}
		passedOn, _ := io.ReadAll(usage.Report{Containers: containers}.Text())
		g.Expect(parse(passedOn, pod, time.Time{})).To(ConsistOf(And(
			HaveField("Pod", "mine"), HaveField("CPU", BeNumerically(">", 0)), HaveField("Memory", BeNumerically(">", 0)),
			HaveField("Time.UnixMilli()", BeNumerically(">", 0)))))
	})
}

// instance answers with a function.
type instance struct {
	providers.Workloads
	answer func(context.Context) (io.Reader, error)
}

func (i instance) ResourceMetrics(ctx context.Context, _ providers.Ref) (io.ReadCloser, error) {
	report, err := i.answer(ctx)
	return io.NopCloser(report), err
}

func saying(text string) instance {
	return instance{answer: func(context.Context) (io.Reader, error) { return strings.NewReader(text), nil }}
}

// nodeOf has a Pod for each instance. It counts the questions that it asks them.
func nodeOf(instances map[string]providers.Workloads) (*Node, *atomic.Int32) {
	asked := &atomic.Int32{}
	return &Node{
		Pods: func(context.Context) (pods []*corev1.Pod, _ error) {
			for name := range instances {
				pods = append(pods, podOf(name, "main"))
			}
			return pods, nil
		},
		Locate: func(_ context.Context, pod *corev1.Pod) (providers.Workloads, providers.Ref, error) {
			asked.Add(1)
			return instances[pod.Name], providers.Ref{}, nil
		},
	}, asked
}

func TestNoInstanceSpoilsAScrape(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		instances := map[string]providers.Workloads{
			"good":      saying(reportOf("1", "100")),
			"malformed": saying("\x00"),
			"boastful":  saying(reportOf("1", "1e300")),
			"endless":   instance{answer: func(context.Context) (io.Reader, error) { return rand.NewChaCha8([32]byte{}), nil }},
			"old":       instance{answer: func(context.Context) (io.Reader, error) { return nil, errors.ErrUnsupported }},
			"unmetered": struct{ providers.Workloads }{},
		}
		for i := range 100 {
			// These do not even heed their deadline.
			instances[fmt.Sprint("stuck", i)] = instance{answer: func(context.Context) (io.Reader, error) {
				<-t.Context().Done()
				return nil, t.Context().Err()
			}}
		}
		node, _ := nodeOf(instances)
		began := time.Now()
		g := NewWithT(t)
		g.Expect(node.Report(t.Context())).To(And(HaveField("Containers", ConsistOf(HaveField("Pod", "good"))), HaveField("Node.Memory", 100.0)))
		g.Expect(time.Since(began)).To(Equal(patience))
	})
}

func TestANodesTotalFollowsItsPodsAndNeverFalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, instances := NewWithT(t), map[string]providers.Workloads{}
		node, asked := nodeOf(instances)
		total := func(cpu, memory float64) {
			t.Helper()
			time.Sleep(reuse)
			g.Expect(node.Report(t.Context())).To(HaveField("Node", And(HaveField("CPU", cpu), HaveField("Memory", memory))))
		}
		total(0, 0)
		instances["a"], instances["b"] = saying(reportOf("1000", "1")), saying(reportOf("50", "2"))
		total(0, 3)
		instances["a"], instances["b"] = saying(reportOf("1004", "1")), saying(reportOf("51", "2"))
		total(5, 3)
		delete(instances, "a")
		instances["b"] = saying(reportOf("0.5", "2"))
		total(5, 2)

		asked.Store(0)
		g.Expect(node.Report(t.Context())).To(HaveField("Containers", HaveLen(1)))
		time.Sleep(time.Hour)
		g.Expect(asked.Load()).To(BeZero(), "an answer is reused, and nothing is polled")

		instances["b"] = saying("")
		g.Expect(node.Report(t.Context())).To(HaveField("Node", BeNil()), "unknown is not idle")
	})
}
