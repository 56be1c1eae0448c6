package kubernetes

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOnlyAPodThatFinishedByItselfSucceeds(t *testing.T) {
	exited := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	type change = func(*corev1.Pod)
	deleted := func(after time.Duration, observedGeneration int64) change {
		return func(p *corev1.Pod) {
			p.DeletionTimestamp, p.Generation, p.Status.ObservedGeneration = &metav1.Time{Time: exited.Add(after)}, 2, observedGeneration
			p.DeletionGracePeriodSeconds = new(int64(0))
		}
	}
	failed := func(reason string) change {
		return func(p *corev1.Pod) { p.Status.Phase, p.Status.Reason = corev1.PodFailed, reason }
	}
	disrupted := func(p *corev1.Pod) {
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}}
	}
	byKubelet := func(p *corev1.Pod) { p.Status.Conditions[0].Reason = corev1.PodReasonTerminationByKubelet }
	server := func(p *corev1.Pod) { p.Spec.RestartPolicy = corev1.RestartPolicyAlways }
	stop := func(p *corev1.Pod) { metav1.SetMetaDataAnnotation(&p.ObjectMeta, annotationStopBy, "") }
	stillRunning := func(p *corev1.Pod) {
		p.Status.ContainerStatuses[0].State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	}

	for name, tc := range map[string]struct {
		changes     []change
		phase       corev1.PodPhase
		interrupted bool
		reason      string
	}{
		"exit 0":                               {nil, corev1.PodSucceeded, false, ""},
		"failed by itself":                     {[]change{failed("")}, corev1.PodFailed, false, ""},
		"an eviction that never came":          {[]change{disrupted}, corev1.PodSucceeded, false, ""},
		"exit 0 as its node shuts down":        {[]change{disrupted, byKubelet}, corev1.PodFailed, true, "Evicted"},
		"a server never ends by itself":        {[]change{server}, corev1.PodFailed, true, "Evicted"},
		"stopped":                              {[]change{stop, failed("DeadlineExceeded")}, corev1.PodFailed, true, ""},
		"stopped, exit code still to come":     {[]change{stop, failed("DeadlineExceeded"), stillRunning}, corev1.PodRunning, false, ""},
		"evicted by the kubelet":               {[]change{failed("Evicted")}, corev1.PodFailed, true, "Evicted"},
		"deleted while running":                {[]change{deleted(time.Hour, 2)}, corev1.PodFailed, true, "Deleted"},
		"drained while running":                {[]change{deleted(0, 2), disrupted}, corev1.PodFailed, true, "Evicted"},
		"drained afterwards":                   {[]change{deleted(0, 1), disrupted}, corev1.PodSucceeded, false, ""},
		"lost with its node":                   {[]change{deleted(0, 1), disrupted, failed(""), stillRunning}, corev1.PodFailed, true, "Evicted"},
		"old kubelet, deleted as it exited":    {[]change{deleted(2*time.Second, 0)}, corev1.PodFailed, true, "Deleted"},
		"old kubelet, deleted long afterwards": {[]change{deleted(time.Hour, 0)}, corev1.PodSucceeded, false, ""},
	} {
		t.Run(name, func(t *testing.T) {
			pod := &corev1.Pod{Spec: corev1.PodSpec{NodeName: "node"}, Status: corev1.PodStatus{
				Phase: corev1.PodSucceeded,
				ContainerStatuses: []corev1.ContainerStatus{{
					State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{FinishedAt: metav1.NewTime(exited)}},
				}},
			}}
			for _, change := range tc.changes {
				change(pod)
			}
			g := NewWithT(t)
			mirrored, err := trim(pod) // Status sees only what the watch has kept
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(statusOf(mirrored.(*corev1.Pod))).
				To(And(HaveField("Phase", tc.phase), HaveField("Interrupted", tc.interrupted), HaveField("Reason", tc.reason)))
		})
	}
}

func TestAContainerOnALostNodeIsNotReady(t *testing.T) {
	status := statusOf(&corev1.Pod{Status: corev1.PodStatus{
		Phase: corev1.PodRunning,
		Conditions: []corev1.PodCondition{
			{Type: corev1.PodReady, Status: corev1.ConditionFalse},
			{Type: corev1.ContainersReady, Status: corev1.ConditionTrue},
		},
		ContainerStatuses: []corev1.ContainerStatus{{Ready: true, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}},
	}})
	NewWithT(t).Expect(status.Containers).To(ConsistOf(HaveField("Ready", false)))
}
