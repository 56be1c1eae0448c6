package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/events"
	clocktesting "k8s.io/utils/clock/testing"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/tests/testenv"
)

var (
	env *envtest.Environment
	api client.WithWatch

	errCrash = errors.New("the manager died")
)

func TestMain(m *testing.M) {
	SetDefaultEventuallyTimeout(time.Minute)
	env = testenv.New()
	config, err := env.Start()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer func() { utilruntime.Must(env.Stop()) }()
	api, err = client.NewWithWatch(config, client.Options{Scheme: env.Scheme})
	utilruntime.Must(err)
	m.Run()
}

// fixture is one Sandbox in its own namespace. It plays the rest of Nebula, and runs the reconciler by hand.
type fixture struct {
	*WithT
	ctx        context.Context
	key        client.ObjectKey
	reconciler *Reconciler
	clock      *clocktesting.FakeClock
	events     *events.FakeRecorder

	// noWebhook leaves Pods ungated, as in a system namespace.
	noWebhook bool
	// staleSandbox and noPods are a cache that is behind.
	staleSandbox *v1alpha1.Sandbox
	noPods       bool
	// crashAfter is the write that takes effect but whose reply the reconciler never sees.
	writes, crashAfter int
}

func newFixture(t *testing.T, spec v1alpha1.SandboxSpec) *fixture {
	f := &fixture{WithT: NewWithT(t), ctx: t.Context(), clock: clocktesting.NewFakeClock(time.Now()), events: events.NewFakeRecorder(100)}
	f.reconciler = &Reconciler{Live: api, Recorder: f.events, Clock: f.clock, Client: interceptor.NewClient(api, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
			if sandbox, ok := obj.(*v1alpha1.Sandbox); ok && f.staleSandbox != nil {
				f.staleSandbox.DeepCopyInto(sandbox)
				return nil
			} else if !ok && f.noPods {
				key.Name = "absent"
			}
			return c.Get(ctx, key, obj)
		},
		Create: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.CreateOption) error {
			if !f.noWebhook {
				admit(obj)
			}
			return f.wrote(c.Create(ctx, obj, opts...))
		},
		Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
			return f.wrote(c.Patch(ctx, obj, patch, opts...))
		},
		Delete: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.DeleteOption) error {
			return f.wrote(c.Delete(ctx, obj, opts...))
		},
		SubResourcePatch: func(ctx context.Context, c client.Client, name string, obj client.Object, patch client.Patch, opts ...client.SubResourcePatchOption) error {
			return f.wrote(c.SubResource(name).Patch(ctx, obj, patch, opts...))
		},
	})}

	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	f.Expect(api.Create(f.ctx, namespace)).To(Succeed())
	f.key = client.ObjectKey{Namespace: namespace.Name, Name: "box"}
	spec.NodePoolRef = "gpu"
	f.Expect(api.Create(f.ctx, &v1alpha1.Sandbox{ObjectMeta: f.meta(), Spec: spec})).To(Succeed())
	return f
}

// admit does what Nebula's webhook does.
func admit(obj client.Object) {
	pod, ok := obj.(*corev1.Pod)
	if !ok {
		return
	}
	spec := &pod.Spec
	spec.SchedulingGates = append(spec.SchedulingGates, corev1.PodSchedulingGate{Name: v1alpha1.SchedulingGate})
}

func (f *fixture) wrote(err error) error {
	if f.writes++; f.writes == f.crashAfter {
		return errCrash
	}
	return err
}

func (f *fixture) meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: f.key.Namespace, Name: f.key.Name}
}

func (f *fixture) try() (ctrl.Result, error) {
	return f.reconciler.Reconcile(f.ctx, ctrl.Request{NamespacedName: f.key})
}

// reconcile returns how soon the reconciler asks to be called again.
func (f *fixture) reconcile() time.Duration {
	result, err := f.try()
	f.ExpectWithOffset(1, err).NotTo(HaveOccurred())
	return result.RequeueAfter
}

