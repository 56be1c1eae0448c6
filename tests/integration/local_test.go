package integration

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/internal/room"
)

// withNode lists local first, and adds a real node with no kubelet that only this test's Pods tolerate.
func (w *world) withNode(count int64) (tolerating podChange) {
	w.t.Helper()
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: w.name, Labels: map[string]string{room.LabelGPUProduct: "NVIDIA-H100-80GB-HBM3"}}}
	node.Spec.Taints = []corev1.Taint{{Key: w.name, Effect: corev1.TaintEffectNoSchedule}, {Key: string(v1alpha1.ResourceGPU), Effect: corev1.TaintEffectNoSchedule}}
	node.Status.Allocatable = gpuList(count)
	node.Status.Allocatable[corev1.ResourcePods] = resource.MustParse("110")
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	w.create(node)
	w.t.Cleanup(func() { w.Expect(admin.Delete(context.Background(), node)).To(Succeed()) })
	w.editPool(func(spec *v1alpha1.NodePoolSpec) {
		spec.Providers = append([]v1alpha1.PoolProvider{{Name: v1alpha1.ProviderLocal}}, spec.Providers...)
	})
	return func(pod *corev1.Pod) {
		pod.Spec.Tolerations = []corev1.Toleration{{Key: w.name, Operator: corev1.TolerationOpExists}}
	}
}

// stranger is a Pod on the node that is none of Nebula's.
func (w *world) stranger(count int64) *corev1.Pod {
	return w.pod(gpus(count), func(pod *corev1.Pod) { pod.Labels, pod.Spec.NodeName = nil, w.name })
}

func (w *world) beNative() types.GomegaMatcher {
	return And(HaveField("Spec.NodeName", w.name), haveCondition(v1alpha1.PodPlaced, corev1.ConditionTrue, v1alpha1.ReasonPlaced, "node "+w.name))
}

func TestBurstFillsTheRealNodesAndOnlyTheOverflowIsRented(t *testing.T) {
	w := parallel(t)
	w.stranger(2)
	tolerating := w.withNode(8)
	queue := w.queue("q", v1alpha1.QueueSpec{})
	w.pods(7, tolerating, gpus(2), in(queue))
	w.Eventually(w.having(w.beNative())).Should(HaveLen(3))
	w.Eventually(w.having(beReady())).Should(HaveLen(4))
	w.await(queue, HaveField("Status.Running", int32(7)), HaveField("Status.Cost.Hourly", "15.80"))
	w.await(w.pool, HaveField("Status.Placed", Equal(map[string]int32{v1alpha1.ProviderLocal: 3, main: 4})))

	native, err := w.having(w.beNative())()
	w.Expect(err).NotTo(HaveOccurred())
	w.Expect(native[0].Spec.Tolerations).To(ContainElement(And(
		HaveField("Key", corev1.TaintNodeUnreachable), HaveField("TolerationSeconds", HaveValue(BeEquivalentTo(300))))))
	w.editStatus(&native[0], func() { native[0].Status.Phase = corev1.PodSucceeded })
	w.await(queue, HaveField("Status.Running", int32(6)))
	w.running(tolerating, gpus(2), func(pod *corev1.Pod) { pod.Labels[v1alpha1.LabelAcceleratorType] = "L4" })
	w.running(gpus(2))
	w.await(w.pod(tolerating, gpus(2)), w.beNative())
}

func TestPodWaitsForRoomInAPoolOfOnlyRealNodes(t *testing.T) {
	w := parallel(t)
	stranger := w.stranger(1)
	tolerating := w.withNode(8)
	w.editPool(func(spec *v1alpha1.NodePoolSpec) {
		spec.Providers, spec.Budget = spec.Providers[:1], monthly("1", v1alpha1.BudgetStop)
	})
	pod := w.pod(tolerating)
	w.await(pod, beWaiting(v1alpha1.ReasonNoOffer, "local: no room for H100:8"))
	w.delete(stranger, client.GracePeriodSeconds(0))
	w.await(pod, w.beNative())
}

func TestPodThatLosesItsRoomIsEvictedAndItsReplacementGoesElsewhere(t *testing.T) {
	w := parallel(t)
	tolerating := w.withNode(8)
	// The scheduler sees an obstacle that Nebula does not: a resident that shuns every newcomer.
	resident := w.pod(gpus(0), func(pod *corev1.Pod) {
		pod.Labels, pod.Spec.NodeName = nil, w.name
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
			{TopologyKey: room.LabelGPUProduct, LabelSelector: &metav1.LabelSelector{}},
		}}}
	})
	pod := w.pod(tolerating)
	w.await(pod, beDisrupted(v1alpha1.PodReasonLocalRoomLost, "anti-affinity"))
	w.awaitGone(claimOf(pod))
	w.running(tolerating)
	w.Expect(w.now(resident)).To(HaveField("Spec.NodeName", w.name))
}

func TestGangOnRealNodesLearnsItsAddressesBeforeItStarts(t *testing.T) {
	w := parallel(t)
	tolerating := w.withNode(8)
	w.awaitAll(w.gang("large", 3, tolerating, gpus(4)), beReady)

	gang := w.gang("small", 2, tolerating, gpus(4))
	w.awaitAll(gang, w.beNative)
	for i, address := range []string{"192.0.2.1", "192.0.2.2"} {
		w.editStatus(gang[i], func() { gang[i].Status.PodIP, gang[i].Status.PodIPs = address, nil })
	}
	secret := podspec.NewGangSecret(gang[1])
	w.await(secret, HaveField("Data", And(
		HaveKeyWithValue("NEBULA_GANG_RANK", []byte("1")), HaveKeyWithValue("NEBULA_GANG_PEERS", []byte("192.0.2.1,192.0.2.2")))))

	w.editStatus(gang[0], func() { gang[0].Status.Phase = corev1.PodFailed })
	w.await(gang[1], HaveField("DeletionTimestamp", Not(BeNil())),
		haveCondition(corev1.DisruptionTarget, corev1.ConditionTrue, v1alpha1.PodReasonGangMemberFailed, gang[0].Name))
}
