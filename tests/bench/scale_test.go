//go:build bench

package bench

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/providers/fake"
	"github.com/nebula/nebula/tests/cluster"
)

var (
	burst     = flag.Int("burst", 1000, "how many Pods to create at once")
	fleetSize = flag.Int("fleet", 10_000, "how many Pods a large fleet has; 0 leaves it out")
	unrelated = flag.Int("unrelated", 10_000, "how many Pods and Secrets to create that are not Nebula's")
)

func newScaleBench(t *testing.T) *bench {
	b := newBench(t)
	b.writes = b.openAuditLog()
	b.installWith(observed())
	b.Expect(b.Create(b.ctx, cluster.Pool(pool, fake.Name))).To(Succeed())
	b.startDummyNode()
	b.namespace = b.newNamespace()
	b.compare("warm-up", 1, 1)
	return b
}

func TestScale(t *testing.T) {
	b := newScaleBench(t)
	b.Expect(*burst).To(BeNumerically(">", 0), "-burst must be positive")
	s := b.compare(fmt.Sprintf("burst of %d", *burst), *burst, burstClients)
	up, down, floor := s.nebula.up, s.nebula.down, b.measure(b.floorPod, *burst, burstClients)
	apiServer := func(l lifecycle) string { return fmt.Sprintf("%.1f, %.1f", l.up.apiServer, l.down.apiServer) }
	table(os.Stdout, []string{fmt.Sprintf("%d Pods", *burst), "Nebula", "Floor", "Plain Pods made Ready", "Target"}, [][]string{
		{"All Ready", times(up.total, floor.up.total), short(floor.up.total), short(s.baseline.up.total), "3 times the floor; then 2"},
		{"All gone, with their claims", times(down.total, floor.down.total), short(floor.down.total), short(s.baseline.down.total), "3 times the floor"},
		{"API server's CPU seconds, up and down", apiServer(s.nebula), apiServer(floor), apiServer(s.baseline), ""},
		{"Manager's writes per Pod, up and down", up.writesPerPod() + ", " + down.writesPerPod(), "", "", "6, 4"},
		{"Manager's CPU seconds, up and down", fmt.Sprintf("%.1f, %.1f", up.manager.cpuSeconds, down.manager.cpuSeconds), "", "", "8 up"},
		{"Manager's resident memory", mebibytes(max(up.manager.resident, down.manager.resident)), "", "", "120 MiB"},
	})
	printWrites(os.Stdout, s)
	if *fleetSize > 0 {
		b.measureFleet(up.total)
	}
}

func times(d, unit time.Duration) string {
	return fmt.Sprintf("%s, %.1f times", short(d), d.Seconds()/unit.Seconds())
}

func (b *bench) measureFleet(burstTime time.Duration) {
	b.t.Log("measuring: a fleet of", *fleetSize)
	f := b.newFleet(b.nebulaPod, *fleetSize, burstClients)
	up := f.up()
	idle := b.measureIdle("Running")

	changes := f.changes.Load()
	sinceLease, sinceStop := b.timeRestart()
	restarted := b.measureIdle("After the restart")
	rewritten := f.changes.Load() - changes

	table(os.Stdout, []string{fmt.Sprintf("%d Pods", *fleetSize), "Nebula", "Target"}, [][]string{
		{"All Ready, against the burst", times(up.total, burstTime), fmt.Sprintf("%.0f times", 1.2*float64(*fleetSize)/float64(*burst))},
		{"Manager's CPU seconds, up", fmt.Sprintf("%.0f", up.manager.cpuSeconds), ""},
		{"Manager's resident memory", mebibytes(max(up.manager.resident, idle.resident, restarted.resident)), "500 MiB"},
		{"Restart: from taking the Lease to placing", short(sinceLease), "10 s"},
		{"Restart: from deleting both replicas to placing", short(sinceStop), ""},
		{"Restart: Pods rewritten", strconv.FormatInt(rewritten, 10), "0"},
	})
	header, rows := idleTable(idle, restarted)
	table(os.Stdout, header, rows)
	b.t.Log("all gone after", short(f.down().total))
}

// timeRestart replaces both replicas at once, so that the next leader starts with nothing in its cache.
func (b *bench) timeRestart() (sinceLease, sinceStop time.Duration) {
	old, stopped := b.readyReplicas(), time.Now()
	b.Expect(b.Remove(b.ctx, &old[0], &old[1])).To(Succeed())
	b.Eventually(b.leaseHolder).ShouldNot(Or(BeEmpty(), HavePrefix(old[0].Name), HavePrefix(old[1].Name)))
	b.place()
	sinceLease, sinceStop = time.Since(b.lease().Spec.AcquireTime.Time), time.Since(stopped)
	b.readyReplicas()
	return sinceLease, sinceStop
}

func TestUnrelatedObjects(t *testing.T) {
	b := newScaleBench(t)
	// A new process has to list what a running one only sees go by, so both are measured.
	resident := func() float64 { return b.measureIdle("memory").resident }
	restarted := func() float64 {
		b.timeRestart()
		return resident()
	}
	empty := restarted()

	f := b.newFleet(b.plainPod, *unrelated, burstClients)
	f.up()
	b.eachOf(*unrelated, func(i int) error {
		return b.Create(b.ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: b.namespace, Name: fmt.Sprint("secret-", i)},
			Data:       map[string][]byte{"key": slices.Repeat([]byte("x"), 1024)},
		})
	})
	running, again := resident(), restarted()
	table(os.Stdout, []string{fmt.Sprintf("Beside %d unrelated Pods and as many Secrets", *unrelated), "Nebula", "Empty cluster", "Target"}, [][]string{
		{"Resident memory, having seen them come", mebibytes(running), mebibytes(empty), "under 20 MiB more"},
		{"Resident memory, after a restart", mebibytes(again), mebibytes(empty), "under 20 MiB more"},
	})
	f.down()
	b.Expect(b.DeleteAllOf(b.ctx, &corev1.Secret{}, client.InNamespace(b.namespace))).To(Succeed())
}
