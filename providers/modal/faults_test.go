package modal

import (
	"errors"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"google.golang.org/grpc/codes"
	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/internal/pause"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/providers/providertest"
	standin "github.com/nebula/nebula/tests/clouds/modal"
)

// always fails every call of some RPCs.
func always(code codes.Code, rpcs ...string) map[string][]codes.Code {
	failures := map[string][]codes.Code{}
	for _, rpc := range rpcs {
		failures[rpc] = slices.Repeat([]codes.Code{code}, 10_000)
	}
	return failures
}

// noAgent keeps a sandbox's agent from being reached, with no error.
var noAgent = standin.Faults{HoldReplies: []string{"TaskExecStart"}}

func TestAQueuedSandboxIsCancelledWhateverModalSaysOfItsTask(t *testing.T) {
	r := newRig(t)
	r.server.SetFaults(standin.Faults{Queued: []string{"H100"}, Errors: always(codes.DeadlineExceeded, "SandboxGetTaskId")})
	ref := r.launch(r.request("H100")).Ref
	r.Expect(r.find(ref)).To(HaveField("State", providers.Queued))

	r.server.SetFaults(standin.Faults{Queued: []string{"H100"}, Errors: always(codes.Internal, "SandboxGetTaskId", "SandboxWait")})
	r.Expect(r.Provider.Terminate(t.Context(), ref)).To(Succeed())
	r.Eventually(r.newest).Should(HaveField("Status", standin.Terminated))
}

func TestAControllersCallDoesNotWaitForTheAgent(t *testing.T) {
	r := newRig(t)
	r.server.SetFaults(noAgent)
	ctx, w := t.Context(), r.Hold(r.Pod(providertest.Serve))
	for _, err := range []error{
		r.Provider.Start(ctx, w.Ref, w.Request.Pod, providers.Inputs{}),
		r.Provider.(providers.FileUpdater).UpdateFiles(ctx, w.Ref, w.Request.Pod, nil),
		r.Provider.Stop(ctx, w.Ref, 0),
	} {
		r.Expect(err).To(MatchError(providers.ErrThrottled))
		r.Expect(providers.RetryDelay(err)).To(BeNumerically(">", 0))
	}
	r.server.SetFaults(standin.Faults{})
	w.Start(providers.Inputs{})
	w.Await(providertest.Ready)
}

func TestASandboxThatModalDeniesAtFirstStillStarts(t *testing.T) {
	r := newRig(t)
	r.server.SetFaults(standin.Faults{Errors: map[string][]codes.Code{"SandboxGetTaskId": {codes.NotFound}}})
	req := r.request("H100")
	req.Pod = r.Pod("echo ran")
	r.Expect(r.output(req, func() {})).To(Equal("ran\n"))
}

func TestASandboxThatTurnsUpLateIsWatchedAgain(t *testing.T) {
	r := newRig(t)
	r.server.SetFaults(standin.Faults{Errors: always(codes.NotFound, "SandboxGetTaskId")})
	req := r.request("H100")
	req.Pod = r.Pod("echo ran")
	r.Expect(r.output(req, func() {
		ref := providers.Ref{Key: req.Key, ID: r.newest().ID}
		r.Eventually(func() error { _, err := r.Provider.Status(t.Context(), ref); return err }).Should(MatchError(providers.ErrNotFound))
		r.server.SetFaults(standin.Faults{})
		r.Eventually(r.find).WithArguments(ref).Should(HaveField("State", providers.Held))
	})).To(Equal("ran\n"))
}

func TestAPreemptionShowsThoughNoSessionBreaks(t *testing.T) {
	for gpu, create := range backends {
		t.Run(create, func(t *testing.T) {
			r := newRig(t)
			r.server.SetFaults(noAgent)
			ref := r.launch(r.request(gpu)).Ref
			r.Eventually(r.newest).Should(HaveField("Execs", Not(BeEmpty())))
			r.Expect(r.server.End(ref.ID, standin.Preempted)).To(Succeed())
			r.Eventually(func() error { _, err := r.Provider.Status(t.Context(), ref); return err }).Should(MatchError(ContainSubstring("preempted")))
			r.Expect(r.server.Ledger().Calls).NotTo(HaveKey(HavePrefix("SandboxTagsGet")), "a look-up, not the long poll, brought the news")
		})
	}
}

