//go:build bench

package bench

import (
	"flag"
	"os"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"helm.sh/helm/v3/pkg/cli/values"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/tests/cluster"
)

var heals = flag.Int("heals", 7, "how many times to do each kind of damage to the webhooks' certificate")

func TestCertificateHealing(t *testing.T) {
	b := newBench(t)
	b.Expect(*heals).To(BeNumerically(">", 0), "-heals must be positive")
	b.installWith(values.Options{Values: []string{"providers.fake.enabled=true"}})
	b.namespace = b.newNamespace()

	b.timeHealing(func() error { return nil })
	baseline := b.timeHealing(func() error { return nil })
	var rows [][]string
	for _, damage := range b.Damages() {
		var p pass
		for range *heals {
			p.latencies = append(p.latencies, b.timeHealing(func() error { return damage.Do(b.ctx) }))
		}
		rows = append(rows, []string{damage.Name + ", median and worst", p.medianAndWorst(), short(baseline), "5 s"})
	}
	table(os.Stdout, []string{"Time to heal", "Nebula", "Baseline", "Target"}, rows)
}

// timeHealing counts until the caBundles are the Secret's CA again, and a Pod is admitted after that.
func (b *bench) timeHealing(damage func() error) time.Duration {
	start := time.Now()
	b.Expect(damage()).To(Succeed())
	b.Eventually(func() error {
		if _, err := b.TrustedSecret(b.ctx); err != nil {
			return err
		}
		pod := b.nebulaPod()
		pod.Namespace, pod.Name = b.namespace, "dry-run"
		return b.Create(b.ctx, pod, client.DryRunAll)
	}, cluster.Patience).Should(Succeed())
	return time.Since(start)
}
