//go:build e2e && !nomachines

package members

import (
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
)

// homeNode is the home cluster's one real node.
const homeNode = "lab"

func TestPodsFillTheRealNodeAndOnlyTheOverflowGoesToAMember(t *testing.T) {
	u := newUser(t)
	node := &corev1.Node{}
	u.Expect(home.Get(u.ctx, client.ObjectKey{Name: homeNode}, node)).To(Succeed())
	// Two fit, and three do not.
	memory := resource.NewQuantity(node.Status.Allocatable.Memory().Value()*35/100, resource.BinarySI)
	pod := u.idlePod("", localFirst, corev1.ResourceList{corev1.ResourceMemory: *memory})
	u.apply(&appsv1.Deployment{ObjectMeta: u.meta("server"), Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(3)),
		Selector: &metav1.LabelSelector{MatchLabels: pod.Labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec},
	}})
	u.must("rollout", "status", "deployment/server", patience)

	pods := func() []*corev1.Pod {
		return home.everHad(func(pod metav1.ObjectMeta) bool { return pod.Namespace == u.namespace })
	}
	native := And(HaveField("Spec.NodeName", homeNode), HaveField("Status.PodIP", Not(BeEmpty())))
	u.Eventually(pods).Should(ConsistOf(native, native, HaveField("Spec.NodeName", v1alpha1.VirtualNodeName("kubernetes"))),
		"none may be evicted and replaced")
	local := HaveField("Spec.Provider", v1alpha1.ProviderLocal)
	u.Expect(u.claims()).To(ConsistOf(local, local, HaveField("Spec.Provider", "kubernetes")))
	u.Expect(u.remotes("")).To(HaveLen(1))
}

func TestAGangThatFitsOnTheRealNodeRunsThere(t *testing.T) {
	u := newUser(t)
	job := home.Gang(u.meta("train"), localFirst, 3)
	u.apply(job)
	gang := u.awaitGang(job)
	u.Expect(u.spread(gang)).To(Equal(map[string]int{homeNode: 3}))
	u.finish(job, gang)
	u.Expect(u.remotes("")).To(BeEmpty())
}
