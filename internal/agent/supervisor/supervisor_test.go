package supervisor

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
)

func TestBackOffDoublesToItsLimitAndIsForgottenAfterALongRun(t *testing.T) {
	restarts := backOff{first: 10 * time.Second, limit: 5 * time.Minute}
	var delays []float64
	for _, ran := range []time.Duration{0, 0, 0, 0, 0, 0, 0, 9 * time.Minute, 10 * time.Minute, 0} {
		delays = append(delays, restarts.next(ran).Seconds())
	}
	NewWithT(t).Expect(delays).To(Equal([]float64{0, 10, 20, 40, 80, 160, 300, 300, 0, 10}))
}

func TestADamagedStateIsAFailureAndNotAFreshStart(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	g.Expect(os.WriteFile(filepath.Join(dir, stateFile), []byte(`{"status":{"phase":"Succ`), 0o600)).To(Succeed())
	g.Expect(recoverState(dir)).To(HaveField("Status", And(HaveField("Phase", corev1.PodFailed), HaveField("Interrupted", true))))
}
