package integration

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/warm"
)

func (w *world) sandboxSet(replicas int32, changes ...func(*v1alpha1.SandboxTemplate)) *v1alpha1.SandboxSet {
	set := &v1alpha1.SandboxSet{ObjectMeta: w.named("warm"), Spec: v1alpha1.SandboxSetSpec{
		Replicas: &replicas, Template: v1alpha1.SandboxTemplate{Spec: v1alpha1.SandboxSpec{NodePoolRef: w.name}},
	}}
	for _, change := range changes {
		change(&set.Spec.Template)
	}
	w.create(set)
	w.t.Cleanup(func() {
		w.scale(set, 0)
		w.delete(set)
	})
	return set
}

// scale returns once a set has that many members, all Ready.
func (w *world) scale(set *v1alpha1.SandboxSet, replicas int32) {
	w.t.Helper()
	w.setReplicas(set, replicas)
	w.awaitFull(set)
}

func (w *world) setReplicas(set *v1alpha1.SandboxSet, replicas int32) {
	scale := &autoscalingv1.Scale{ObjectMeta: w.named(set.Name), Spec: autoscalingv1.ScaleSpec{Replicas: replicas}}
	w.Eventually(func() error {
		return admin.SubResource("scale").Update(context.Background(), set, client.WithSubResourceBody(scale.DeepCopy()))
	}).Should(Succeed())
}

// awaitFull waits until a set's status names all its members, and they are as many as it wants and Ready.
func (w *world) awaitFull(set *v1alpha1.SandboxSet) {
	w.t.Helper()
	w.Eventually(func(g Gomega) {
		*set = v1alpha1.SandboxSet{ObjectMeta: w.named(set.Name)}
		w.now(set)
		g.Expect(set.Status.ReadyReplicas).To(Equal(*set.Spec.Replicas))
		g.Expect(set.Status.Conditions).To(ConsistOf(And(HaveField("Status", metav1.ConditionTrue), HaveField("ObservedGeneration", set.Generation))))
		g.Expect(set.Status.Selector).To(Equal(v1alpha1.LabelSandboxSet + "=warm"))
		var names []string
		for _, member := range w.sandboxes(client.HasLabels{v1alpha1.LabelSandboxSet}) {
			g.Expect(member.Status.Phase).To(Equal(v1alpha1.SandboxReady))
			names = append(names, member.Name)
		}
		g.Expect(set.Status.Sandboxes).To(ConsistOf(names))
	}).Should(Succeed())
}

func (w *world) sandboxes(opts ...client.ListOption) []v1alpha1.Sandbox {
	var list v1alpha1.SandboxList
	w.Expect(admin.List(context.Background(), &list, append(opts, client.InNamespace(w.name))...)).To(Succeed())
	return list.Items
}

// crash ends a Sandbox's container, and returns once its set has deleted it.
func (w *world) crash(name string) {
	w.t.Helper()
	pod := &corev1.Pod{ObjectMeta: w.named(name)}
	w.await(pod, beReady())
	w.exit(pod, 1)
	w.awaitGone(&v1alpha1.Sandbox{ObjectMeta: w.named(name)})
}

func TestTakersNeverShareASandboxAndTheSetRefills(t *testing.T) {
	w := parallel(t)
	set := w.sandboxSet(3, func(t *v1alpha1.SandboxTemplate) { t.Metadata.Labels = map[string]string{"team": "a"} })
	w.awaitFull(set)

	var mu sync.Mutex
	var takers sync.WaitGroup
	var taken []string
	for range 6 {
		takers.Go(func() {
			sandbox, err := warm.Take(t.Context(), admin, client.ObjectKeyFromObject(set), func(s *v1alpha1.Sandbox) { s.Labels["mine"] = "yes" })
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				taken = append(taken, sandbox.Name)
			} else if !errors.Is(err, warm.ErrNoneReady) {
				t.Error(err)
			}
		})
	}
	takers.Wait()
	w.Expect(taken).To(ContainElements(set.Status.Sandboxes))
	w.Expect(slices.Compact(slices.Sorted(slices.Values(taken)))).To(HaveLen(len(taken)), "two takers got the same Sandbox")
	w.awaitFull(set)
	w.Expect(w.ledger()).To(HaveLen(3+len(taken)), "a refill makes no more than was taken")
	w.Expect(w.sandboxes(client.MatchingLabels{"mine": "yes", "team": "a"})).To(And(HaveLen(len(taken)), HaveEach(HaveField("OwnerReferences", BeEmpty()))))

	unlabelled := &v1alpha1.Sandbox{ObjectMeta: w.named(set.Status.Sandboxes[0])}
	w.edit(unlabelled, func() { delete(unlabelled.Labels, v1alpha1.LabelSandboxSet) })
	w.Eventually(func() client.Object { return w.now(&v1alpha1.Sandbox{ObjectMeta: w.named(unlabelled.Name)}) }).Should(HaveField("OwnerReferences", BeEmpty()))
	w.scale(set, 0)
	w.Expect(w.sandboxes()).To(HaveLen(len(taken) + 1))
}

