//go:build bench

package bench

import (
	"context"
	"sync"
	"time"

	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/nebula/nebula/tests/cluster"
)

// The baseline is what Kubernetes alone costs: the scheduler binds a plain Pod to a dummy Node, whose
// kubelet is played here with one write up and one down.

const (
	dummyNode = "bench-dummy"
	// labelBindOnly is on the Pods of the floor, which have come up once they are bound. Nothing makes them Ready.
	labelBindOnly = "bind-only"
)

var markReady = client.RawPatch(types.StrategicMergePatchType,
	[]byte(`{"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}`))

func (b *bench) plainPod() *corev1.Pod {
	pod := b.idlePod()
	pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: dummyNode}
	pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	return pod
}

func (b *bench) floorPod() *corev1.Pod {
	pod := b.plainPod()
	pod.Labels = map[string]string{labelBindOnly: ""}
	return pod
}

func cameUp(pod *corev1.Pod) bool {
	return cluster.Ready(pod) || pod.Spec.NodeName != "" && metav1.HasLabel(pod.ObjectMeta, labelBindOnly)
}

func (b *bench) startDummyNode() {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: dummyNode, Labels: map[string]string{corev1.LabelHostname: dummyNode}},
		Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: dummyNode, Effect: corev1.TaintEffectNoSchedule}}},
		Status: corev1.NodeStatus{
			Capacity:   corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1M")},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
	b.Expect(b.Create(b.ctx, node)).To(Succeed())
	ctx, stop := context.WithCancel(b.ctx)
	b.t.Cleanup(func() {
		stop()
		b.Expect(b.Delete(b.ctx, node)).To(Succeed())
	})

	go wait.UntilWithContext(ctx, func(ctx context.Context) { b.renewLease(ctx, node) }, 10*time.Second)
	var started, stopped sync.Map
	// A write that fails leaves its Pod stuck, which the pass reports.
	once := func(done *sync.Map, pod *corev1.Pod, write func(*corev1.Pod) error) {
		if _, repeated := done.LoadOrStore(pod.UID, true); !repeated {
			go func() { _ = write(pod.DeepCopy()) }()
		}
	}
	b.Expect(b.WatchPods(ctx, metav1.NamespaceAll, func(pod *corev1.Pod, gone bool) {
		switch {
		case gone:
		case pod.DeletionTimestamp != nil:
			once(&stopped, pod, func(pod *corev1.Pod) error { return b.Delete(ctx, pod, client.GracePeriodSeconds(0)) })
		case !cameUp(pod):
			once(&started, pod, func(pod *corev1.Pod) error { return b.Status().Patch(ctx, pod, markReady) })
		}
	}, fields.OneTermEqualSelector("spec.nodeName", dummyNode))).To(Succeed())
}

// renewLease keeps the node controller from marking the baseline's Pods unready. The next call mends a failure.
func (b *bench) renewLease(ctx context.Context, node *corev1.Node) {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: node.Name}}
	_, _ = controllerutil.CreateOrUpdate(ctx, b.Client, lease, func() error {
		lease.Spec.RenewTime = new(metav1.NowMicro())
		return controllerutil.SetOwnerReference(node, lease, b.Scheme())
	})
}
