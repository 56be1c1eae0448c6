//go:build bench

package bench

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"helm.sh/helm/v3/pkg/cli/values"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/warm"
	"github.com/nebula/nebula/tests/cluster"
)

var takes = flag.Int("takes", 50, "how many warm Sandboxes to take")

// warmSize members are taken one straight after another, so most takes compete with the refill.
const warmSize = 10

func TestTakingAWarmSandbox(t *testing.T) {
	b := newBench(t)
	b.Expect(*takes).To(BeNumerically(">", 0), "-takes must be positive")
	b.installWith(values.Options{Values: []string{"providers.fake.enabled=true"}})
	b.Expect(b.Create(b.ctx, cluster.Pool(pool, "fake"))).To(Succeed())
	set := &v1alpha1.SandboxSet{ObjectMeta: metav1.ObjectMeta{Namespace: b.newNamespace(), Name: "warm"}, Spec: v1alpha1.SandboxSetSpec{
		Replicas: new(int32(warmSize)), Template: v1alpha1.SandboxTemplate{Spec: v1alpha1.SandboxSpec{NodePoolRef: pool, AcceleratorType: "L4"}},
	}}
	counter := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Name: "baseline"}}
	b.Expect(b.Create(b.ctx, set)).To(Succeed())
	b.Expect(b.Create(b.ctx, counter)).To(Succeed())

	var taking, baseline pass
	timed := func(p *pass, do func() error) {
		start := time.Now()
		b.Expect(do()).To(Succeed())
		p.latencies = append(p.latencies, time.Since(start))
	}
	for i := range *takes {
		if i%warmSize == 0 {
			b.Eventually(func() ([]v1alpha1.Sandbox, error) {
				var list v1alpha1.SandboxList
				err := b.List(b.ctx, &list, client.InNamespace(set.Namespace))
				return slices.DeleteFunc(list.Items, func(s v1alpha1.Sandbox) bool { return !warm.Takeable(&s) }), err
			}).Should(HaveLen(warmSize))
		}
		timed(&taking, func() error {
			_, err := warm.Take(b.ctx, b.Client, client.ObjectKeyFromObject(set), nil)
			return err
		})
		// The baseline is the least that any atomic take costs: one read, and one write that names what was read.
		timed(&baseline, func() error {
			if err := b.Get(b.ctx, client.ObjectKeyFromObject(counter), counter); err != nil {
				return err
			}
			counter.Data = map[string]string{"taken": fmt.Sprint(i)}
			return b.Update(b.ctx, counter)
		})
	}
	table(os.Stdout, []string{fmt.Sprintf("Taking a warm Sandbox, %d times", *takes), "Nebula", "Baseline", "Target"}, [][]string{
		{"Median", short(taking.percentile(50)), short(baseline.percentile(50)), ""},
		{"90th percentile", short(taking.percentile(90)), short(baseline.percentile(90)), "100 ms"},
	})
}
