package endpoints

import (
	"fmt"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/tools/events"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/nebula/nebula/api/v1alpha1"
)

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name, UID: types.UID(name)} }

func TestOnlyTheLostReplicasPodsMove(t *testing.T) {
	g := NewWithT(t)
	var gateways []corev1.Pod
	for _, name := range []string{"a", "b", "c"} {
		gateways = append(gateways, corev1.Pod{ObjectMeta: named(name), Status: corev1.PodStatus{
			Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
		}})
	}
	stopping := slices.Clone(gateways)
	stopping[0].DeletionTimestamp = new(metav1.Now())
	shares := map[string]int{}
	for i := range 300 {
		pod := &corev1.Pod{ObjectMeta: named(fmt.Sprint(i))}
		before, after := choose(gateways, pod).Name, choose(stopping, pod).Name
		shares[before]++
		moved := after != before
		g.Expect(moved).To(Equal(before == "a"))
		g.Expect(choose(stopping[:1], pod)).NotTo(BeNil(), "the last replica serves while it stops")
		g.Expect(choose([]corev1.Pod{{ObjectMeta: named("unready")}}, pod)).To(BeNil())
	}
	g.Expect(shares).To(And(HaveLen(3), HaveEach(BeNumerically("~", 100, 30))))
}

func TestAWarningIsRepeatedOnlyOnceItsEventHasGone(t *testing.T) {
	g := NewWithT(t)
	clock, recorder := clocktesting.NewFakeClock(time.Now()), events.NewFakeRecorder(10)
	r := &Reconciler{Recorder: recorder, warned: utilcache.NewLRUExpireCacheWithClock(1, clock)}
	for _, want := range []int{1, 1, 2} {
		r.warn(&corev1.Service{ObjectMeta: named("headless")}, reasonHeadless, "it is headless")
		g.Expect(recorder.Events).To(HaveLen(want))
		clock.Step(40 * time.Minute)
	}
}

func TestAPortIsReusedLastAndNeverShared(t *testing.T) {
	g := NewWithT(t)
	scheme := runtime.NewScheme()
	g.Expect(v1alpha1.AddToScheme(scheme)).To(Succeed())
	earlier := &v1alpha1.NodeClaim{ObjectMeta: named("earlier"), Status: v1alpha1.NodeClaimStatus{Routes: []v1alpha1.Route{{Port: 80, GatewayPort: 2}}}}
	claim := &v1alpha1.NodeClaim{ObjectMeta: named("claim")}
	claims := fake.NewClientBuilder().WithScheme(scheme).WithObjects(earlier, claim).Build()
	ports := &allocator{PortRange: PortRange{First: 1, Last: 4}, cache: claims, live: claims}
	take := func(port int32) (int32, error) { return ports.take(t.Context(), claim, port) }

	g.Expect(take(80)).To(BeEquivalentTo(3))
	g.Expect(take(80)).To(BeEquivalentTo(3), "the same again, for a write that is repeated")
	ports.keepOnly(claim)
	g.Expect(take(81)).To(BeEquivalentTo(4))
	g.Expect(take(82)).To(BeEquivalentTo(1))
	g.Expect(take(83)).To(BeEquivalentTo(3))
	g.Expect(take(84)).Error().To(MatchError(errNoPorts))
	g.Expect(claims.Delete(t.Context(), earlier)).To(Succeed())
	g.Expect(take(84)).To(BeEquivalentTo(2))
}
