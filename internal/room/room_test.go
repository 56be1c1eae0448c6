package room

import (
	"fmt"
	"math/rand/v2"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func newNode(name, gpu string, size Size) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{LabelGPUProduct: gpu}},
		Status: corev1.NodeStatus{
			Allocatable: size.List(), Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
}

func fitting(sheet *Sheet, request Request) int64 {
	_, count := sheet.Find(request)
	return count
}

func TestOnlyNodesThatWouldTakeAPodCount(t *testing.T) {
	taint := func(key string, effect corev1.TaintEffect) func(*corev1.Node) {
		return func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: key, Effect: effect}} }
	}
	cpu, gpu := Request{Size: Size{Pods: 1}}, Request{Size: Size{Pods: 1, GPUs: 2}, Accelerator: "T4"}
	asIs, tainted := func(*corev1.Node) {}, taint("mine", corev1.TaintEffectNoSchedule)
	for name, tc := range map[string]struct {
		change  func(*corev1.Node)
		request Request
		want    int64
	}{
		"the scarcest thing decides": {asIs, gpu, 2},
		"another GPU":                {asIs, Request{Size: gpu.Size, Accelerator: "L4"}, 0},
		"a thing that it lacks":      {asIs, Request{Size: Size{Disk: 1}}, 0},
		"cordoned":                   {func(n *corev1.Node) { n.Spec.Unschedulable = true }, cpu, 0},
		"not ready":                  {func(n *corev1.Node) { n.Status.Conditions[0].Status = corev1.ConditionUnknown }, cpu, 0},
		"tainted":                    {tainted, gpu, 0},
		"tainted and tolerated":      {tainted, Request{Size: cpu.Size, Admits: func(*corev1.Node) bool { return true }}, 10},
		"only preferably left alone": {taint("mine", corev1.TaintEffectPreferNoSchedule), cpu, 10},
		"kept for GPUs, with none":   {taint(GPUToleration.Key, GPUToleration.Effect), cpu, 0},
		"kept for GPUs, with some":   {taint(GPUToleration.Key, GPUToleration.Effect), gpu, 2},
	} {
		node := newNode("a", "Tesla-T4", Size{Pods: 10, GPUs: 5})
		tc.change(node)
		NewWithT(t).Expect(fitting(NewSnapshot([]*corev1.Node{node}, nil).Open(nil, nil), tc.request)).To(Equal(tc.want), name)
	}
}

func TestGPUsArePackedAndOtherWorkIsSpread(t *testing.T) {
	best := func(a, b Size, request Request) string {
		node, _ := NewSnapshot([]*corev1.Node{newNode("a", "T4", a), newNode("b", "T4", b)}, nil).Open(nil, nil).Find(request)
		return node
	}
	NewWithT(t).Expect(best(Size{GPUs: 8}, Size{GPUs: 2}, Request{Size: Size{GPUs: 1}, Accelerator: "T4"})).To(Equal("b"))
	NewWithT(t).Expect(best(Size{MilliCPU: 2}, Size{MilliCPU: 8}, Request{Size: Size{MilliCPU: 1}})).To(Equal("b"))
}

func TestAPodIsCountedOnceWhetherBookedOrSeen(t *testing.T) {
	g := NewWithT(t)
	one := Request{Size: Size{Pods: 1}}
	snapshot := NewSnapshot([]*corev1.Node{newNode("a", "", Size{Pods: 4})}, []Resident{
		{Guest: "seen", Node: "a", Size: one.Size}, {Node: "a", Size: one.Size}, {Guest: "lost", Node: "gone", Size: one.Size},
	})
	g.Expect(fitting(snapshot.Open([]Booking{{Guest: "seen", Request: one}, {Guest: "new", Request: one}}, nil), one)).To(BeEquivalentTo(1))
	g.Expect(fitting(snapshot.Open(nil, []string{"seen", "lost", "stranger"}), one)).To(BeEquivalentTo(3))

	sheet := snapshot.Open(nil, nil)
	sheet.Clone().Book(Booking{Guest: "tried", Request: one})
	g.Expect(fitting(sheet, one)).To(BeEquivalentTo(2), "neither other sheets nor a clone may leave a mark")
}

func TestSizesSurviveAListAndNeverOverflow(t *testing.T) {
	size := Size{Pods: 1, GPUs: 2, MilliCPU: 1500, Memory: 1 << 30, Disk: 5}
	NewWithT(t).Expect(SizeOf(size.List())).To(Equal(size))
	NewWithT(t).Expect(SizeOf(corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1e30"), corev1.ResourceMemory: resource.MustParse("-1")})).
		To(Equal(Size{MilliCPU: maxAmount}))
}

func TestBookingsNeverOverbookANode(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		size := func(scale int64) Size {
			return Size{Pods: 1 + random.Int64N(scale), GPUs: random.Int64N(2 * scale), MilliCPU: random.Int64N(900 * scale), Memory: random.Int64N(scale << 30)}
		}
		types := []string{"T4", "L4"}
		var nodes []*corev1.Node
		left, gpuOf := map[string]Size{}, map[string]string{}
		for i := range 1 + random.IntN(6) {
			name := fmt.Sprint("node-", i)
			left[name], gpuOf[name] = size(12), types[random.IntN(2)]
			nodes = append(nodes, newNode(name, gpuOf[name], left[name]))
		}
		var residents []Resident
		var bookings []Booking
		for i := range 40 {
			// Each round starts afresh, as the planner does, from the Pods seen so far and all the bookings.
			sheet := NewSnapshot(nodes, residents).Open(bookings, nil)
			request := Request{Size: size(2), Accelerator: types[random.IntN(2)]}
			node, count := sheet.Find(request)
			if count == 0 {
				continue
			}
			rest := left[node].plus(request.Size, -1)
			if min(rest.Pods, rest.GPUs, rest.MilliCPU, rest.Memory) < 0 || gpuOf[node] != request.Accelerator {
				t.Fatalf("seed %d: %+v was put on %s, a %s node with %+v left", seed, request, node, gpuOf[node], left[node])
			}
			booking := Booking{Guest: fmt.Sprint("pod-", i), Node: node, Request: request}
			left[node], bookings = rest, append(bookings, booking)
			if sheet.Book(booking); fitting(sheet, request) != count-1 {
				t.Fatalf("seed %d: room for %d became room for %d after one booking", seed, count, fitting(sheet, request))
			}
			if random.IntN(2) == 0 {
				residents = append(residents, Resident{Guest: booking.Guest, Node: node, Size: request.Size})
			}
		}
	}
}