func TestAScaleDownSparesTheMemberThatWasJustTaken(t *testing.T) {
	w := parallel(t)
	set := w.sandboxSet(1)
	w.awaitFull(set)
	path := "/apis/" + v1alpha1.GroupVersion.String() + "/namespaces/" + w.name + "/sandboxes/" + set.Status.Sandboxes[0]
	requests, resume := manager.record(), manager.stall(path)
	defer resume()
	w.setReplicas(set, 0)
	w.Eventually(requests).Should(ContainElement(request{"DELETE", path}))

	taken, err := warm.Take(t.Context(), admin, client.ObjectKeyFromObject(set), nil)
	w.Expect(err).NotTo(HaveOccurred())
	resume()
	w.awaitFull(set)
	w.Expect(w.now(taken)).To(HaveField("Status.Phase", v1alpha1.SandboxReady))
}

func TestASetsBackOffOutlastsTheManagerButNotItsTemplate(t *testing.T) {
	w := alone(t)
	set := w.sandboxSet(1)
	for range 2 {
		w.awaitFull(set)
		w.crash(set.Status.Sandboxes[0])
	}
	w.await(set, HaveField("Status.BackOff.Failures", int32(2)))

	// However slow the machine, the wait is now too long to have passed, and no member is left from before.
	w.restart(func() {
		w.editStatus(set, func() {
			set.Status.BackOff.Failures, set.Status.BackOff.RecoveryTime, set.Status.Conditions = 20, nil, nil
		})
		w.Expect(admin.DeleteAllOf(t.Context(), &v1alpha1.Sandbox{}, client.InNamespace(w.name))).To(Succeed())
	})
	w.await(set, HaveField("Status.Conditions", ConsistOf(And(HaveField("Reason", v1alpha1.ReasonBackOff), HaveField("Message", ContainSubstring("exit code 1"))))))
	w.Expect(w.sandboxes()).To(BeEmpty())

	w.edit(set, func() { set.Spec.Template.Spec.TTL = &metav1.Duration{Duration: time.Hour} })
	w.awaitFull(set)
	w.Expect(set.Status.BackOff).To(BeNil())
}

func TestAMemberThatNeverStartedTakesItsDisksWithIt(t *testing.T) {
	w := parallel(t)
	set := w.sandboxSet(2, func(t *v1alpha1.SandboxTemplate) {
		t.Spec.NodePoolRef = "missing"
		t.Spec.Disks = []v1alpha1.SandboxDisk{{Name: "home", Size: resource.MustParse("1Gi"), MountPath: "/root"}}
	})
	w.await(set, HaveField("Status.Sandboxes", HaveLen(2)))
	var disks []*v1alpha1.Disk
	for _, name := range set.Status.Sandboxes {
		disks = append(disks, &v1alpha1.Disk{ObjectMeta: w.named(name + "-home")})
		// A set goes on making members during an uninstall, after which nobody would take a finalizer off.
		w.await(disks[len(disks)-1], HaveField("Finalizers", BeEmpty()))
	}
	w.scale(set, 0)
	for _, disk := range disks {
		w.Eventually(func() bool {
			return apierrors.IsNotFound(admin.Get(t.Context(), client.ObjectKeyFromObject(disk), disk)) || disk.DeletionTimestamp != nil
		}).Should(BeTrue())
	}
}

func TestARefusedMemberIsShownInItsSet(t *testing.T) {
	w := parallel(t)
	set := w.sandboxSet(1, func(t *v1alpha1.SandboxTemplate) { t.Metadata.Labels = map[string]string{"team": "no spaces"} })
	w.await(set, HaveField("Status.Conditions", ConsistOf(And(
		HaveField("Reason", v1alpha1.ReasonRefused), HaveField("Message", MatchRegexp(`"warm-\*" is invalid.*no spaces`))))))
}
