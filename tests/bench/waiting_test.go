//go:build bench

package bench

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers/fake"
	"github.com/nebula/nebula/tests/cluster"
)

var (
	waitingPods = flag.Int("waiting", 10_000, "how many Pods wait")
	queueCount  = flag.Int("queues", 100, "how many queues they wait in")
)

// turnovers is how many starts are timed, each in a queue of its own.
const turnovers = 20

// queueBench is a run with many queues, each of which has room for one Pod or for none.
type queueBench struct {
	*bench
	created int

	mu   sync.Mutex
	pods map[string]queuedPod
}

// queuedPod is what a watch has shown of one.
type queuedPod struct {
	queue string
	// waitsFor is its message while it is Queued.
	waitsFor string
	readyAt  time.Time
}

func TestWaitingPods(t *testing.T) {
	q := &queueBench{bench: newBench(t), pods: map[string]queuedPod{}}
	q.Expect(*queueCount).To(BeNumerically(">", 0), "-queues must be positive")
	q.Expect(*waitingPods).To(BeNumerically(">=", *queueCount), "-waiting must be at least -queues")
	q.Expect(*idleWindow).To(BeNumerically(">", 0), "-idle-window must be positive")
	queues, few := *queueCount, min(turnovers, *queueCount)
	q.install()
	empty := q.measureIdle("Empty")

	q.eachOf(queues, func(i int) error { return q.Create(q.ctx, newQueue(queueName(i), 1)) })
	q.add(queues)
	q.await(queues, 0, "")
	q.add(few)
	q.await(queues, few, inUse)
	startBesideFew := q.timeTurnovers(few)
	running := q.measureIdle(fmt.Sprintf("%d running", queues))

	// With no quota nothing runs, so not even the spend changes.
	q.setQuota(0)
	q.deleteAll()
	q.add(*waitingPods)
	q.await(0, *waitingPods, noQuota)
	waiting := q.measureIdle(fmt.Sprintf("%d waiting", *waitingPods))

	q.add(queues)
	q.setQuota(1)
	q.await(queues, *waitingPods, inUse)
	both := q.measureIdle("Both")
	startBesideMany := q.timeTurnovers(few)
	failover := q.timeFailovers(q.addLimitedPool())

	header, rows := idleTable(empty, running, waiting, both)
	table(os.Stdout, header, rows)
	table(os.Stdout, []string{fmt.Sprintf("With %d waiting, median and worst", *waitingPods), "Nebula", "Baseline", "Target"}, [][]string{
		{"A running Pod's deletion to the next one Ready", startBesideMany.medianAndWorst(), startBesideFew.medianAndWorst(), ""},
		{"Refusal to the next launch call", failover.medianAndWorst(), q.timeTwoWrites().medianAndWorst(), failoverTarget},
	})
}

// Parts of the two messages with which a Pod is Queued.
const (
	inUse   = "is in use"
	noQuota = "more than the whole"
)

func queueName(i int) string { return fmt.Sprint("team-", i%*queueCount) }

func (q *queueBench) install() {
	q.writes = q.openAuditLog()
	q.installWith(observed())
	q.Expect(q.Create(q.ctx, cluster.Pool(pool, fake.Name))).To(Succeed())
	q.namespace = q.newNamespace()
	ctx, stop := context.WithCancel(q.ctx)
	q.t.Cleanup(func() {
		defer stop()
		q.deleteAll()
	})
	q.Expect(q.WatchPods(ctx, q.namespace, q.see)).To(Succeed())
}

func (q *queueBench) see(pod *corev1.Pod, gone bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	seen := queuedPod{queue: pod.Labels[v1alpha1.LabelQueue], readyAt: q.pods[pod.Name].readyAt}
	if placed := cluster.Condition(pod, v1alpha1.PodPlaced); cluster.Ready(pod) && seen.readyAt.IsZero() {
		seen.readyAt = time.Now()
	} else if placed.Reason == v1alpha1.ReasonQueued {
		seen.waitsFor = placed.Message
	}
	if q.pods[pod.Name] = seen; gone {
		delete(q.pods, pod.Name)
	}
}

// find returns the Pods that match, by name.
func (q *queueBench) find(match func(queuedPod) bool) map[string]queuedPod {
	q.mu.Lock()
	defer q.mu.Unlock()
	found := map[string]queuedPod{}
	for name, pod := range q.pods {
		if match(pod) {
			found[name] = pod
		}
	}
	return found
}

func (p queuedPod) running() bool { return !p.readyAt.IsZero() }

// await returns once so many Pods run, and so many say why they do not.
func (q *queueBench) await(running, waiting int, why string) {
	says := func(p queuedPod) bool { return !p.running() && strings.Contains(p.waitsFor, why) }
	q.Eventually(func() [2]int { return [2]int{len(q.find(queuedPod.running)), len(q.find(says))} }).
		WithPolling(time.Second).Should(Equal([2]int{running, waiting}), "Pods that run, and that wait")
	q.t.Logf("%d run and %d wait", running, waiting)
}

// add deals new Pods out to the queues, from the first.
func (q *queueBench) add(count int) {
	q.eachOf(count, func(i int) error {
		pod := q.nebulaPod()
		pod.Namespace, pod.Name, pod.Labels[v1alpha1.LabelQueue] = q.namespace, "pod-"+strconv.Itoa(q.created+i), queueName(i)
		return q.Create(q.ctx, pod)
	})
	q.created += count
}

func (q *queueBench) setQuota(gpus int64) {
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"capability":{%q:%d}}}`, v1alpha1.ResourceGPU, gpus))
	q.eachOf(*queueCount, func(i int) error { return q.Patch(q.ctx, newQueue(queueName(i), gpus), patch) })
}

func (q *queueBench) delete(name string) error {
	pod := &corev1.Pod{}
	pod.Namespace, pod.Name = q.namespace, name
	return client.IgnoreNotFound(q.Delete(q.ctx, pod))
}

// deleteAll takes the waiting Pods first, or each would start as the one before it went.
func (q *queueBench) deleteAll() {
	for _, match := range []func(queuedPod) bool{func(p queuedPod) bool { return !p.running() }, queuedPod.running} {
		names := slices.Collect(maps.Keys(q.find(match)))
		q.eachOf(len(names), func(i int) error { return q.delete(names[i]) })
	}
	q.await(0, 0, "")
}

// timeTurnovers ends the running Pod of each of the first queues in turn, and times the start of the next in line.
func (q *queueBench) timeTurnovers(queues int) (p pass) {
	for i := range queues {
		runsHere := func(pod queuedPod) bool { return pod.running() && pod.queue == queueName(i) }
		old := slices.Collect(maps.Keys(q.find(runsHere)))
		q.Expect(old).To(HaveLen(1), "running in %s", queueName(i))
		start := time.Now()
		q.Expect(q.delete(old[0])).To(Succeed())
		var next map[string]queuedPod
		q.Eventually(func() int {
			next = q.find(func(pod queuedPod) bool { return runsHere(pod) && pod.readyAt.After(start) })
			return len(next)
		}).Should(Equal(1), "started in %s", queueName(i))
		for _, pod := range next {
			p.latencies = append(p.latencies, pod.readyAt.Sub(start))
		}
	}
	return p
}
