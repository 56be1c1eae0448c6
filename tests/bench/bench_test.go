//go:build bench

// Package bench measures Nebula on the fake provider, beside plain Pods on the same cluster, on the stand-ins for
// the clouds, and its planner alone. It reports figures and fails only when it cannot take them.
package bench

import (
	"context"
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/tests/cluster"
)

const pool = "fake"

var singles = flag.Int("singles", 50, "how many Pods to create one at a time")

// bench is one run.
type bench struct {
	*WithT
	*cluster.Cluster
	t      *testing.T
	ctx    context.Context
	writes *auditLog
	// namespace is for the Pods that are measured. It is empty between measurements.
	namespace string
}

func newBench(t *testing.T) *bench {
	SetDefaultEventuallyTimeout(10 * time.Minute)
	SetDefaultEventuallyPollingInterval(50 * time.Millisecond)
	b := &bench{WithT: NewWithT(t), t: t, ctx: context.WithoutCancel(t.Context())}
	var err error
	b.Cluster, err = cluster.Connect()
	b.Expect(err).NotTo(HaveOccurred())
	return b
}

func TestNebulaBesideABaseline(t *testing.T) {
	b := newBench(t)
	b.Expect(*singles).To(BeNumerically(">", 0), "-singles must be positive")
	b.writes = b.openAuditLog()

	var r report
	r.install = b.measureInstall()
	b.Expect(b.Create(b.ctx, cluster.Pool(pool, "fake"))).To(Succeed())
	b.startDummyNode()
	b.namespace = b.newNamespace()

	b.compare("warm-up", 1, 1)
	r.alone = b.compare("one alone", 1, 1)
	r.inTurn = b.compare(fmt.Sprintf("%d in turn", *singles), *singles, 1)
	r.print(os.Stdout)
}

func (b *bench) compare(name string, pods, clients int) scenario {
	b.t.Log("measuring:", name)
	return scenario{name: name, nebula: b.measure(b.nebulaPod, pods, clients), baseline: b.measure(b.plainPod, pods, clients)}
}

func (b *bench) newNamespace() string {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "bench-"}}
	b.Expect(b.CreateNamespace(b.ctx, namespace)).To(Succeed())
	b.t.Cleanup(func() { b.Expect(b.Remove(b.ctx, namespace)).To(Succeed()) })
	return namespace.Name
}

func (b *bench) idlePod() *corev1.Pod {
	return &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{
		Name: "main", Image: b.WorkloadImage, Command: []string{"sh", "-c", `trap exit TERM; sleep 3600 & wait`},
	}}}}
}

func (b *bench) nebulaPod() *corev1.Pod {
	pod := b.idlePod()
	pod.Labels = cluster.OptIn(pool)
	pod.Labels[v1alpha1.LabelAcceleratorType] = "L4"
	return pod
}
