//go:build bench

package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/providers/fake"
	"github.com/nebula/nebula/tests/cluster"
)

var failovers = flag.Int("failovers", 30, "how many failovers to time for each figure")

const (
	failoverTitle  = "Refusal to the next launch call, median and worst"
	failoverTarget = "100 ms"
)

func TestFailoverAfterARefusal(t *testing.T) {
	b := newBench(t)
	b.installWith(observed())
	b.namespace = b.newNamespace()
	b.Expect(b.Create(b.ctx, soldOutFirst("unlimited"))).To(Succeed())
	limited := b.addLimitedPool()

	free, counted := b.timeFailovers(cluster.OptIn("unlimited")), b.timeFailovers(limited)
	baseline := b.timeTwoWrites().medianAndWorst()
	table(os.Stdout, []string{failoverTitle, "Nebula", "Baseline", "Target"}, [][]string{
		{"No limits", free.medianAndWorst(), baseline, failoverTarget},
		{"A dollar limit and a queue", counted.medianAndWorst(), baseline, failoverTarget},
	})
}

func soldOutFirst(name string) *v1alpha1.NodePool {
	pool := cluster.Pool(name, fake.Name, fake.RegionSoldOut, fake.RegionUS)
	pool.Spec.Failover.BlocklistTTL = &metav1.Duration{Duration: time.Second}
	return pool
}

// addLimitedPool returns the labels of a Pod that has to take its turn for each attempt.
func (b *bench) addLimitedPool() map[string]string {
	pool, queue := soldOutFirst("limited"), newQueue("roomy", 1000)
	pool.Spec.Limits = &v1alpha1.Limits{HourlyCost: dollars(10_000)}
	b.Expect(b.Create(b.ctx, pool)).To(Succeed())
	b.Expect(b.Create(b.ctx, queue)).To(Succeed())
	labels := cluster.OptIn(pool.Name)
	labels[v1alpha1.LabelQueue] = queue.Name
	return labels
}

// timeFailovers runs Pods in turn. They differ in shape, since a Pod does not try an offer that is still blocked.
func (b *bench) timeFailovers(labels map[string]string) (p pass) {
	b.Expect(*failovers).To(BeNumerically(">", 0), "-failovers must be positive")
	var refused []types.UID
	shape := int64(0)
	b.Eventually(func() int {
		pod := b.idlePod()
		pod.Namespace, pod.GenerateName, pod.Labels = b.namespace, "failover-", labels
		pod.Labels[v1alpha1.LabelAcceleratorType] = []string{"T4", "L4", "A100-80GB", "H100"}[shape%4]
		pod.Spec.Containers[0].Resources.Limits = gpuList(1 + shape/4%8)
		shape++
		b.Expect(b.Create(b.ctx, pod)).To(Succeed())
		b.awaitPod(pod, cluster.Ready)
		claim, err := claims.ForPod(b.ctx, b.Client, pod)
		b.Expect(err).NotTo(HaveOccurred())
		if claim.Spec.Attempt == 2 {
			refused = append(refused, claim.UID)
		}
		b.Expect(b.Remove(b.ctx, pod)).To(Succeed())
		return len(refused)
	}).Should(Equal(*failovers))

	calls := b.launchCalls()
	for _, claim := range refused {
		b.Expect(calls[claim]).To(HaveLen(2), "launch calls in the leader's log")
		p.latencies = append(p.latencies, calls[claim][1].Sub(calls[claim][0]))
	}
	return p
}

// launchCalls returns when fake was called for each claim. It refuses at once, so a call's time is also its refusal's.
func (b *bench) launchCalls() map[types.UID][]time.Time {
	leader, _, _ := strings.Cut(b.leaseHolder(), "_")
	log, err := b.Clientset.CoreV1().Pods(cluster.Namespace).GetLogs(leader, &corev1.PodLogOptions{}).DoRaw(b.ctx)
	b.Expect(err).NotTo(HaveOccurred())
	calls := map[types.UID][]time.Time{}
	for line := range bytes.Lines(log) {
		if bytes.Contains(line, []byte(fake.LaunchMessage)) {
			var call struct {
				TS    time.Time
				Claim types.UID
			}
			b.Expect(json.Unmarshal(line, &call)).To(Succeed())
			calls[call.Claim] = append(calls[call.Claim], call.TS)
		}
	}
	return calls
}

// timeTwoWrites is the least that a failover can take: the refusal and the next intent are each saved, and seen on a watch.
func (b *bench) timeTwoWrites() (p pass) {
	ctx, stop := context.WithTimeout(b.ctx, cluster.Patience)
	defer stop()
	pod := b.idlePod()
	pod.Namespace, pod.Name, pod.Spec.SchedulingGates = b.newNamespace(), "plain", []corev1.PodSchedulingGate{{Name: "example.com/never"}}
	b.Expect(b.Create(ctx, pod)).To(Succeed())
	watch, err := b.Clientset.CoreV1().Pods(pod.Namespace).Watch(ctx, metav1.SingleObject(pod.ObjectMeta))
	b.Expect(err).NotTo(HaveOccurred())
	defer watch.Stop()
	for i := range *failovers {
		start := time.Now()
		for write := range 2 {
			pod.Annotations = map[string]string{"write": strconv.Itoa(2*i + write)}
			b.Expect(b.Update(ctx, pod)).To(Succeed())
			b.Expect((<-watch.ResultChan()).Object).To(HaveField("ResourceVersion", pod.ResourceVersion))
		}
		p.latencies = append(p.latencies, time.Since(start))
	}
	return p
}

// awaitPod returns when a watch shows that a Pod has a property.
func (b *bench) awaitPod(pod *corev1.Pod, has func(*corev1.Pod) bool) {
	ctx, stop := context.WithTimeout(b.ctx, cluster.Patience)
	defer stop()
	watch, err := b.Clientset.CoreV1().Pods(pod.Namespace).Watch(ctx, metav1.SingleObject(pod.ObjectMeta))
	b.Expect(err).NotTo(HaveOccurred())
	defer watch.Stop()
	for event := range watch.ResultChan() {
		if seen, ok := event.Object.(*corev1.Pod); ok && has(seen) {
			return
		}
	}
	b.t.Fatalf("Pod %s is stuck", pod.Name)
}

func gpuList(count int64) corev1.ResourceList {
	return corev1.ResourceList{v1alpha1.ResourceGPU: *resource.NewQuantity(count, resource.DecimalSI)}
}

func newQueue(name string, gpus int64) *v1alpha1.Queue {
	return &v1alpha1.Queue{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.QueueSpec{Capability: gpuList(gpus)}}
}
