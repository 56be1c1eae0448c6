package modal

import (
	"context"
	"errors"
	"io"
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/pause"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/providers/providertest"
	standin "github.com/nebula/nebula/tests/clouds/modal"
)

// backends names the create call for a GPU and for none.
var backends = map[string]string{"H100": "SandboxCreate", "": "SandboxCreateV2"}

func TestASandboxGetsWhatThePodAsksAndNoPort(t *testing.T) {
	r := newRig(t)
	req := r.request("")
	r.launch(req)
	r.Expect(r.newest()).To(And(
		HaveField("Timeout", 24*time.Hour), HaveField("Regions", BeEmpty()), HaveField("Egress.Access", "OPEN"),
		HaveField("Name", "nebula-"+req.Key.Token()), HaveField("OpenPorts", BeEmpty()), HaveField("Env", BeEmpty()),
		HaveField("Tags", HaveKeyWithValue("nebula.inftyai.com_claim", string(req.Key.Claim))),
	))

	req = r.request("")
	req.Needs, req.Offer.Region = needs("A10G", 2, "3", "1G"), "eu-west"
	req.Pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"cpu": resource.MustParse("8"), "memory": resource.MustParse("2Gi")}
	req.Egress = &v1alpha1.Egress{Mode: v1alpha1.EgressAllowlist, Targets: []string{"192.0.2.1", "10.1.2.3/8", "2001:db8::1", "*.Example.com"}}
	r.Expect(r.find(r.launch(req).Ref)).To(HaveField("Region", "eu-west"))
	got := r.newest()
	r.Expect(got).To(And(HaveField("GPU", "A10"), HaveField("Regions", ConsistOf("eu-west"))))
	r.Expect([]uint32{got.GPUs, got.MilliCPU, got.MilliCPULimit, got.MemoryMiB, got.MemoryLimitMiB}).To(Equal([]uint32{2, 1500, 4000, 954, 2048}))
	r.Expect(got.Egress).To(Equal(standin.Egress{
		Access: "ALLOWLIST", CIDRs: []string{"192.0.2.1/32", "10.0.0.0/8", "2001:db8::1/128"}, Domains: []string{"*.example.com"},
	}))

	req = r.request("")
	req.Egress = &v1alpha1.Egress{Mode: v1alpha1.EgressBlocked}
	r.launch(req)
	r.Expect(r.newest().Egress).To(Equal(standin.Egress{Access: "ALLOWLIST"}))
}

func TestAQueuedSandboxOutlivesItsCallAndTheManager(t *testing.T) {
	for gpu, create := range backends {
		t.Run(create, func(t *testing.T) {
			r := newRig(t)
			r.server.SetFaults(standin.Faults{Queued: []string{"H100", "CPU"}})
			req := r.request(gpu)
			queued := r.launch(req)
			r.Expect(queued).To(And(HaveField("State", providers.Queued), HaveField("ID", r.newest().ID)))

			r.Open()
			r.Expect(r.launch(req)).To(Equal(queued))
			r.Expect(r.Provider.List(t.Context())).To(ConsistOf(queued))
			r.server.SetFaults(standin.Faults{})
			r.Eventually(r.Events).WithArguments(providers.InstanceChanged, req.Key).Should(BeNumerically(">", 0))
			r.Expect(r.find(queued.Ref)).To(HaveField("State", providers.Held))
			r.Expect(r.server.Ledger().Sandboxes).To(HaveLen(1))
		})
	}
}

func TestACreateWithNoAnswerIsNeitherRefusedNorCancelledNorDoubled(t *testing.T) {
	for gpu, create := range backends {
		for name, faults := range map[string]standin.Faults{"lost": {LoseReplies: map[string]int{create: 1}}, "late": {HoldReplies: []string{create}}} {
			t.Run(create+" "+name, func(t *testing.T) {
				r := newRig(t)
				faults.Queued = []string{"H100", "CPU"}
				r.server.SetFaults(faults)
				req := r.request(gpu)
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				answer := make(chan error, 1)
				go func() {
					err := providers.ErrThrottled
					for errors.Is(err, providers.ErrThrottled) && pause.For(ctx, providers.RetryDelay(err)) {
						_, err = r.Provider.Launch(ctx, req)
					}
					answer <- err
				}()
				r.Eventually(r.server.Ledger).Should(HaveField("Sandboxes", HaveLen(1)))
				if name == "late" {
					cancel()
				}
				err := <-answer
				_, _, refused := providers.Refusal(err)
				r.Expect(err).To(And(HaveOccurred(), Not(MatchError(providers.ErrThrottled))))
				r.Expect(refused).To(BeFalse(), "%v", err)

				r.Open()
				byKey, id := providers.Ref{Key: req.Key}, r.newest().ID
				r.Expect(r.find(byKey)).To(And(HaveField("ID", id), HaveField("State", providers.Queued)))
				r.Expect(r.Provider.Terminate(t.Context(), byKey)).To(Succeed())
				r.Eventually(r.find).WithArguments(byKey).Should(And(HaveField("ID", id), HaveField("State", providers.Gone)))
				r.Expect(r.launch(req)).To(And(HaveField("ID", id), HaveField("State", providers.Gone)))
				r.Expect(r.server.Ledger().Calls[create]).To(HaveLen(1))
			})
		}
	}
}

