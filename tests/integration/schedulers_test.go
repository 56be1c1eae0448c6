package integration

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/nebula/nebula/api/v1alpha1"
)

var kueueGate = corev1.PodSchedulingGate{Name: "kueue.x-k8s.io/admission"}

func underKueue(pod *corev1.Pod) { pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{kueueGate} }

func (w *world) admitByKueue(pod *corev1.Pod) {
	w.t.Helper()
	w.edit(pod, func() {
		pod.Spec.SchedulingGates = slices.DeleteFunc(pod.Spec.SchedulingGates, func(gate corev1.PodSchedulingGate) bool { return gate == kueueGate })
	})
}

func (w *world) manifest(text string) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	w.Expect(yaml.Unmarshal([]byte(text), obj)).To(Succeed())
	return obj
}

func TestKueuesGateTakesNoQuotaAndIsLeftAlone(t *testing.T) {
	w := parallel(t)
	queue := w.queue("q", v1alpha1.QueueSpec{Capability: gpuList(8)})
	theirs := w.pod(in(queue), underKueue)
	w.await(theirs, beWaiting(v1alpha1.ReasonOtherGates, kueueGate.Name))
	ours, _ := w.running(in(queue))
	w.Expect(w.now(theirs)).To(HaveField("Spec.SchedulingGates", ContainElement(kueueGate)))
	w.Expect(w.ledger()).To(HaveLen(1))

	w.admitByKueue(theirs)
	w.await(theirs, beWaiting(v1alpha1.ReasonQueued, ""))
	w.exit(ours, 0)
	w.await(theirs, beReady())
}

// podGroups stands in for Volcano's definition, of which only the name and two fields matter here.
const podGroups = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: podgroups.scheduling.volcano.sh},
	spec: {group: scheduling.volcano.sh, scope: Namespaced, names: {kind: PodGroup, plural: podgroups}, versions: [
		{name: v1beta1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

func TestVolcanoPodGroupGivesAGangItsSizeAndQueue(t *testing.T) {
	w := parallel(t)
	inGroup := func(name string) podChange { return annotated("scheduling.k8s.io/group-name", name) }
	group := func(name, spec string) *unstructured.Unstructured {
		obj := w.manifest(`{apiVersion: scheduling.volcano.sh/v1beta1, kind: PodGroup, metadata: {namespace: ` + w.name + `, name: ` + name + `}, spec: {` + spec + `}}`)
		w.Eventually(func() error { return admin.Create(t.Context(), obj) }).Should(Succeed())
		return obj
	}
	w.running(inGroup("without-volcano"))

	w.create(w.manifest(podGroups))
	group("single", "minMember: 1, queue: default")
	w.running(inGroup("single"))

	queue := w.queue("q", v1alpha1.QueueSpec{Capability: gpuList(24)})
	pods := w.pods(2, inGroup("train"))
	w.awaitAll(pods, waitingFor(v1alpha1.ReasonWaitingForGang, "PodGroup train does not exist"))
	train := group("train", "minMember: 3, queue: "+queue.Name)
	w.awaitAll(pods, waitingFor(v1alpha1.ReasonWaitingForGang, "when 3 of its Pods exist"))
	w.Expect(w.ledger()).To(HaveLen(2))

	w.edit(train, func() {
		w.Expect(unstructured.SetNestedField(train.Object, int64(2), "spec", "minMember")).To(Succeed())
	})
	w.awaitAll(pods, beReady)
	w.Expect(w.env(pods[0])).To(HaveKeyWithValue("NEBULA_GANG_SIZE", "2"))

	w.running(inGroup("train"))
	w.await(w.pod(inGroup("train")), beWaiting(v1alpha1.ReasonQueued, queue.Name))
}
