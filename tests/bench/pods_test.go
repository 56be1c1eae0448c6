//go:build bench

package bench

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
)

const (
	// burstClients is how many requests a burst has in flight.
	burstClients = 32
	// passTimeout ends a pass that is stuck.
	passTimeout = 20 * time.Minute
)

// lifecycle is some Pods going from create to Ready, and then from delete to gone.
type lifecycle struct{ up, down pass }

type pass struct {
	// latencies has one for each Pod, from sending the request to seeing the result on a watch.
	latencies []time.Duration
	total     time.Duration
	// writes counts the manager's requests by verb and resource.
	writes  map[string]int
	manager usage
	// apiServer is its CPU seconds.
	apiServer float64
}

// moment is the first time that something was seen.
type moment struct {
	once sync.Once
	at   time.Time
	seen chan struct{}
}

func (m *moment) mark() {
	m.once.Do(func() {
		m.at = time.Now()
		close(m.seen)
	})
}

// fleet is some Pods that go up and down together. With one client, each Pod waits for the one before it.
type fleet struct {
	*bench
	pods        []*corev1.Pod
	clients     int
	ready, gone map[string]*moment
	// changes counts the versions of its Pods that a watch has shown.
	changes   atomic.Int64
	stopWatch context.CancelFunc
}

func (b *bench) newFleet(newPod func() *corev1.Pod, count, clients int) *fleet {
	f := &fleet{bench: b, clients: clients, ready: map[string]*moment{}, gone: map[string]*moment{}}
	for i := range count {
		pod := newPod()
		pod.Namespace, pod.Name = b.namespace, fmt.Sprintf("pod-%d", i)
		f.pods = append(f.pods, pod)
		f.ready[pod.Name], f.gone[pod.Name] = &moment{seen: make(chan struct{})}, &moment{seen: make(chan struct{})}
	}
	var watching context.Context
	watching, f.stopWatch = context.WithCancel(b.ctx)
	b.Expect(b.WatchPods(watching, b.namespace, func(pod *corev1.Pod, deleted bool) {
		if f.ready[pod.Name] == nil {
			return
		}
		if f.changes.Add(1); deleted {
			f.gone[pod.Name].mark()
		} else if cameUp(pod) {
			f.ready[pod.Name].mark()
		}
	})).To(Succeed())
	return f
}

func (b *bench) measure(newPod func() *corev1.Pod, count, clients int) lifecycle {
	f := b.newFleet(newPod, count, clients)
	return lifecycle{up: f.up(), down: f.down()}
}

func (f *fleet) up() pass {
	return f.costed(func() pass {
		return f.pass(f.pods, f.clients, f.ready, func(pod *corev1.Pod) error { return f.Create(f.ctx, pod.DeepCopy()) })
	})
}

// down counts the time until the claims are gone too.
func (f *fleet) down() pass {
	defer f.stopWatch()
	return f.costed(func() pass {
		start := time.Now()
		p := f.pass(f.pods, f.clients, f.gone, func(pod *corev1.Pod) error { return f.Delete(f.ctx, pod) })
		f.Eventually(func() (int, error) {
			var claims v1alpha1.NodeClaimList
			err := f.List(f.ctx, &claims, client.Limit(1))
			return len(claims.Items), err
		}).Should(BeZero(), "NodeClaims left")
		p.total = time.Since(start)
		return p
	})
}

// costed adds to a pass what it cost the manager, until that has stopped writing.
func (f *fleet) costed(run func() pass) pass {
	f.writesUntilQuiet(spendWrites...)
	before, apiServer := f.managerUsage(), f.apiServerCPU()
	p := run()
	p.manager, p.apiServer = f.managerUsage(), f.apiServerCPU()-apiServer
	p.writes = f.writesUntilQuiet()
	p.manager.cpuSeconds = f.managerUsage().cpuSeconds - before.cpuSeconds
	return p
}

func (b *bench) pass(pods []*corev1.Pod, clients int, done map[string]*moment, send func(*corev1.Pod) error) (p pass) {
	ctx, cancel := context.WithTimeout(b.ctx, passTimeout)
	defer cancel()
	await := func(pod *corev1.Pod) error {
		select {
		case <-done[pod.Name].seen:
			return nil
		case <-ctx.Done():
			return fmt.Errorf("%s/%s is stuck: %w", pod.Namespace, pod.Name, ctx.Err())
		}
	}

	sent := make([]time.Time, len(pods))
	var group errgroup.Group
	group.SetLimit(clients)
	start := time.Now()
	for i, pod := range pods {
		group.Go(func() error {
			sent[i] = time.Now()
			if err := send(pod); err != nil || clients > 1 {
				return err
			}
			return await(pod)
		})
	}
	b.Expect(group.Wait()).To(Succeed())
	for i, pod := range pods {
		b.Expect(await(pod)).To(Succeed())
		p.latencies = append(p.latencies, done[pod.Name].at.Sub(sent[i]))
		p.total = max(p.total, done[pod.Name].at.Sub(start))
	}
	return p
}

func (b *bench) eachOf(count int, do func(i int) error) {
	var group errgroup.Group
	group.SetLimit(burstClients)
	for i := range count {
		group.Go(func() error { return do(i) })
	}
	b.Expect(group.Wait()).To(Succeed())
}

// exitTime returns the stamp on a container's only line, "bye", which it writes as it exits.
func (b *bench) exitTime(pod, container string) time.Time {
	log, err := b.Clientset.CoreV1().Pods(b.namespace).GetLogs(pod, &corev1.PodLogOptions{Container: container, Timestamps: true}).DoRaw(b.ctx)
	b.Expect(err).NotTo(HaveOccurred())
	exited, err := time.Parse(time.RFC3339Nano, strings.TrimSuffix(string(log), " bye\n"))
	b.Expect(err).NotTo(HaveOccurred())
	return exited
}
