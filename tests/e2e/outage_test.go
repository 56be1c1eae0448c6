//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/e2e-framework/pkg/envconf"
	"sigs.k8s.io/e2e-framework/pkg/features"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/tests/cluster"
)

// survivor is a running Pod on one provider, and what must not change about it.
type survivor struct {
	*tenant
	now, before *corev1.Pod
}

// impatient stands in for the default of five minutes, which admission must lift just the same.
func impatient(pod *corev1.Pod) *corev1.Pod {
	pod.Spec.Tolerations = []corev1.Toleration{{
		Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(1)),
	}}
	return pod
}

// startSurvivors starts one on each provider, so that they share one disturbance.
func startSurvivors(t *testing.T) (survivors []survivor) {
	for _, provider := range providers {
		u := newTenant(t, provider)
		pod := impatient(u.pod("survivor", idle))
		u.create(pod)
		survivors = append(survivors, survivor{tenant: u, now: pod, before: &corev1.Pod{}})
	}
	for _, s := range survivors {
		s.settle()
	}
	return survivors
}

// settle waits for the Pod, and leaves a file in it that a restart would lose.
func (s survivor) settle() {
	s.t.Helper()
	s.awaitReady(s.now)
	s.shell(s.now, "echo intact >/tmp/state")
	s.now.DeepCopyInto(s.before)
}

// deleteNode deletes the survivor's node, and returns it as it was.
func (s survivor) deleteNode() *corev1.Node {
	s.t.Helper()
	node := virtualNode(s.provider.name)
	s.await(node, func(g Gomega) { g.Expect(node.Finalizers).To(ContainElement(v1alpha1.NodeFinalizer)) })
	s.Expect(home.Delete(s.ctx, node)).To(Succeed())
	return node
}

// awaitNewNode waits until a deleted node is back, and takes Pods.
func (s survivor) awaitNewNode(deleted *corev1.Node) {
	s.t.Helper()
	node := virtualNode(s.provider.name)
	s.await(node, func(g Gomega) {
		g.Expect(node.UID).NotTo(Equal(deleted.UID))
		g.Expect(node.Spec.Taints).To(HaveLen(1))
	})
}

// boundTo returns a Pod that is on a node without Nebula's help, and so without its protection.
func (u *tenant) boundTo(node, name string) *corev1.Pod {
	pod := u.pod(name, idle)
	pod.Labels, pod.Spec.NodeName = nil, node
	return pod
}

func (s survivor) checkUntouched() {
	s.t.Helper()
	s.awaitReady(s.now)
	s.Expect(s.now.UID).To(Equal(s.before.UID))
	s.Expect(s.now.DeletionTimestamp).To(BeNil())
	s.Expect(s.now.Status.ContainerStatuses).To(Equal(s.before.Status.ContainerStatuses))
	s.Expect(s.provider.Running(s.namespace)).To(ConsistOf(instanceID(s.before)))
	s.Eventually(s.try).WithArguments("exec", s.now.Name, "--", "cat", "/tmp/state").Should(Equal("intact\n"))
}

// forEach makes one step of a feature out of what happens to each survivor.
func forEach(survivors []survivor, step func(survivor)) features.Func {
	return func(ctx context.Context, t *testing.T, _ *envconf.Config) context.Context {
		for _, s := range survivors {
			s.tenant = s.in(t)
			step(s)
		}
		return ctx
	}
}

func TestANewLeaderServesTheSamePodsAndLogs(t *testing.T) {
	survivors := startSurvivors(t)
	for _, s := range survivors {
		s.create(s.pod("finished", "echo last words"))
	}
	for _, s := range survivors {
		s.awaitEnd(s.pod("finished", ""), corev1.PodSucceeded)
		s.Eventually(s.provider.Running).WithArguments(s.namespace).Should(HaveLen(1))
	}

	u := survivors[0].tenant
	leader := u.leader()
	u.Expect(home.Remove(u.ctx, leader)).To(Succeed())
	t.Cleanup(func() { u.scaleManager(2) })
	deleted := map[string]*corev1.Node{}
	for _, s := range survivors {
		deleted[s.provider.name] = s.deleteNode()
	}

	suite.Test(t, features.New("after the leader and then the nodes are deleted").
		Assess("the node is back", forEach(survivors, func(s survivor) { s.awaitNewNode(deleted[s.provider.name]) })).
		Assess("the node points at another replica", forEach(survivors, func(s survivor) {
			node := virtualNode(s.provider.name)
			s.await(node, func(g Gomega) {
				g.Expect(node.Status.Addresses).To(ConsistOf(HaveField("Address", Not(Equal(leader.Status.PodIP)))))
			})
		})).
		Assess("running Pods are untouched", forEach(survivors, survivor.checkUntouched)).
		Assess("a released Pod still has its log", forEach(survivors, func(s survivor) {
			s.Expect(s.must("logs", "finished")).To(Equal("last words\n"))
		})).
		Feature())
}

