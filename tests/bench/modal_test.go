//go:build bench

package bench

import (
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"helm.sh/helm/v3/pkg/cli/values"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/tests/clouds/modal"
	"github.com/nebula/nebula/tests/cluster"
)

// createLimit is the stand-in's, in creates a second.
const createLimit = 5

var (
	modalSingles = flag.Int("modal-singles", 20, "how many sandboxes to time one at a time")
	modalPaced   = flag.Int("modal-paced", 200, "how many Pods to create at once against a limit of 5 creates a second")
	modalIdle    = flag.Int("modal-idle", 1000, "how many idle sandboxes to watch")
	modalWindow  = flag.Duration("modal-window", 70*time.Second, "how long to count calls for; the default includes a sweep")
)

// modalBench is a run on the stand-in for Modal.
type modalBench struct {
	*bench
	standIn *cluster.Modal
	// ready and ended hold when a watch first showed that of each Pod, by name.
	ready, ended sync.Map
	idle         int
}

func TestModalOnTheStandIn(t *testing.T) {
	m := &modalBench{bench: newBench(t)}
	m.Expect(min(*modalSingles, *modalPaced)).To(BeNumerically(">", 0), "-modal-singles and -modal-paced must be positive")
	m.Expect(*modalWindow).To(BeNumerically(">", 0), "-modal-window must be positive")
	m.install()

	m.timeEnds("warm-up")
	var starts, exits, losses pass
	for i := range *modalSingles {
		start, exit, loss := m.timeEnds(strconv.Itoa(i))
		starts.latencies, exits.latencies, losses.latencies = append(starts.latencies, start), append(exits.latencies, exit), append(losses.latencies, loss)
	}
	var rows [][]string
	timed := func(name string, p pass) {
		rows = append(rows, []string{name + ", median and worst", p.medianAndWorst(), "1 s"})
	}
	timed("Sandbox's start to Pod Ready", starts)
	timed("Container's exit to Pod Succeeded", exits)
	timed("Sandbox's preemption to Pod Failed", losses)
	rows = append(rows, m.measurePacing()...)
	rows = append(rows, m.measureIdleCalls())
	table(os.Stdout, []string{"Modal stand-in", "Nebula", "Target"}, rows)
}

func (m *modalBench) install() {
	var flags values.Options
	m.standIn = m.startModal(&flags)
	m.installWith(flags)
	m.Expect(m.Create(m.ctx, cluster.Pool("modal", "modal"))).To(Succeed())

	m.namespace = m.newNamespace()
	ctx, stop := context.WithCancel(m.ctx)
	m.t.Cleanup(func() {
		stop()
		m.Expect(m.DeleteAllOf(m.ctx, &corev1.Pod{}, client.InNamespace(m.namespace))).To(Succeed())
		m.Eventually(func() int { return len(m.ledger().Live()) }).WithPolling(time.Second).Should(BeZero(), "sandboxes left")
	})
	m.Expect(m.WatchPods(ctx, m.namespace, func(pod *corev1.Pod, _ bool) {
		if cluster.Ready(pod) {
			m.ready.LoadOrStore(pod.Name, time.Now())
		} else if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
			m.ended.LoadOrStore(pod.Name, time.Now())
		}
	})).To(Succeed())
}

func (m *modalBench) ledger() modal.Ledger {
	ledger, err := m.standIn.Ledger(m.ctx)
	m.Expect(err).NotTo(HaveOccurred())
	return ledger
}

func (m *modalBench) pod(name string) *corev1.Pod {
	pod := m.nebulaPod()
	pod.Namespace, pod.Name, pod.Spec.RestartPolicy = m.namespace, name, corev1.RestartPolicyNever
	pod.Labels[v1alpha1.LabelNodePool] = "modal"
	return pod
}

func (m *modalBench) when(seen *sync.Map, name string) time.Time {
	m.Eventually(func() bool { _, ok := seen.Load(name); return ok }).Should(BeTrue(), "Pod %s is stuck", name)
	at, _ := seen.Load(name)
	return at.(time.Time)
}

// timeEnds runs one Pod whose sandbox is preempted, and one whose container exits.
func (m *modalBench) timeEnds(suffix string) (start, exit, loss time.Duration) {
	newest := func() modal.Sandbox {
		all := m.ledger().Sandboxes
		return all[len(all)-1]
	}
	lost := m.pod("lost-" + suffix)
	m.Expect(m.Create(m.ctx, lost)).To(Succeed())
	ready := m.when(&m.ready, lost.Name)
	m.Expect(m.standIn.End(m.ctx, newest().ID, modal.Preempted)).To(Succeed())
	failed, sandbox := m.when(&m.ended, lost.Name), newest()

	brief := m.pod("brief-" + suffix)
	brief.Spec.Containers[0].Command = []string{"sh", "-c", "sleep 1; echo bye"}
	m.Expect(m.Create(m.ctx, brief)).To(Succeed())
	succeeded := m.when(&m.ended, brief.Name)
	exited := m.exitTime(brief.Name, "")
	return ready.Sub(sandbox.Started), succeeded.Sub(exited), failed.Sub(sandbox.Ended)
}

// addIdle creates idle Pods until there are so many, and waits until they are all Ready.
func (m *modalBench) addIdle(total int) {
	name := func(i int) string { return fmt.Sprintf("idle-%d", i) }
	m.eachOf(total-m.idle, func(i int) error { return m.Create(m.ctx, m.pod(name(m.idle+i))) })
	for ; m.idle < total; m.idle++ {
		m.when(&m.ready, name(m.idle))
	}
}

func (m *modalBench) measurePacing() [][]string {
	m.Expect(m.standIn.SetFaults(m.ctx, modal.Faults{CreatesPerSecond: createLimit})).To(Succeed())
	before, start := m.ledger(), time.Now()
	m.addIdle(*modalPaced)
	took, after := time.Since(start), m.ledger()
	m.Expect(m.standIn.SetFaults(m.ctx, modal.Faults{})).To(Succeed())

	var claims v1alpha1.NodeClaimList
	m.Expect(m.List(m.ctx, &claims)).To(Succeed())
	refused := 0
	for _, claim := range claims.Items {
		refused += len(slices.DeleteFunc(claim.Status.Attempts, func(a v1alpha1.Attempt) bool { return a.Result == v1alpha1.AttemptHeld }))
	}
	return [][]string{
		{fmt.Sprintf("All Ready, %d Pods against %d creates a second", *modalPaced, createLimit), short(took), ""},
		{"Sandboxes created for them", strconv.Itoa(len(after.Sandboxes) - len(before.Sandboxes)), strconv.Itoa(*modalPaced)},
		{"Calls throttled", strconv.Itoa(after.Throttled - before.Throttled), ""},
		{"Attempts refused, which would blocklist an offer", strconv.Itoa(refused), "0"},
		{"Image builds in the whole run", strconv.Itoa(len(after.Builds)), "1"},
	}
}

func (m *modalBench) measureIdleCalls() []string {
	m.addIdle(*modalIdle)
	from := time.Now()
	<-time.After(*modalWindow)
	until := time.Now()
	ledger, err := m.standIn.LedgerWithCalls(m.ctx)
	m.Expect(err).NotTo(HaveOccurred())
	m.Expect(ledger.Live()).To(HaveLen(m.idle), "the sandboxes must have run all the while")
	rate := float64(ledger.CallsBetween(from, until)) / until.Sub(from).Seconds()
	return []string{fmt.Sprintf("Calls a second, watching %d idle sandboxes", m.idle), fmt.Sprintf("%.1f", rate), "25"}
}
