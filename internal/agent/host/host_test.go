package host

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/internal/agent/wire"
)

// recorder is a Runtime that notes what it is told.
type recorder struct {
	Runtime
	phase   corev1.PodPhase
	started atomic.Bool
	stops   []time.Duration
}

func (r *recorder) Start(context.Context, wire.Workload) error {
	r.started.Store(true)
	return nil
}

func (r *recorder) Stop(_ context.Context, grace time.Duration) error {
	r.stops = append(r.stops, grace)
	return nil
}

func (r *recorder) Status() (wire.Status, <-chan struct{}) {
	return wire.Status{Started: r.started.Load(), Phase: r.phase}, nil
}

func TestNoPodStartsWithoutTheGuard(t *testing.T) {
	g := NewWithT(t)
	runtime := &recorder{}
	pod := newGuardedRuntime(Options{Dir: t.TempDir(), Runtime: runtime, Guard: func(context.Context) error { return errors.New("no iptables") }})
	g.Expect(pod.Start(t.Context(), wire.Workload{})).To(MatchError(ContainSubstring("no iptables")))
	g.Expect(runtime.started.Load()).To(BeFalse())
}

func TestANoticeGivesThePodItsGracePeriod(t *testing.T) {
	for name, test := range map[string]struct {
		grace        *int64
		phase        corev1.PodPhase
		managerStops bool
		want         []time.Duration
	}{
		"its own":                       {grace: new(int64(45)), want: []time.Duration{45 * time.Second}},
		"the default":                   {want: []time.Duration{30 * time.Second}},
		"no more than is left":          {grace: new(int64(600)), want: []time.Duration{115 * time.Second}},
		"the manager's, if it is there": {grace: new(int64(45)), managerStops: true, want: []time.Duration{time.Minute}},
		"none if it has finished":       {phase: corev1.PodSucceeded},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := NewWithT(t)
				runtime := &recorder{phase: test.phase}
				options := Options{Dir: t.TempDir(), Runtime: runtime, Guard: func(context.Context) error { return nil }}
				workload := wire.Workload{Pod: &corev1.Pod{Spec: corev1.PodSpec{TerminationGracePeriodSeconds: test.grace}}}
				g.Expect(newGuardedRuntime(options).Start(t.Context(), workload)).To(Succeed())

				restarted := newGuardedRuntime(options)
				_, stale := restarted.Status()
				if test.managerStops {
					go func() {
						<-stale
						_ = restarted.Stop(t.Context(), time.Minute)
					}()
				}
				notice := parseNotice(nil, time.Now())
				restarted.interrupt(t.Context(), notice)
				synctest.Wait()
				g.Expect(runtime.stops).To(Equal(test.want))
				if status, _ := restarted.Status(); status.Finished() {
					g.Expect(status.Notice).To(BeNil())
				} else {
					g.Expect(status.Notice).To(Equal(&notice))
					g.Expect(stale).To(BeClosed())
				}
			})
		})
	}
}

func TestTheNoticeIsHeardAfterATokenExpires(t *testing.T) {
	g := NewWithT(t)
	var tokens atomic.Int32
	mux := http.NewServeMux()
	mux.HandleFunc("PUT /latest/api/token", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, tokens.Add(1)) })
	mux.HandleFunc("GET /latest/meta-data/spot/instance-action", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-aws-ec2-metadata-token") != "2" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		fmt.Fprint(w, `{"action": "terminate", "time": "2030-01-02T03:04:05Z"}`)
	})
	service := httptest.NewServer(mux)
	defer service.Close()
	metadata, err := MetadataAt(service.URL)
	g.Expect(err).NotTo(HaveOccurred())

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	notice, _ := metadata.awaitNotice(ctx)
	g.Expect(notice).To(Equal(wire.Notice{
		Reason: "SpotInterruption", Deadline: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC),
		Message: "EC2 takes this Spot instance back at 2030-01-02T03:04:05Z",
	}))
}

func TestAnEndpointMustBeAnAddressThatCanBeGuarded(t *testing.T) {
	g := NewWithT(t)
	for endpoint, want := range map[string]string{
		"http://127.0.0.1:1338": "127.0.0.1:1338", "HTTP://127.0.0.2/\n": "127.0.0.2:80", "http://[::1]": "[::1]:80",
	} {
		g.Expect(MetadataAt(endpoint)).To(Equal(Metadata{netip.MustParseAddrPort(want)}))
	}
	_, err := MetadataAt("http://localhost:1338")
	g.Expect(err).To(MatchError(ContainSubstring("http://IP:PORT")))
}

func FuzzEveryNoticeHasADeadline(f *testing.F) {
	for _, seed := range []string{"", "null", `{"time": 7}`, `{"time": "2030-01-02T03:04:05Z"}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		NewWithT(t).Expect(parseNotice(body, time.Now()).Deadline.IsZero()).To(BeFalse())
	})
}