func TestOurOutageIsNotTheWorkloads(t *testing.T) {
	survivors := startSurvivors(t)
	u := survivors[0].tenant
	u.scaleManager(0)
	t.Cleanup(func() { u.scaleManager(2) })

	// The first node only goes silent. The others are deleted too, as a cloud's controller might do.
	deleted := map[string]*corev1.Node{}
	for _, s := range survivors[1:] {
		deleted[s.provider.name] = s.deleteNode()
	}
	// What becomes of these shows that the outage has lasted long enough.
	orphan := u.boundTo("gone", "orphan")
	u.create(orphan)
	for _, s := range survivors {
		s.create(impatient(s.boundTo(s.now.Spec.NodeName, "unprotected")))
	}

	suite.Test(t, features.New("with no manager").
		Assess("only opted-in Pods are blocked", forEach(survivors, func(s survivor) {
			pod := s.pod("new", idle)
			s.Expect(home.Create(s.ctx, pod, client.DryRunAll)).To(MatchError(ContainSubstring("failed calling webhook")))
			pod.Labels = nil
			s.Expect(home.Create(s.ctx, pod, client.DryRunAll)).To(Succeed())
		})).
		Assess("the node is given up for dead, and its Pod stays", forEach(survivors, func(s survivor) {
			node := virtualNode(s.provider.name)
			s.awaitNode(node, corev1.ConditionUnknown)
			s.await(node, func(g Gomega) {
				g.Expect(node.Spec.Taints).To(ContainElement(HaveField("Effect", corev1.TaintEffectNoExecute)))
			})
			s.await(s.now, func(g Gomega) { g.Expect(cluster.Ready(s.now)).To(BeFalse()) })
		})).
		Assess("other Pods are evicted, or collected with their node", forEach(survivors, func(s survivor) {
			unprotected := s.pod("unprotected", "")
			s.await(unprotected, func(g Gomega) {
				g.Expect(unprotected.DeletionTimestamp).NotTo(BeNil())
				g.Expect(cluster.Condition(unprotected, corev1.DisruptionTarget).Reason).To(Equal("DeletionByTaintManager"))
			})
			s.awaitGone(orphan)
			s.Expect(s.provider.Running(s.namespace)).To(ConsistOf(instanceID(s.now)))
		})).
		Feature())

	u.scaleManager(2)
	suite.Test(t, features.New("when it returns").
		Assess("the node recovers", forEach(survivors, func(s survivor) {
			if old := deleted[s.provider.name]; old != nil {
				s.awaitNewNode(old)
			}
			node := virtualNode(s.provider.name)
			s.await(node, func(g Gomega) { g.Expect(node.Spec.Taints).To(HaveLen(1)) })
		})).
		Assess("the same Pod is Ready on the same instance", forEach(survivors, func(s survivor) {
			s.checkUntouched()
			s.Expect(s.provider.Launched(s.namespace)).To(HaveLen(1))
		})).
		Feature())
}

// scaleManager returns when exactly that many replicas exist, all Ready.
func (u *tenant) scaleManager(replicas int) {
	u.t.Helper()
	manager := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace, Name: cluster.Manager}}
	u.patch(manager, fmt.Sprintf(`{"spec":{"replicas":%d}}`, replicas))
	u.Eventually(func(g Gomega) {
		var pods corev1.PodList
		g.Expect(home.List(u.ctx, &pods, client.InNamespace(cluster.Namespace), cluster.Managers)).To(Succeed())
		g.Expect(pods.Items).To(HaveLen(replicas))
		g.Expect(u.replicas()).To(HaveLen(replicas))
	}).Should(Succeed())
}

// leaderName is empty between two leaders.
func (u *tenant) leaderName() string {
	u.t.Helper()
	var lease coordinationv1.Lease
	u.Expect(home.Get(u.ctx, client.ObjectKey{Namespace: cluster.Namespace, Name: "nebula-leader"}, &lease)).To(Succeed())
	name, _, _ := strings.Cut(*lease.Spec.HolderIdentity, "_")
	return name
}

func (u *tenant) leader() *corev1.Pod {
	u.t.Helper()
	pod := &corev1.Pod{}
	u.Expect(home.Get(u.ctx, client.ObjectKey{Namespace: cluster.Namespace, Name: u.leaderName()}, pod)).To(Succeed())
	return pod
}
