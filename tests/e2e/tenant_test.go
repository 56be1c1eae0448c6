//go:build e2e

package e2e

import (
	"context"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/tests/cluster"
)

// tenant is one test's namespace, and the provider that its Pods go to.
type tenant struct {
	*WithT
	t         *testing.T
	ctx       context.Context
	namespace string
	provider  provider
}

// newTenant also makes every test prove that deleting its namespace releases all that it held.
func newTenant(t *testing.T, provider provider) *tenant {
	t.Helper()
	u := &tenant{WithT: NewWithT(t), t: t, ctx: context.WithoutCancel(t.Context()), provider: provider}
	namespace := newNamespace()
	u.Expect(home.CreateNamespace(u.ctx, namespace)).To(Succeed())
	u.namespace = namespace.Name
	t.Cleanup(func() {
		if t.Failed() {
			state, _ := u.kubectl("get", "pods,events", "--output=wide").CombinedOutput()
			t.Logf("namespace %s:\n%s%s", u.namespace, state, onEC2.consoles(u.namespace))
		}
		u.Expect(client.IgnoreNotFound(home.Delete(u.ctx, namespace))).To(Succeed())
		u.awaitRelease()
	})
	return u
}

// in returns the same tenant, reporting to a subtest.
func (u *tenant) in(t *testing.T) *tenant {
	sub := *u
	sub.WithT, sub.t = NewWithT(t), t
	return &sub
}

func (u *tenant) run(name string, test func(*tenant)) {
	u.t.Run(name, func(t *testing.T) { test(u.in(t)) })
}

func (u *tenant) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: u.namespace, Name: name}
}

// create also arranges to delete the objects that the namespace will not take with it.
func (u *tenant) create(objects ...client.Object) {
	u.t.Helper()
	for _, object := range objects {
		u.Expect(home.Create(u.ctx, object)).To(Succeed())
		if object.GetNamespace() != u.namespace {
			u.t.Cleanup(func() { u.Expect(client.IgnoreNotFound(home.Delete(u.ctx, object))).To(Succeed()) })
		}
	}
}

func (u *tenant) patch(object client.Object, mergePatch string) {
	u.t.Helper()
	u.Expect(home.Patch(u.ctx, object, client.RawPatch(types.MergePatchType, []byte(mergePatch)))).To(Succeed())
}

// await reads an object again, in place, until check passes.
func (u *tenant) await(object client.Object, check func(Gomega)) {
	u.t.Helper()
	u.Eventually(func(g Gomega) {
		g.Expect(home.Get(u.ctx, client.ObjectKeyFromObject(object), object)).To(Succeed())
		check(g)
	}).Should(Succeed())
}

func (u *tenant) awaitGone(object client.Object) {
	u.t.Helper()
	u.Eventually(func() error { return home.Get(u.ctx, client.ObjectKeyFromObject(object), object) }).
		Should(MatchError(apierrors.IsNotFound, "IsNotFound"))
}

func (u *tenant) awaitReady(pod *corev1.Pod) {
	u.t.Helper()
	u.await(pod, func(g Gomega) { g.Expect(cluster.Ready(pod)).To(BeTrue(), "status: %v", &pod.Status) })
}

// awaitEnd waits for a Pod to finish, and expects it to have finished in this phase.
func (u *tenant) awaitEnd(pod *corev1.Pod, phase corev1.PodPhase) {
	u.t.Helper()
	u.await(pod, func(g Gomega) { g.Expect(pod.Status.Phase).To(BeElementOf(corev1.PodSucceeded, corev1.PodFailed)) })
	u.Expect(pod.Status.Phase).To(Equal(phase), "status: %v", &pod.Status)
}

// awaitWaiting waits for a Pod to say why it is not placed, in its condition and in an event.
func (u *tenant) awaitWaiting(pod *corev1.Pod, reason, mention string) {
	u.t.Helper()
	u.await(pod, func(g Gomega) {
		g.Expect(cluster.Condition(pod, v1alpha1.PodPlaced)).To(And(
			HaveField("Status", corev1.ConditionFalse), HaveField("Reason", reason), HaveField("Message", ContainSubstring(mention))))
	})
	u.Eventually(u.events).WithArguments(pod).Should(ContainElement(And(HavePrefix(reason+": "), ContainSubstring(mention))))
}

func (u *tenant) awaitRelease() {
	u.t.Helper()
	u.Eventually(released).WithArguments(u.ctx, u.namespace).Should(Succeed())
}

// start creates a Pod and waits until it is Ready.
func (u *tenant) start(pod *corev1.Pod) *corev1.Pod {
	u.t.Helper()
	u.create(pod)
	u.awaitReady(pod)
	return pod
}

// keep holds a deleted Pod in the API, as a Job does, until the function that it returns is called.
func (u *tenant) keep(pod *corev1.Pod) (letGo func()) {
	u.t.Helper()
	u.patch(pod, `{"metadata":{"finalizers":["`+labelSuite+`"]}}`)
	letGo = func() {
		err := home.Patch(u.ctx, pod, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`)))
		u.Expect(client.IgnoreNotFound(err)).To(Succeed())
	}
	u.t.Cleanup(letGo)
	return letGo
}

func (u *tenant) pods() []corev1.Pod {
	u.t.Helper()
	var list corev1.PodList
	u.Expect(home.List(u.ctx, &list, client.InNamespace(u.namespace))).To(Succeed())
	return list.Items
}

func (u *tenant) claims() []v1alpha1.NodeClaim {
	u.t.Helper()
	claims, err := claimsOf(u.ctx, u.namespace)
	u.Expect(err).NotTo(HaveOccurred())
	return claims
}

func claimsOf(ctx context.Context, namespace string) ([]v1alpha1.NodeClaim, error) {
	var list v1alpha1.NodeClaimList
	err := home.List(ctx, &list)
	return slices.DeleteFunc(list.Items, func(claim v1alpha1.NodeClaim) bool {
		return namespace != metav1.NamespaceAll && claim.Spec.PodRef.Namespace != namespace
	}), err
}

// events returns an object's events, each as "Reason: message".
func (u *tenant) events(object client.Object) (events []string, err error) {
	var list corev1.EventList
	err = home.List(u.ctx, &list, client.InNamespace(u.namespace), client.MatchingFields{"involvedObject.uid": string(object.GetUID())})
	for _, event := range list.Items {
		events = append(events, event.Reason+": "+event.Message)
	}
	return events, err
}

func instanceID(pod *corev1.Pod) string { return pod.Annotations[v1alpha1.AnnotationInstanceID] }
