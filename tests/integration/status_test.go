package integration

import (
	"encoding/json"
	"io"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/controllers/workload"
	"github.com/nebula/nebula/internal/podlogs"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/tests/clouds/memory"
)

func TestFinishedPodKeepsItsExitCodeAndLogsAndLosesItsInstance(t *testing.T) {
	for code, phase := range map[int32]corev1.PodPhase{0: corev1.PodSucceeded, 3: corev1.PodFailed} {
		t.Run(string(phase), func(t *testing.T) {
			w := parallel(t)
			pod, id := w.running()
			cloud.Change(id, func(i *memory.Instance) { i.Exit(code) })
			w.awaitGone(claimOf(pod))
			w.Expect(w.billing()).To(BeEmpty())
			w.Expect(w.now(pod)).To(And(HaveField("Status.Phase", phase), haveExited(code), Not(beReady())))

			log, err := (&podlogs.Archive{Client: admin}).Open(t.Context(), pod, corev1.PodLogOptions{Container: "main"})
			w.Expect(err).NotTo(HaveOccurred())
			w.Expect(io.ReadAll(log)).To(BeEquivalentTo("hello\n"))
		})
	}
}

func TestPodCutShortNeverReadsSucceeded(t *testing.T) {
	for name, test := range map[string]struct {
		cut    func(w *world, pod *corev1.Pod, id string)
		reason string
	}{
		"deleted": {func(w *world, pod *corev1.Pod, _ string) { w.delete(pod) }, v1alpha1.PodReasonTerminated},
		"past its deadline": {func(w *world, pod *corev1.Pod, _ string) {
			w.edit(pod, func() { pod.Spec.ActiveDeadlineSeconds = new(int64(2)) })
		}, v1alpha1.PodReasonDeadlineExceeded},
		"evicted by the provider": {func(_ *world, _ *corev1.Pod, id string) {
			cloud.Change(id, func(i *memory.Instance) {
				i.Exit(0)
				i.Status.Interrupted, i.Status.Reason = true, "Evicted"
			})
		}, "Evicted"},
	} {
		t.Run(name, func(t *testing.T) {
			w := parallel(t)
			pod, id := w.running(withFinalizer)
			test.cut(w, pod, id)
			w.await(pod, haveFailed(test.reason), haveExited(0))
			w.Eventually(w.billing).Should(BeEmpty())
		})
	}
}

func TestInstanceLastsThroughTheGracePeriodAndNoLonger(t *testing.T) {
	w := parallel(t)
	cloud.Set(w.first, memory.Faults{IgnoreStop: true})
	pod, id := w.running(func(p *corev1.Pod) { p.Spec.TerminationGracePeriodSeconds = new(int64(3600)) })
	w.delete(pod)
	w.Eventually(w.billing).Should(ConsistOf(HaveField("Grace", HaveValue(Equal(time.Hour)))))
	w.delete(pod, client.GracePeriodSeconds(600))
	w.Eventually(w.billing).Should(ConsistOf(HaveField("Grace", HaveValue(Equal(10*time.Minute)))))

	cloud.Change(id, func(i *memory.Instance) { i.Exit(0) })
	w.awaitGone(pod)
	w.Expect(w.billing()).To(BeEmpty())
}

func TestPodThatWillNotStopIsTerminatedAfterItsGracePeriod(t *testing.T) {
	w := parallel(t)
	cloud.Set(w.first, memory.Faults{IgnoreStop: true})
	pod, _ := w.running(withFinalizer)
	w.delete(pod, client.GracePeriodSeconds(1))
	w.await(pod, haveFailed(v1alpha1.PodReasonTerminated), haveExited(137), HaveField("DeletionGracePeriodSeconds", HaveValue(BeZero())))
	w.Expect(w.billing()).To(BeEmpty())
}

func TestNoticeMarksThePodAndStopsItBeforeTheCloudDoes(t *testing.T) {
	w := parallel(t)
	cloud.Set(w.first, memory.Faults{IgnoreStop: true})
	pod, id := w.running(func(p *corev1.Pod) { p.Spec.TerminationGracePeriodSeconds = new(int64(3600)) })
	cloud.Change(id, func(i *memory.Instance) {
		i.Status.Notice = &providers.Notice{Reason: "SpotInterruption", Message: "two minutes", Deadline: time.Now().Add(2 * time.Minute)}
	})
	w.await(pod, haveCondition(corev1.DisruptionTarget, corev1.ConditionTrue, "SpotInterruption", "two minutes"), HaveField("Status.Phase", corev1.PodRunning))
	w.Expect(w.billing()).To(ConsistOf(HaveField("Grace", HaveValue(And(BeNumerically(">", time.Minute), BeNumerically("<", 2*time.Minute))))))

	cloud.Change(id, func(i *memory.Instance) { i.Exit(0) })
	w.await(pod, haveFailed("SpotInterruption"), haveExited(0))
}