func TestListReadsEveryPage(t *testing.T) {
	r := newRig(t, SettingCreatesPerSecond, "1000")
	r.server.SetFaults(standin.Faults{Queued: []string{"H100", "CPU"}})
	var launched []providers.Instance
	for range 60 {
		for gpu := range backends {
			launched = append(launched, r.launch(r.request(gpu)))
		}
	}
	r.Expect(r.Provider.List(t.Context())).To(ConsistOf(launched))
	r.Expect(r.server.Ledger().Builds).To(HaveLen(1))
	r.Expect(r.server.Ledger().Calls["ImageGetOrCreate"]).To(HaveLen(1))

	r.server.SetFaults(standin.Faults{Queued: []string{"H100", "CPU"}, Throttle: map[string]int{"SandboxListV2": 1}, NoRetryPolicy: true})
	r.Expect(r.Provider.List(t.Context())).Error().To(HaveOccurred())
	for _, instance := range launched {
		r.Expect(r.server.End(instance.ID, standin.Terminated)).To(Succeed())
	}
}

func TestAFreshProcessKnowsTheExpiry(t *testing.T) {
	r := newRig(t, SettingMaxLifetime, "90m")
	before := time.Now().Add(-time.Second)
	launched := r.launch(r.request(""))
	r.Expect(r.newest().Timeout).To(Equal(90 * time.Minute))
	r.Expect(r.Provider.(providers.LifetimeLimiter).MaxLifetime()).To(Equal(90 * time.Minute))
	r.Expect(launched.Expiry.Add(-90 * time.Minute)).To(And(BeTemporally(">", before), BeTemporally("<=", r.newest().Created)))
	r.Open()
	r.Expect(r.find(launched.Ref)).To(HaveField("Expiry", launched.Expiry))
}

func TestAnEndAtModalNeverReadsAsSuccess(t *testing.T) {
	for how, want := range map[standin.Status]string{
		standin.Timeout: "time limit", standin.Preempted: "preempted", standin.InternalFailure: "internal failure", standin.Evicted: "evicted",
	} {
		t.Run(string(how), func(t *testing.T) {
			r := newRig(t)
			w := r.Start(r.Pod(providertest.Serve), providers.Inputs{})
			w.Await(providertest.Ready)
			r.Expect(r.server.End(w.Ref.ID, how)).To(Succeed())
			r.Eventually(r.Events).WithArguments(providers.InstanceChanged, w.Ref.Key).Should(BeNumerically(">", 0))
			for range 2 {
				r.Eventually(func() error { _, err := w.Status(); return err }).
					Should(And(MatchError(providers.ErrNotFound), MatchError(ContainSubstring(want))))
				r.Expect(r.find(w.Ref)).To(And(HaveField("State", providers.Gone), HaveField("Message", ContainSubstring(want))))
				w.Restart()
			}
		})
	}
}

func TestAnIdleSandboxIsNotPolledAndSurvivesAnOutage(t *testing.T) {
	r := newRig(t)
	w := r.Start(r.Pod(providertest.Serve), providers.Inputs{})
	before := w.Await(providertest.Ready)
	r.Eventually(func() int {
		from := time.Now()
		r.Consistently(w.Status).Should(Satisfy(providertest.Ready))
		return r.server.Ledger().CallsBetween(from, time.Now())
	}).Should(BeZero())

	r.server.SetFaults(standin.Faults{Outage: true})
	r.Expect(r.find(w.Ref)).Error().To(And(HaveOccurred(), Not(MatchError(providers.ErrNotFound))))
	r.server.SetFaults(standin.Faults{})
	r.Eventually(w.Shell).WithArguments("echo back").Should(Equal("back\n"))
	r.Expect(w.Status()).To(BeComparableTo(before))
}

func TestAConnectTokenOpensThePortAndNothingElseDoes(t *testing.T) {
	r := newRig(t)
	w := r.Start(r.Pod("mkdir /www; echo hello > /www/index.html; exec httpd -f -p 9000 -h /www"), providers.Inputs{})
	url, token, err := r.Provider.(providers.Connector).Connect(t.Context(), w.Ref, 9000)
	r.Expect(err).NotTo(HaveOccurred())
	get := func(token string) (string, error) {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
		r.Expect(err).NotTo(HaveOccurred())
		req.Header.Set("Authorization", "Bearer "+token)
		response, err := r.server.HTTPClient().Do(req)
		if err != nil {
			return "", err
		}
		body, err := io.ReadAll(response.Body)
		return response.Status + " " + string(body), errors.Join(err, response.Body.Close())
	}
	r.Eventually(get).WithArguments(token).Should(Equal("200 OK hello\n"))
	r.Expect(get("wrong")).To(HavePrefix("401"))
}
