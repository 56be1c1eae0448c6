//go:build e2e

package e2e

import (
	"regexp"
	"testing"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/tests/cluster"
)

func TestAPodCreatedTheMomentInstallReturnsIsAdmitted(t *testing.T) {
	t.Parallel()
	u := onFake(t)
	u.Expect(firstPod.err).NotTo(HaveOccurred())
	u.Expect(firstPod.Spec.SchedulingGates).To(ConsistOf(HaveField("Name", v1alpha1.SchedulingGate)))
	u.awaitReady(firstPod.DeepCopy())
}

func TestEveryWebhookTrustsTheSecretsCA(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	var (
		secret     corev1.Secret
		mutating   admissionv1.MutatingWebhookConfiguration
		validating admissionv1.ValidatingWebhookConfiguration
	)
	g.Expect(home.Get(t.Context(), client.ObjectKey{Namespace: cluster.Namespace, Name: "nebula-webhook-server-cert"}, &secret)).To(Succeed())
	g.Expect(home.Get(t.Context(), client.ObjectKey{Name: "nebula-mutating-webhook-configuration"}, &mutating)).To(Succeed())
	g.Expect(home.Get(t.Context(), client.ObjectKey{Name: "nebula-validating-webhook-configuration"}, &validating)).To(Succeed())

	g.Expect(string(secret.Data["ca.crt"])).To(HavePrefix("-----BEGIN CERTIFICATE-----"))
	trusts := HaveEach(HaveField("ClientConfig.CABundle", secret.Data["ca.crt"]))
	g.Expect(mutating.Webhooks).To(trusts)
	g.Expect(validating.Webhooks).To(trusts)
}

func TestEachProviderHasAReadyNode(t *testing.T) {
	onEachProvider(t, func(u *tenant) {
		node := virtualNode(u.provider.name)
		u.awaitNode(node, corev1.ConditionTrue)
		u.Expect(node.Labels).To(HaveKeyWithValue(v1alpha1.LabelProvider, u.provider.name))
		u.Expect(node.Spec.Taints).To(ContainElement(corev1.Taint{Key: v1alpha1.LabelProvider, Value: u.provider.name, Effect: corev1.TaintEffectNoSchedule}))
		u.Eventually(managers.lines).WithArguments(regexp.MustCompile("registered provider.*" + u.provider.name)).ShouldNot(BeEmpty())
	})
}

func TestAPoolHealsWhenItsProvidersSecretAppears(t *testing.T) {
	u := onKubernetes(t)
	pool, node := cluster.Pool("kubernetes", "kubernetes"), virtualNode("kubernetes")
	u.awaitPool(pool, metav1.ConditionTrue, v1alpha1.ReasonValid)
	replicas := u.replicas()

	secret := &corev1.Secret{}
	u.Expect(home.Get(u.ctx, client.ObjectKey{Namespace: cluster.Namespace, Name: "nebula-kubernetes-cluster-" + memberName}, secret)).To(Succeed())
	u.Expect(home.Delete(u.ctx, secret)).To(Succeed())
	restore := func() {
		secret.ResourceVersion, secret.UID = "", ""
		u.Expect(client.IgnoreAlreadyExists(home.Create(u.ctx, secret))).To(Succeed())
	}
	t.Cleanup(restore)

	u.awaitPool(pool, metav1.ConditionFalse, v1alpha1.ReasonUnknownProvider)
	u.awaitGone(node)
	u.Eventually(managers.lines).WithArguments(regexp.MustCompile("skipping kubernetes provider registration")).ShouldNot(BeEmpty())
	pod := u.pod("patient", idle)
	u.create(pod)
	u.awaitWaiting(pod, v1alpha1.ReasonNoOffer, "not registered")

	restore()
	u.awaitPool(pool, metav1.ConditionTrue, v1alpha1.ReasonValid)
	u.awaitReady(pod)
	u.Expect(u.replicas()).To(Equal(replicas), "the same containers must still be running")
}

// replicas returns the ID of each manager's container.
func (u *tenant) replicas() (ids []string) {
	u.t.Helper()
	var list corev1.PodList
	u.Expect(home.List(u.ctx, &list, client.InNamespace(cluster.Namespace), cluster.Managers)).To(Succeed())
	for _, pod := range list.Items {
		if pod.DeletionTimestamp == nil && cluster.Ready(&pod) {
			ids = append(ids, pod.Status.ContainerStatuses[0].ContainerID)
		}
	}
	return ids
}

func virtualNode(provider string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.VirtualNodeName(provider)}}
}

func (u *tenant) awaitNode(node *corev1.Node, ready corev1.ConditionStatus) {
	u.t.Helper()
	u.await(node, func(g Gomega) {
		g.Expect(node.Status.Conditions).To(ContainElement(And(HaveField("Type", corev1.NodeReady), HaveField("Status", ready))))
	})
}

func (u *tenant) awaitPool(pool *v1alpha1.NodePool, ready metav1.ConditionStatus, reason string) {
	u.t.Helper()
	u.await(pool, func(g Gomega) {
		g.Expect(pool.Status.Conditions).To(ContainElement(And(
			HaveField("Type", v1alpha1.ConditionReady), HaveField("Status", ready), HaveField("Reason", reason))))
	})
}
