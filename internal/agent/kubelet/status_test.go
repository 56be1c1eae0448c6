package kubelet

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
)

func TestTheStatusFollowsTheKubelet(t *testing.T) {
	const (
		stop    = "stop"
		running = `{phase: Running, containerStatuses: [{name: a, state: {running: {}}}]}`
		backOff = `{phase: Running, containerStatuses: [{name: a, lastState: {terminated: {exitCode: 9}},
                    state: {waiting: {reason: CrashLoopBackOff, message: "pod=workload-nebula_tenant(uid)"}}}]}`
		exited       = `containerStatuses: [{name: a, state: {terminated: {exitCode: 0}}}]`
		madeUp       = `state: {terminated: {exitCode: 137, reason: ContainerStatusUnknown}}`
		sidecarRuns  = `initContainerStatuses: [{name: s, state: {running: {}}}]`
		sidecarEnded = `initContainerStatuses: [{name: s, state: {terminated: {exitCode: 143}}}]`
		deadline     = `phase: Failed, reason: DeadlineExceeded`
	)
	exitCode := func(code int32) OmegaMatcher {
		return HaveField("Terminated", HaveValue(HaveField("ExitCode", code)))
	}
	waiting := func(field, value string) OmegaMatcher {
		return HaveField("Waiting", HaveValue(HaveField(field, value)))
	}
	for name, test := range map[string]struct {
		steps       []string
		phase       corev1.PodPhase
		reason      string
		interrupted bool
		container   OmegaMatcher
	}{
		"a new kubelet's empty status changes nothing": {
			steps: []string{running, `{phase: Pending}`}, phase: corev1.PodRunning, container: HaveField("Running", Not(BeNil())),
		},
		"messages have the Pod's own name": {
			steps: []string{backOff}, phase: corev1.PodRunning, container: waiting("Message", "pod=trainer_tenant(uid)"),
		},
		"a refusal is a failure with its reason": {
			steps: []string{`{phase: Failed, reason: SysctlForbidden}`}, phase: corev1.PodFailed, reason: "SysctlForbidden",
			container: waiting("Reason", reasonInitializing),
		},
		"a Pod has not finished while its sidecar runs": {
			steps: []string{running, `{phase: Succeeded, ` + exited + `, ` + sidecarRuns + `}`}, phase: corev1.PodRunning, container: exitCode(0),
		},
		"a Stop that only meets the sidecar does not undo success": {
			steps: []string{`{phase: Succeeded, ` + exited + `, ` + sidecarRuns + `}`, stop, `{` + deadline + `, ` + exited + `, ` + sidecarEnded + `}`},
			phase: corev1.PodSucceeded, container: exitCode(0),
		},
		"exit 0 after Stop is no success": {
			steps: []string{running, stop, `{phase: Succeeded, ` + exited + `}`}, phase: corev1.PodFailed, interrupted: true, container: exitCode(0),
		},
		"a real exit code beats one that the kubelet made up": {
			steps: []string{backOff, stop, `{` + deadline + `, containerStatuses: [{name: a, lastState: {terminated: {exitCode: 9}}, ` + madeUp + `}]}`},
			phase: corev1.PodFailed, interrupted: true, container: exitCode(9),
		},
		"a container that never ran shows neither the seal nor an exit": {
			steps: []string{
				stop, `{phase: Pending, containerStatuses: [{name: a, state: {waiting: {reason: CreateContainerConfigError}}}]}`,
				`{` + deadline + `, containerStatuses: [{name: a, ` + madeUp + `}]}`,
			},
			phase: corev1.PodFailed, interrupted: true, container: waiting("Reason", reasonInitializing),
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			s := startedState(workload(g, `{initContainers: [{name: s, restartPolicy: Always}], containers: [{name: a}]}`))
			for _, step := range test.steps {
				if step == stop {
					s.Deadline = time.Now()
				} else {
					s.observe(parse[corev1.PodStatus](g, step))
				}
			}
			g.Expect(s.Status).To(And(HaveField("Phase", test.phase), HaveField("Reason", test.reason), HaveField("Interrupted", test.interrupted)))
			g.Expect(s.Status.Containers[0].State).To(test.container)
		})
	}
}

func TestRestartsCountOnFromAnEarlierInstance(t *testing.T) {
	g := NewWithT(t)
	w := workload(g, `containers: [{name: a}]`)
	w.Restarts = map[string]int32{"a": 3}
	s := startedState(w)
	for range 2 {
		s.observe(parse[corev1.PodStatus](g, `containerStatuses: [{name: a, restartCount: 1}]`))
	}
	g.Expect(s.Status.Containers[0].RestartCount).To(BeEquivalentTo(4))
}

func TestALaterAgentRunsNothingAfterStopOrWithADamagedRecord(t *testing.T) {
	for name, earlier := range map[string]func(dir string) error{
		"Stop": func(dir string) error {
			r, err := New(Options{Dir: dir})
			if err != nil {
				return err
			}
			return r.Stop(t.Context(), time.Minute)
		},
		"damage": func(dir string) error { return os.WriteFile(filepath.Join(dir, stateFile), []byte(`{"sta`), 0o600) },
	} {
		g, dir := NewWithT(t), t.TempDir()
		g.Expect(earlier(dir)).To(Succeed(), name)
		r, err := New(Options{Dir: dir})
		g.Expect(err).NotTo(HaveOccurred(), name)
		// A Start that got as far as reading this Pod would refuse it, so this machine is safe either way.
		g.Expect(r.Start(t.Context(), workload(g, `{}`))).To(Succeed(), name)
		status, _ := r.Status()
		g.Expect(status).To(And(HaveField("Phase", corev1.PodFailed), HaveField("Interrupted", true)), name)
	}
}

func TestOnlyTheKubeletsLastWordsLeaveItsLog(t *testing.T) {
	log := kubeletLog{tail: []byte(`E0101 1 manager.go:1] "Unhandled Error" err="Env{TOKEN:hush}"
E0101 1 run.go:72] "command failed" err="unknown feature gate"
`)}
	NewWithT(t).Expect(log.cause()).To(Equal(`"unknown feature gate"`))
}
