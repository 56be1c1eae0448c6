package idle

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

// rig is a Sandbox in which nothing happens, with an idleTimeout of four intervals.
type rig struct {
	*WithT
	providers.Workloads
	monitor *Monitor
	clock   *clocktesting.FakeClock
	events  *events.FakeRecorder
	queue   workqueue.TypedRateLimitingInterface[reconcile.Request]
	pod     *corev1.Pod
	broken  atomic.Bool
	probes  atomic.Int32
}

func newRig(t *testing.T) *rig {
	r := &rig{
		WithT: NewWithT(t), clock: clocktesting.NewFakeClock(time.Now()), events: events.NewFakeRecorder(10),
		queue: workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]()),
		pod:   &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "box", UID: "1"}},
	}
	t.Cleanup(r.queue.ShutDown)
	r.SetDefaultEventuallyTimeout(time.Minute)
	r.SetDefaultEventuallyPollingInterval(time.Millisecond)
	r.monitor = &Monitor{Backend: r, Recorder: r.events, Clock: r.clock}
	r.Expect(r.monitor.Start(t.Context(), r.queue)).To(Succeed())
	r.Expect(r.idle()).To(BeFalse())
	r.Eventually(r.clock.HasWaiters).Should(BeTrue())
	return r
}

func (r *rig) Locate(context.Context, *corev1.Pod) (providers.Workloads, providers.Ref, error) {
	return r, providers.Ref{}, nil
}

func (r *rig) Exec(_ context.Context, _ providers.Ref, _ string, _ []string, streams providers.Streams) error {
	if r.probes.Add(1); r.broken.Load() {
		return errors.New("no answer")
	}
	_, err := io.WriteString(streams.Stdout, quiet)
	return err
}

func (r *rig) idle() bool {
	return r.monitor.Idle(&v1alpha1.Sandbox{Spec: v1alpha1.SandboxSpec{IdleTimeout: &metav1.Duration{Duration: 4 * maxInterval}}}, r.pod)
}

// pass returns once the monitor has had its next look.
func (r *rig) pass(d time.Duration) {
	r.clock.Step(d)
	r.Eventually(r.clock.HasWaiters).Should(BeTrue())
}

func (r *rig) looksUntilIdle() (looks int) {
	for ; looks < 20 && !r.idle(); looks++ {
		r.pass(maxInterval)
	}
	return looks
}

func TestAQuietSandboxIsAnnouncedAfterItsTimeout(t *testing.T) {
	r := newRig(t)
	r.Expect(r.looksUntilIdle()).To(Equal(4))
	r.Expect(r.queue.Len()).To(Equal(1))
	r.monitor.Forget(client.ObjectKeyFromObject(r.pod))
	r.Expect(r.idle()).To(BeFalse())
}

func TestASessionIsUseAndNeedsNoProbe(t *testing.T) {
	r := newRig(t)
	r.looksUntilIdle()
	session, end := context.WithCancel(t.Context())
	_, _, _ = r.monitor.Locate(session, r.pod)
	probes := r.probes.Load()
	r.Expect(r.looksUntilIdle()).To(Equal(20))
	r.Expect(r.probes.Load()).To(Equal(probes))
	end()
	r.Eventually(r.monitor.HasSession).WithArguments(r.pod.UID).Should(BeFalse())
	r.Expect(r.looksUntilIdle()).To(Equal(5))
}

func TestTimeThatWasNotWatchedIsNotIdle(t *testing.T) {
	r := newRig(t)
	r.pass(time.Hour)
	r.Expect(r.looksUntilIdle()).To(Equal(4), "after a pause of the manager")

	r.broken.Store(true)
	r.pass(maxInterval)
	r.Expect(r.looksUntilIdle()).To(Equal(20))
	r.Expect(r.events.Events).To(And(HaveLen(1), Receive(MatchRegexp("Warning ActivityUnknown .*no answer"))))
	r.broken.Store(false)
	r.Expect(r.looksUntilIdle()).To(Equal(5))
}