func TestABuildIsRejoinedAndNotForcedAgain(t *testing.T) {
	r := newRig(t)
	r.server.SetFaults(standin.Faults{Errors: map[string][]codes.Code{"ImageJoinStreaming": {codes.Unavailable, codes.Internal}}})
	req := r.request("")
	req.Pod.Spec.Containers[0].ImagePullPolicy = corev1.PullAlways
	r.launch(req)
	r.Expect(r.server.Ledger().Builds).To(HaveLen(1))
}

func TestARefusalToShowABuildIsNotThrottling(t *testing.T) {
	for code, want := range map[codes.Code]error{codes.PermissionDenied: providers.ErrCredentials, codes.InvalidArgument: providers.ErrInvalidRequest} {
		t.Run(code.String(), func(t *testing.T) {
			r := newRig(t)
			r.server.SetFaults(standin.Faults{Errors: always(code, "ImageJoinStreaming")})
			r.Expect(r.Launch(r.request(""))).Error().To(MatchError(want))
		})
	}
}

func TestAStartNeedsNoRegistryAfterItsLaunch(t *testing.T) {
	origin, _ := serveImage(t)
	registry := httptest.NewServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: origin}))
	t.Cleanup(registry.Close)
	host := registry.Listener.Addr().String()
	r := newRig(t, SettingTrustedRegistries, host)
	r.server.AddImage(host+"/app", standin.Image{})
	req := r.request("")
	req.Pod.Spec.Containers[0].Image, req.Pod.Spec.Containers[0].Command = host+"/app:1", nil
	req.RegistryAuth = pullSecret(host, "hunter2")
	r.Expect(r.output(req, registry.Close)).To(Equal("amd64 default\n"))
}

func TestTwoHundredLaunchesPassModalsRateLimitUnrefused(t *testing.T) {
	// Both the default pace and Modal's five a second are sped up, and the sandboxes queue so as to run nothing.
	const speed = 10
	r := newRig(t, SettingCreatesPerSecond, strconv.Itoa(defaultCreateRate*speed))
	r.server.SetFaults(standin.Faults{CreatesPerSecond: 5 * speed, NoRetryPolicy: true, Queued: []string{"H100"}})
	answers := make([]error, 200)
	var launches sync.WaitGroup
	for i := range answers {
		req := r.request("H100")
		launches.Go(func() {
			answers[i] = providers.ErrThrottled
			for errors.Is(answers[i], providers.ErrThrottled) && pause.For(t.Context(), providers.RetryDelay(answers[i])) {
				_, answers[i] = r.Provider.Launch(t.Context(), req)
			}
		})
	}
	launches.Wait()
	ledger := r.server.Ledger()
	for _, box := range ledger.Sandboxes {
		r.Expect(r.server.End(box.ID, standin.Terminated)).To(Succeed())
	}
	r.Expect(errors.Join(answers...)).To(Succeed())
	r.Expect(ledger.Throttled).To(BeZero())
	r.Expect(ledger.Sandboxes).To(HaveLen(len(answers)))
}

func TestHooksRunAroundTheProcess(t *testing.T) {
	r := newRig(t)
	pod := r.Pod(`trap 'test -e /stopping; exit $?' TERM; touch /up; while :; do sleep 1 & wait; done`)
	hook := func(script string) *corev1.LifecycleHandler {
		return &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"sh", "-c", script}}}
	}
	pod.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PostStart: hook("until test -e /up; do sleep 0.1; done; echo yes >/started"), PreStop: hook("touch /stopping")}
	w := r.Start(pod, providers.Inputs{})
	w.Await(providertest.Ready)
	r.Expect(w.Shell("cat /started")).To(Equal("yes\n"))
	w.Stop(time.Minute)
	r.Expect(w.Await(providers.Status.Finished).Containers[0].State.Terminated.ExitCode).To(BeZero())
}