// expect reconciles and checks where the Sandbox stands, and that another look changes nothing.
func (f *fixture) expect(phase v1alpha1.SandboxPhase, reason, message string) {
	f.reconcile()
	sandbox := f.sandbox()
	ready := meta.FindStatusCondition(sandbox.Status.Conditions, v1alpha1.ConditionReady)
	f.ExpectWithOffset(1, sandbox.Status.Phase).To(Equal(phase))
	f.ExpectWithOffset(1, ready).To(And(HaveField("Reason", reason), HaveField("Message", ContainSubstring(message))))
	f.ExpectWithOffset(1, meta.IsStatusConditionTrue(sandbox.Status.Conditions, v1alpha1.ConditionReady)).To(Equal(phase == v1alpha1.SandboxReady))

	writes := f.writes
	if reason == v1alpha1.ReasonPodRefused {
		writes++ // The Pod is offered again.
	}
	f.reconcile()
	f.ExpectWithOffset(1, f.writes).To(Equal(writes), "writes when nothing changed")
}

func (f *fixture) sandbox() *v1alpha1.Sandbox {
	sandbox := &v1alpha1.Sandbox{}
	f.Expect(api.Get(f.ctx, f.key, sandbox)).To(Succeed())
	return sandbox
}

func (f *fixture) pod() *corev1.Pod {
	pod := &corev1.Pod{}
	if err := api.Get(f.ctx, f.key, pod); err != nil {
		f.Expect(client.IgnoreNotFound(err)).To(Succeed())
		return nil
	}
	return pod
}

func (f *fixture) setTTL(ttl string) {
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"ttl":%q}}`, ttl))
	f.Expect(api.Patch(f.ctx, f.sandbox(), patch)).To(Succeed())
}

func (f *fixture) setPodStatus(change func(*corev1.PodStatus)) {
	pod := f.pod()
	change(&pod.Status)
	f.Expect(api.Status().Update(f.ctx, pod)).To(Succeed())
}

func (f *fixture) setCondition(kind corev1.PodConditionType, status corev1.ConditionStatus, reason, message string) {
	f.setPodStatus(func(s *corev1.PodStatus) {
		s.Conditions = append(slices.DeleteFunc(s.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }),
			corev1.PodCondition{Type: kind, Status: status, Reason: reason, Message: message})
	})
}

func (f *fixture) setContainer(phase corev1.PodPhase, state corev1.ContainerState) {
	f.setPodStatus(func(s *corev1.PodStatus) {
		s.Phase, s.ContainerStatuses = phase, []corev1.ContainerStatus{{Name: v1alpha1.SandboxContainer, State: state}}
	})
}

func (f *fixture) place() {
	pod := f.pod()
	f.Expect(pod.Spec.SchedulingGates).To(ConsistOf(HaveField("Name", v1alpha1.SchedulingGate)), "Nebula places no Pod that has another gate")
	pod.Spec.SchedulingGates, pod.Spec.NodeSelector = nil, map[string]string{v1alpha1.LabelProvider: "fake"}
	pod.Annotations = map[string]string{
		v1alpha1.AnnotationRegion: "us-1", v1alpha1.AnnotationInstanceType: "h100.x1", v1alpha1.AnnotationEndpoint: "https://box.example",
	}
	f.Expect(api.Update(f.ctx, pod)).To(Succeed())
	f.setCondition(v1alpha1.PodPlaced, corev1.ConditionTrue, v1alpha1.ReasonPlaced, "")
}

func (f *fixture) start() {
	f.setContainer(corev1.PodRunning, corev1.ContainerState{Running: &corev1.ContainerStateRunning{}})
	f.setCondition(corev1.PodReady, corev1.ConditionTrue, "", "")
}

func (f *fixture) becomeReady() {
	f.reconcile()
	f.place()
	f.start()
	f.expect(v1alpha1.SandboxReady, v1alpha1.ReasonRunning, "")
}

func (f *fixture) recorded() (all []string) {
	for len(f.events.Events) > 0 {
		all = append(all, <-f.events.Events)
	}
	return all
}

func ttl(d time.Duration) v1alpha1.SandboxSpec {
	return v1alpha1.SandboxSpec{TTL: &metav1.Duration{Duration: d}}
}
