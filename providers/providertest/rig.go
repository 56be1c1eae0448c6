package providertest

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/nebula/nebula/providers"
)

const (
	// Container is the name of the container of Rig.Pod.
	Container = "main"
	// Grace is the termination grace period of Rig.Pod.
	Grace = 30 * time.Second
	// Serve is a script that says "up", runs until SIGTERM, then says "bye" and exits 0.
	Serve = `trap 'echo bye; exit 0' TERM; echo up; while :; do sleep 1 & wait; done`

	pollInterval = 100 * time.Millisecond
)

// Rig is a running provider with an install ID of its own. It does what the controllers would, and
// ends every instance when the test does. A provider's own tests may use it too.
type Rig struct {
	*gomega.WithT
	T *testing.T
	// Provider changes with each Open.
	Provider providers.Provider
	Install  string

	suite Suite
	stop  func()
	// usesDisks is set by NewDisk.
	usesDisks bool

	mu     sync.Mutex
	events map[providers.Event]int
}

// NewRig opens and runs the provider.
func (s Suite) NewRig(t *testing.T) *Rig {
	t.Helper()
	r := &Rig{WithT: gomega.NewWithT(t), T: t, Install: "test" + rand.String(12), suite: s, events: map[providers.Event]int{}}
	r.SetDefaultEventuallyTimeout(cmp.Or(s.Patience, 2*time.Minute))
	r.SetDefaultEventuallyPollingInterval(pollInterval)
	r.SetDefaultConsistentlyDuration(cmp.Or(s.Quiet, 3*time.Second))
	r.SetDefaultConsistentlyPollingInterval(pollInterval)
	r.Open()
	t.Cleanup(r.cleanUp)
	return r
}

// Open replaces the provider with a fresh one, as a restart of the manager does.
func (r *Rig) Open() {
	r.T.Helper()
	r.Close()
	provider, err := r.suite.Driver.Open(r.config())
	r.Expect(err).NotTo(gomega.HaveOccurred())

	announced := r.Events(providers.OffersChanged, providers.Key{})
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		provider.Run(ctx, func(event providers.Event) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.events[event]++
		})
	})
	r.Provider, r.stop = provider, func() { cancel(); running.Wait() }
	r.Eventually(func() int { return r.Events(providers.OffersChanged, providers.Key{}) }).
		Should(gomega.BeNumerically(">", announced), "Run never said that its offers are complete")
}

// Close ends the provider's Run, as an outage of the manager does.
func (r *Rig) Close() {
	if r.stop != nil {
		r.stop()
	}
}

func (r *Rig) config() providers.Config {
	cfg := r.suite.Config
	cfg.InstallID = r.Install
	return cfg
}

func (r *Rig) cleanUp() {
	defer r.Close()
	ctx := context.Background()
	r.Eventually(func() ([]providers.Instance, error) {
		left, err := r.Provider.List(ctx)
		for _, inst := range left {
			err = errors.Join(err, r.Provider.Terminate(ctx, inst.Ref))
		}
		return left, err
	}).Should(gomega.BeEmpty(), "instances were left running")
	if r.usesDisks {
		r.deleteVolumes()
	}
	if cleaner, ok := r.Provider.(providers.Cleaner); ok {
		r.Expect(cleaner.CleanUp(ctx)).To(gomega.Succeed())
	}
}

// Events counts the events of a kind that have come for a key.
func (r *Rig) Events(kind providers.EventKind, key providers.Key) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.events[providers.Event{Kind: kind, Key: key}]
}

// Key returns a key that has never been used.
func (r *Rig) Key() providers.Key {
	return providers.Key{Install: r.Install, Claim: uuid.NewUUID(), Attempt: 1}
}

// Pod returns a portable Pod that runs a shell script once.
func (r *Rig) Pod(script string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "tenant", Name: "pod-" + rand.String(5), UID: uuid.NewUUID()},
		Spec: corev1.PodSpec{
			RestartPolicy:                 corev1.RestartPolicyNever,
			TerminationGracePeriodSeconds: new(int64(Grace / time.Second)),
			Containers: []corev1.Container{{
				Name:            Container,
				Image:           r.suite.Image,
				ImagePullPolicy: corev1.PullIfNotPresent,
				Command:         []string{"sh", "-c", script},
			}},
		},
	}
}

// Request asks, under a new key, for the first CPU-only offer that any pool could use.
func (r *Rig) Request(pod *corev1.Pod) providers.LaunchRequest {
	r.T.Helper()
	req := providers.LaunchRequest{Key: r.Key(), Pod: pod}
	r.Eventually(func() bool {
		for _, offer := range r.Provider.Offers(req.Needs) {
			if !offer.ByNameOnly {
				req.Offer = offer
				return true
			}
		}
		return false
	}).Should(gomega.BeTrue(), "there is no CPU-only offer")
	return req
}

// Launch repeats a launch for as long as it is throttled.
func (r *Rig) Launch(req providers.LaunchRequest) (inst providers.Instance, err error) {
	r.T.Helper()
	err = r.Unthrottled(func() error {
		inst, err = r.Provider.Launch(r.T.Context(), req)
		return err
	})
	return inst, err
}

// Unthrottled repeats a call for as long as it is throttled, and returns its answer.
func (r *Rig) Unthrottled(call func() error) (err error) {
	r.T.Helper()
	r.Eventually(func() bool {
		err = call()
		return errors.Is(err, providers.ErrThrottled)
	}).Should(gomega.BeFalse(), func() string { return err.Error() })
	return err
}

// Hold launches an instance for a Pod and waits until it is held.
func (r *Rig) Hold(pod *corev1.Pod) *Workload {
	r.T.Helper()
	return r.HoldRequest(r.Request(pod))
}

// HoldRequest is Hold for a request of the caller's own.
func (r *Rig) HoldRequest(req providers.LaunchRequest) *Workload {
	r.T.Helper()
	inst, err := r.Launch(req)
	r.Expect(err).NotTo(gomega.HaveOccurred())
	r.Eventually(func() (providers.Instance, error) { return r.Provider.Find(r.T.Context(), inst.Ref) }).
		Should(gomega.HaveField("State", providers.Held))
	return &Workload{Request: req, Ref: inst.Ref, rig: r}
}

// Start holds an instance and starts a Pod on it.
func (r *Rig) Start(pod *corev1.Pod, in providers.Inputs) *Workload {
	r.T.Helper()
	w := r.Hold(pod)
	w.Start(in)
	return w
}
