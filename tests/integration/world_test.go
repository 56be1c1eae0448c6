package integration

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/disks"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/tests/clouds/memory"
)

// world is one test's namespace, with a pool of the same name over two regions of its own.
type world struct {
	*WithT
	t             *testing.T
	name          string
	first, second string
	pool          *v1alpha1.NodePool
}

// parallel is for a test that leaves the manager, its credentials and its node alone.
func parallel(t *testing.T) *world {
	t.Parallel()
	return alone(t)
}

func alone(t *testing.T) *world {
	name := "t" + strings.ToLower(rand.Text()[:8])
	w := &world{WithT: NewWithT(t), t: t, name: name, first: name + "-1", second: name + "-2"}
	cloud.Set(w.first, memory.Faults{})
	cloud.Set(w.second, memory.Faults{})
	w.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	w.pool = &v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.NodePoolSpec{
		Providers: []v1alpha1.PoolProvider{{Name: main, Regions: []string{w.first, w.second}}},
		Failover:  v1alpha1.Failover{BlocklistTTL: &metav1.Duration{Duration: time.Hour}},
	}}
	w.create(w.pool)
	t.Cleanup(w.checkPromises)
	return w
}

// checkPromises ends every test: with its Pods deleted, nothing bills, and nothing ever ran twice.
func (w *world) checkPromises() {
	ctx := context.Background()
	cloud.Set(w.first, memory.Faults{})
	cloud.Set(w.second, memory.Faults{})
	w.Eventually(func(g Gomega) {
		// Again each time: a Sandbox's Pod may have been on its way, and there is no garbage collector here.
		g.Expect(admin.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(w.name), client.GracePeriodSeconds(0))).To(Succeed())
		g.Expect(w.billing()).To(BeEmpty(), "an instance leaked")
		g.Expect(w.claims()).To(BeEmpty(), "a claim leaked")
	}).Should(Succeed())

	runs := map[string]int{}
	for _, instance := range w.ledger() {
		w.Expect(instance.Overlapped).To(BeFalse(), "Pod %s had two instances at once", instance.Pod)
		if instance.Inputs.Restarts == nil { // A renewal is a restart, which its own tests count.
			runs[string(instance.Pod)] += instance.Runs
		}
	}
	for pod, n := range runs {
		w.Expect(n).To(BeNumerically("<=", 1), "Pod %s ran twice", pod)
	}
	for _, region := range []string{w.first, w.second} {
		problem, _ := unrecordedLaunches.Load(region)
		w.Expect(problem).To(BeNil())
	}
}

var unrecordedLaunches sync.Map

// checkIntent holds every launch of every test to the rule that the intent is written first.
func checkIntent(req providers.LaunchRequest) {
	claim, err := claims.ForPod(context.Background(), admin, req.Pod)
	if err != nil || claim == nil || claim.UID != req.Key.Claim || claim.Spec.Attempt != req.Key.Attempt ||
		claim.Spec.Region != req.Offer.Region || !slices.Contains(claim.Finalizers, v1alpha1.TerminationFinalizer) {
		unrecordedLaunches.Store(req.Offer.Region, fmt.Sprintf("launch %v came before its claim: %+v, %v", req.Key, claim, err))
	}
	for _, volume := range req.Disks {
		var disk v1alpha1.Disk
		err := admin.Get(context.Background(), client.ObjectKey{Namespace: req.Pod.Namespace, Name: volume.Name}, &disk)
		if err != nil || disks.Key(&disk) != volume.Key || !slices.Contains(disk.Finalizers, v1alpha1.DiskFinalizer) {
			unrecordedLaunches.Store(req.Offer.Region, fmt.Sprintf("launch %v came before its Disk's key and finalizer: %+v, %v", req.Key, disk, err))
		}
	}
}

func newPod(namespace, pool string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "pod-", Labels: map[string]string{
			v1alpha1.LabelEnabled: "true", v1alpha1.LabelNodePool: pool, v1alpha1.LabelAcceleratorType: "h100",
		}},
		Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{
			Name: "main", Image: "example.invalid/train",
			Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{v1alpha1.ResourceGPU: resource.MustParse("8")}},
		}}},
	}
}

// withFinalizer keeps a deleted Pod readable, as a Job does.
func withFinalizer(pod *corev1.Pod) { pod.Finalizers = []string{"example.com/keep"} }

func (w *world) pod(changes ...func(*corev1.Pod)) *corev1.Pod {
	w.t.Helper()
	pod := newPod(w.name, w.name)
	for _, change := range changes {
		change(pod)
	}
	w.create(pod)
	return pod
}