func TestRestartsAndReadinessAreMirrored(t *testing.T) {
	w := parallel(t)
	pod, id := w.running(func(p *corev1.Pod) { p.Spec.RestartPolicy = corev1.RestartPolicyAlways })
	cloud.Change(id, func(i *memory.Instance) {
		i.Status.Containers = []corev1.ContainerStatus{{
			Name: "main", RestartCount: 4,
			State:                corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}},
			LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 2}},
		}}
	})
	w.await(pod,
		HaveField("Status.Phase", corev1.PodRunning),
		HaveField("Status.ContainerStatuses", ConsistOf(HaveField("RestartCount", int32(4)))),
		haveCondition(corev1.PodReady, corev1.ConditionFalse, "ContainersNotReady", "[main]"))
}

func TestReadinessGatesAreHonoured(t *testing.T) {
	w := parallel(t)
	pod := w.pod(func(p *corev1.Pod) {
		p.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "example.com/warm"}}
	})
	w.await(pod, haveCondition(corev1.PodReady, corev1.ConditionFalse, "ReadinessGatesNotReady", "example.com/warm"))
	w.editStatus(pod, func() {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: "example.com/warm", Status: corev1.ConditionTrue})
	})
	w.await(pod, beReady())
}

func TestPodThatCannotBeSeenIsNotReadyAndNotDead(t *testing.T) {
	w := parallel(t)
	pod, _ := w.running()
	cloud.Set(w.first, memory.Faults{Errors: map[string]error{"Status": errTimeout, "Find": errTimeout}})
	w.await(pod, haveCondition(corev1.PodReady, corev1.ConditionFalse, v1alpha1.ReasonStatusUnknown, "i/o timeout"))
	w.Expect(pod.Status.Phase).To(Equal(corev1.PodRunning))
	cloud.Set(w.first, memory.Faults{})
	w.await(pod, beReady())
}

func TestPodThatHasRunIsNeverStartedAgain(t *testing.T) {
	w := parallel(t)
	pod, id := w.running()
	cloud.Change(id, func(i *memory.Instance) { i.Status = providers.Status{} })
	w.await(pod, haveCondition(corev1.PodReady, corev1.ConditionFalse, v1alpha1.ReasonStatusUnknown, "no trace"))
	w.Expect(w.calls(w.first, "Start")).To(Equal(1))
}

func TestPodWhoseLabelIsRemovedIsStillLookedAfter(t *testing.T) {
	w := parallel(t)
	pod, id := w.running()
	w.edit(pod, func() { delete(pod.Labels, v1alpha1.LabelEnabled) })
	cloud.Change(id, func(i *memory.Instance) { i.Exit(0) })
	w.await(pod, HaveField("Status.Phase", corev1.PodSucceeded))
	w.awaitGone(claimOf(pod))
}

func TestEditThatCannotReachTheInstanceIsReported(t *testing.T) {
	w := parallel(t)
	pod, _ := w.running()
	w.edit(pod, func() { pod.Spec.Containers[0].Image = "example.invalid/newer" })
	w.Eventually(w.events).Should(ContainElement(HavePrefix(workload.ReasonEditIgnored)))
}

func (w *world) secret(value string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.name, Name: "api-key"}, Data: map[string][]byte{"KEY": []byte(value)}}
}

func TestSecretsReachTheInstanceAndNowhereElse(t *testing.T) {
	w := parallel(t)
	requests := manager.record()
	value := "s3cret-" + w.name
	secret := w.secret(value)
	w.create(secret)
	pod, _ := w.running(needing(secret.Name), func(p *corev1.Pod) {
		p.Spec.Volumes = []corev1.Volume{{Name: "key", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "api-key"}}}}
		p.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "key", MountPath: "/key"}}
	})
	w.Expect(w.ledger()[0].Inputs.Env["main"]).To(ContainElement(providers.EnvVar{Name: "KEY", Value: value}))

	w.edit(secret, func() { secret.Data["KEY"] = []byte(value + "-rotated") })
	w.Eventually(func() []providers.File { return w.ledger()[0].Inputs.Files["key"] }).
		Should(ConsistOf(HaveField("Data", BeEquivalentTo(value+"-rotated"))))
	w.delete(secret)
	w.Eventually(w.events).Should(ContainElement(HavePrefix(workload.ReasonFailedMount)))
	w.Expect(w.now(pod)).To(beReady())

	w.Expect(json.Marshal(w.now(claimOf(pod)))).NotTo(ContainSubstring(value))
	w.Expect(json.Marshal(pod)).NotTo(ContainSubstring(value))
	w.Expect(w.events()).NotTo(ContainElement(ContainSubstring(value)))
	w.Expect(managerLog.String()).NotTo(ContainSubstring(value))
	for _, made := range requests() {
		w.Expect(made.path).NotTo(BeElementOf("/api/v1/secrets", "/api/v1/namespaces/"+w.name+"/secrets"))
	}
}
