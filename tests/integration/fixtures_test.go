package integration

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/tests/clouds/memory"
)

type podChange = func(*corev1.Pod)

func dollars(amount string) *v1alpha1.Dollars {
	return &v1alpha1.Dollars{IntOrString: intstr.FromString(amount)}
}

func gpuList(count int64) corev1.ResourceList {
	return corev1.ResourceList{v1alpha1.ResourceGPU: *resource.NewQuantity(count, resource.DecimalSI)}
}

func gpus(count int64) podChange {
	return func(pod *corev1.Pod) { pod.Spec.Containers[0].Resources.Limits = gpuList(count) }
}

func annotated(key, value string) podChange {
	return func(pod *corev1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value) }
}

func needing(secret string) podChange {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: secret}}}}
	}
}

func in(queue *v1alpha1.Queue) podChange {
	return func(pod *corev1.Pod) { pod.Labels[v1alpha1.LabelQueue] = queue.Name }
}

// member makes a Pod one of a gang, as an Indexed Job would.
func member(gang string, index, size int) podChange {
	return func(pod *corev1.Pod) {
		pod.Labels[v1alpha1.LabelGang] = gang
		annotated(v1alpha1.AnnotationGangSize, strconv.Itoa(size))(pod)
		annotated(batchv1.JobCompletionIndexAnnotation, strconv.Itoa(index))(pod)
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: gang, UID: "job", Controller: new(true)}}
	}
}

func (w *world) gang(name string, size int, changes ...podChange) []*corev1.Pod {
	w.t.Helper()
	pods := make([]*corev1.Pod, size)
	// Backwards, so that no rank comes from the order of creation.
	for i := range slices.Backward(pods) {
		pods[i] = w.pod(append(slices.Clip(changes), member(name, i, size))...)
	}
	return pods
}

func (w *world) pods(count int, changes ...podChange) (pods []*corev1.Pod) {
	w.t.Helper()
	for range count {
		pods = append(pods, w.pod(changes...))
	}
	return pods
}

// queue returns once the manager has seen the new Queue.
func (w *world) queue(name string, spec v1alpha1.QueueSpec) *v1alpha1.Queue {
	w.t.Helper()
	queue := &v1alpha1.Queue{ObjectMeta: metav1.ObjectMeta{Name: w.name + "-" + name}, Spec: spec}
	w.create(queue)
	w.await(queue, HaveField("Status.Conditions", Not(BeEmpty())))
	return queue
}

func (w *world) awaitAll(pods []*corev1.Pod, matcher func() types.GomegaMatcher) {
	w.t.Helper()
	for _, pod := range pods {
		w.await(pod, matcher())
	}
}

// having returns the namespace's Pods that match.
func (w *world) having(matcher types.GomegaMatcher) func() ([]corev1.Pod, error) {
	return func() ([]corev1.Pod, error) {
		var list corev1.PodList
		err := admin.List(context.Background(), &list, client.InNamespace(w.name))
		return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
			ok, _ := matcher.Match(&pod)
			return !ok
		}), err
	}
}

// exit ends a running Pod's containers.
func (w *world) exit(pod *corev1.Pod, code int32) {
	cloud.Change(pod.Annotations[v1alpha1.AnnotationInstanceID], func(i *memory.Instance) { i.Exit(code) })
}

// addOrphan puts an instance of this install, with no claim, in a region. The test must have launched one first.
func (w *world) addOrphan(region string) (id string) {
	id = w.name + "-orphan"
	addInstance(providers.Ref{Key: providers.Key{Install: w.ledger()[0].Key.Install, Claim: "unknown", Attempt: 1}, Region: region, ID: id})
	return id
}

func addInstance(ref providers.Ref) {
	cloud.Add(memory.Instance{Instance: providers.Instance{Ref: ref, State: providers.Held}, Account: mainAccount})
}

// peak returns the most that the cloud was ever billing for at once, by some measure of an instance.
func (w *world) peak(measure func(memory.Instance) int64) (most int64) {
	ledger := w.ledger()
	for _, launched := range ledger {
		sum := measure(launched)
		for _, other := range ledger {
			if slices.Contains(launched.Beside, other.ID) {
				sum += measure(other)
			}
		}
		most = max(most, sum)
	}
	return most
}

func instances(memory.Instance) int64 { return 1 }

func price(i memory.Instance) int64 { return int64(i.Offer.Price) }

// env returns the variables that a Pod was started with.
func (w *world) env(pod *corev1.Pod) map[string]string {
	env := map[string]string{}
	for _, instance := range w.ledger() {
		if instance.Pod == pod.UID {
			for _, v := range instance.Inputs.Env["main"] {
				env[v.Name] = v.Value
			}
		}
	}
	return env
}

// refusal returns what admission says to a Pod.
func (w *world) refusal(changes ...podChange) string {
	pod := newPod(w.name, w.name)
	for _, change := range changes {
		change(pod)
	}
	return fmt.Sprint(admin.Create(context.Background(), pod, client.DryRunAll))
}