// running creates a Pod, waits until it is Ready, and returns it with its instance's ID.
func (w *world) running(changes ...func(*corev1.Pod)) (*corev1.Pod, string) {
	w.t.Helper()
	pod := w.pod(changes...)
	w.await(pod, beReady())
	return pod, pod.Annotations[v1alpha1.AnnotationInstanceID]
}

func (w *world) create(obj client.Object) {
	w.t.Helper()
	w.Expect(admin.Create(context.Background(), obj)).To(Succeed())
}

func (w *world) delete(obj client.Object, opts ...client.DeleteOption) {
	w.t.Helper()
	w.Expect(admin.Delete(context.Background(), obj, opts...)).To(Succeed())
}

// edit applies a change to the latest version of an object.
func (w *world) edit(obj client.Object, change func()) {
	w.t.Helper()
	w.rewrite(obj, change, func() error { return admin.Update(context.Background(), obj) })
}

// editPool returns once the manager has seen the change.
func (w *world) editPool(change func(*v1alpha1.NodePoolSpec)) {
	w.t.Helper()
	w.edit(w.pool, func() { change(&w.pool.Spec) })
	w.await(w.pool, HaveField("Status.Conditions", ConsistOf(HaveField("ObservedGeneration", w.pool.Generation))))
}

func (w *world) editStatus(obj client.Object, change func()) {
	w.t.Helper()
	w.rewrite(obj, change, func() error { return admin.Status().Update(context.Background(), obj) })
}

func (w *world) rewrite(obj client.Object, change func(), write func() error) {
	w.t.Helper()
	w.Expect(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		w.now(obj)
		change()
		return write()
	})).To(Succeed())
}

// now reads an object again, in place.
func (w *world) now(obj client.Object) client.Object {
	w.t.Helper()
	w.Expect(admin.Get(context.Background(), client.ObjectKeyFromObject(obj), obj)).To(Succeed())
	return obj
}

func (w *world) await(obj client.Object, matchers ...types.GomegaMatcher) {
	w.t.Helper()
	w.Eventually(func() (client.Object, error) {
		return obj, admin.Get(context.Background(), client.ObjectKeyFromObject(obj), obj)
	}).Should(And(matchers...))
}

func (w *world) awaitGone(obj client.Object) {
	w.t.Helper()
	w.Eventually(func() error { return admin.Get(context.Background(), client.ObjectKeyFromObject(obj), obj) }).
		Should(MatchError(apierrors.IsNotFound, "IsNotFound"))
}

// awaitCalls waits for more calls of a method in the first region. It is how a test gives the
// manager its chances to do the wrong thing, without sleeping.
func (w *world) awaitCalls(method string, more int) {
	w.t.Helper()
	want := w.calls(w.first, method) + more
	w.Eventually(func() int { return w.calls(w.first, method) }).Should(BeNumerically(">=", want), method)
}

func (w *world) calls(region, method string) int {
	return len(slices.DeleteFunc(cloud.Calls(region), func(called string) bool { return called != method }))
}

func (w *world) ledger() []memory.Instance  { return cloud.Ledger(w.first, w.second) }
func (w *world) billing() []memory.Instance { return cloud.Billing(w.first, w.second) }

func (w *world) claims() ([]v1alpha1.NodeClaim, error) {
	var list v1alpha1.NodeClaimList
	err := admin.List(context.Background(), &list)
	return slices.DeleteFunc(list.Items, func(c v1alpha1.NodeClaim) bool { return c.Spec.PodRef.Namespace != w.name }), err
}

func claimOf(pod *corev1.Pod) *v1alpha1.NodeClaim {
	return &v1alpha1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: claims.Name(pod)}}
}

// events returns the namespace's events as "Reason: note".
func (w *world) events() ([]string, error) {
	var list eventsv1.EventList
	err := admin.List(context.Background(), &list, client.InNamespace(w.name))
	var lines []string
	for _, event := range list.Items {
		lines = append(lines, event.Reason+": "+event.Note)
	}
	return lines, err
}

// restart kills the manager, which then knows nothing, and runs something while it is down.
func (w *world) restart(meanwhile func()) {
	w.t.Helper()
	w.Expect(manager.stop()).To(Succeed())
	defer func() { w.Expect(manager.start()).To(Succeed()) }()
	meanwhile()
}

func failing(method string, err error) memory.Faults {
	return memory.Faults{Errors: map[string]error{method: err}}
}
