package sandbox

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
)

func (f *fixture) setSuspend(suspend bool) {
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"suspend":%t}}`, suspend))
	f.Expect(api.Patch(f.ctx, f.sandbox(), patch)).To(Succeed())
}

func (f *fixture) editPod(change func(*corev1.Pod)) {
	pod := f.pod()
	change(pod)
	f.Expect(api.Update(f.ctx, pod)).To(Succeed())
}

// becomeSuspended takes two looks: one deletes the Pod, and the next finds it gone.
func (f *fixture) becomeSuspended(reason, message string) {
	f.reconcile()
	f.expect(v1alpha1.SandboxSuspended, reason, message)
	f.Expect(f.pod()).To(BeNil())
	f.Expect(f.sandbox()).To(And(HaveField("Spec.Suspend", true), HaveField("Status.PodUID", BeEmpty()), HaveField("Status.Endpoint", BeEmpty())))
}

func withDisk() v1alpha1.SandboxSpec {
	return v1alpha1.SandboxSpec{Disks: []v1alpha1.SandboxDisk{{Name: "home", Size: resource.MustParse("1Gi"), MountPath: "/root"}}}
}

func TestASuspensionIsSeenThroughBeforeTheSandboxResumes(t *testing.T) {
	f := newFixture(t, v1alpha1.SandboxSpec{})
	f.becomeReady()
	first := f.sandbox().Status
	f.editPod(func(pod *corev1.Pod) { pod.Finalizers = []string{"example.com/slow"} })
	f.setSuspend(true)
	f.expect(v1alpha1.SandboxSuspending, v1alpha1.ReasonSuspended, "set spec.suspend to false")
	suspending := f.sandbox()

	f.setSuspend(false)
	f.expect(v1alpha1.SandboxSuspending, v1alpha1.ReasonSuspended, "")
	f.editPod(func(pod *corev1.Pod) { pod.Finalizers = nil })
	f.reconcile()
	f.becomeReady()
	f.Expect(f.sandbox().Status).To(And(HaveField("ReadyTime", first.ReadyTime), HaveField("PodUID", Not(Equal(first.PodUID)))))
	f.Expect(f.recorded()).To(ContainElements(HavePrefix("Normal Suspending"), HavePrefix("Normal Suspended")))

	f.staleSandbox = suspending
	f.reconcile()
	f.Expect(f.pod()).NotTo(BeNil(), "a cache that still shows the suspension must not take the new Pod")
}

func TestASandboxThatIsBornSuspendedSpendsNothing(t *testing.T) {
	f := newFixture(t, v1alpha1.SandboxSpec{Suspend: true})
	f.expect(v1alpha1.SandboxSuspended, v1alpha1.ReasonSuspended, "")
	f.Expect(f.pod()).To(BeNil())
	f.Expect(f.reconcile()).To(BeZero())
	f.setSuspend(false)
	f.becomeReady()
}

func TestWhereverTheManagerDiesASuspendedSandboxResumesWithOnePod(t *testing.T) {
	// The writes are: Suspending, delete, Suspended; then create, record, ungate.
	for write := 1; write <= 6; write++ {
		f := newFixture(t, v1alpha1.SandboxSpec{})
		f.becomeReady()
		f.crashAfter = f.writes + write
		for _, suspend := range []bool{true, false} {
			f.setSuspend(suspend)
			for range 3 {
				_, _ = f.try()
				if pod := f.pod(); pod != nil && !heldBack(pod) {
					f.Expect(pod.UID).To(Equal(f.sandbox().Status.PodUID), "a Pod that can run is on record")
				}
			}
			f.Expect(f.pod() == nil).To(Equal(suspend))
		}
		f.Expect(f.writes).To(BeNumerically(">=", f.crashAfter))
		f.becomeReady()
	}
}

func TestAPodThatWasNeverRecordedGoesWithASuspension(t *testing.T) {
	f := newFixture(t, v1alpha1.SandboxSpec{})
	f.crashAfter = 1
	f.Expect(f.try()).Error().To(MatchError(errCrash))
	f.setSuspend(true)
	f.becomeSuspended(v1alpha1.ReasonSuspended, "")
}

func TestTheTTLRunsOnDuringASuspension(t *testing.T) {
	f := newFixture(t, ttl(time.Hour))
	f.becomeReady()
	f.setSuspend(true)
	f.becomeSuspended(v1alpha1.ReasonSuspended, "")
	f.Expect(f.reconcile()).To(BeNumerically("~", time.Hour, time.Second))
	f.clock.Step(time.Hour)
	f.setSuspend(false)
	f.expect(v1alpha1.SandboxExpired, v1alpha1.ReasonExpired, "1h")
	f.Expect(f.pod()).To(BeNil())
}

func TestASandboxWithDisksThatLosesItsPodWaitsToBeResumed(t *testing.T) {
	for message, lose := range map[string]func(*fixture){
		"exit code 137. The disks are kept": func(f *fixture) {
			f.setContainer(corev1.PodFailed, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137}})
		},
		"The Pod was deleted. The disks are kept": func(f *fixture) { f.Expect(api.Delete(f.ctx, f.pod())).To(Succeed()) },
		"longest life": func(f *fixture) {
			f.editPod(func(pod *corev1.Pod) {
				pod.Annotations[v1alpha1.AnnotationExpiryTime] = f.clock.Now().Format(time.RFC3339)
			})
		},
	} {
		f := newFixture(t, withDisk())
		f.becomeReady()
		lose(f)
		f.crashAfter = f.writes + 1
		f.Expect(f.try()).Error().To(MatchError(errCrash))
		f.becomeSuspended(v1alpha1.ReasonInterrupted, message)
		f.Expect(f.sandbox().Status.ExpiryTime).To(BeNil())
		f.setSuspend(false)
		f.becomeReady()
		f.Expect(f.pod().Spec.Containers[0].VolumeMounts).To(ConsistOf(HaveField("MountPath", "/root")))
	}
}

func TestASandboxWithDisksThatNeverStartedFails(t *testing.T) {
	f := newFixture(t, withDisk())
	f.reconcile()
	f.setContainer(corev1.PodFailed, corev1.ContainerState{})
	f.expect(v1alpha1.SandboxFailed, v1alpha1.ReasonPodEnded, "")
}

// activity calls idle whatever it is told to, and remembers what it was asked.
type activity struct {
	Activity
	idle, watching bool
}

func (a *activity) Idle(*v1alpha1.Sandbox, *corev1.Pod) bool { a.watching = true; return a.idle }
func (a *activity) Forget(client.ObjectKey)                  { a.watching = false }

func TestOnlyAReadySandboxOutsideASetIsSuspendedForIdleness(t *testing.T) {
	f := newFixture(t, v1alpha1.SandboxSpec{IdleTimeout: &metav1.Duration{Duration: time.Hour}})
	seen := &activity{idle: true}
	f.reconciler.Activity = seen
	member := f.sandbox()
	member.Labels = map[string]string{v1alpha1.LabelSandboxSet: "warm"}
	member.OwnerReferences = []metav1.OwnerReference{{APIVersion: v1alpha1.GroupVersion.String(), Kind: "SandboxSet", Name: "warm", UID: "1", Controller: new(true)}}
	f.Expect(api.Update(f.ctx, member)).To(Succeed())
	f.becomeReady()
	f.Expect(seen.watching).To(BeFalse())
	f.Expect(f.pod().Labels).To(HaveKeyWithValue(v1alpha1.LabelSandboxSet, "warm"))

	seen.idle = false
	taken := f.sandbox()
	taken.Labels = nil
	f.Expect(api.Update(f.ctx, taken)).To(Succeed())
	f.expect(v1alpha1.SandboxReady, v1alpha1.ReasonRunning, "")
	f.Expect(seen.watching).To(BeTrue())
	f.Expect(f.pod().Labels).NotTo(HaveKey(v1alpha1.LabelSandboxSet))

	seen.idle = true
	f.setCondition(corev1.PodReady, corev1.ConditionFalse, "", "")
	f.expect(v1alpha1.SandboxInitializing, v1alpha1.ReasonPodNotReady, "")
	f.Expect(seen.watching).To(BeFalse(), "an outage is not idle time")

	f.start()
	f.becomeSuspended(v1alpha1.ReasonIdle, "idle for 1h")
	f.Expect(seen.watching).To(BeFalse())
}
