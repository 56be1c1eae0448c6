package integration

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/tests/clouds/memory"
)

func poolReads(reason, message string) types.GomegaMatcher {
	return HaveField("Status.Conditions", ConsistOf(And(HaveField("Reason", reason), HaveField("Message", ContainSubstring(message)))))
}

func spareNode() *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.VirtualNodeName(spare)}}
}

// onSpare moves the test's pool to the provider that has no credentials, and leaves it with none.
func onSpare(t *testing.T) (w *world) {
	t.Cleanup(func() {
		g := &world{WithT: NewWithT(t), t: t}
		g.Expect(client.IgnoreNotFound(admin.Delete(context.Background(), w.pool))).To(Succeed())
		g.Expect(client.IgnoreNotFound(admin.Delete(context.Background(), credentials(spare, "")))).To(Succeed())
		g.awaitGone(spareNode())
	})
	w = alone(t)
	w.edit(w.pool, func() { w.pool.Spec.Providers[0].Name = spare })
	w.await(w.pool, poolReads(v1alpha1.ReasonUnknownProvider, "no credentials"))
	return w
}

func (w *world) setAccount(account string) {
	secret := credentials(spare, "")
	w.edit(secret, func() { secret.Data = credentials(spare, account).Data })
}

// accountRecords returns the manager's own copies of a provider's credentials.
func accountRecords(provider string) ([]corev1.Secret, error) {
	var list corev1.SecretList
	err := admin.List(context.Background(), &list, client.MatchingLabels{v1alpha1.LabelAccountOf: provider})
	return list.Items, err
}

func TestProviderRegistersWhenItsSecretAppears(t *testing.T) {
	w := onSpare(t)
	w.Expect(managerLog.String()).To(ContainSubstring("skipping kubernetes provider registration"))
	w.awaitGone(spareNode())
	pod := w.pod()
	w.await(pod, beWaiting(v1alpha1.ReasonNoOffer, "kubernetes: not registered"))

	w.create(credentials(spare, memory.Refused))
	w.await(w.pool, poolReads(v1alpha1.ReasonUnknownProvider, "the token was revoked"))
	w.awaitGone(spareNode())

	w.setAccount("\ufeff spare \r\n")
	w.await(w.pool, poolReads(v1alpha1.ReasonValid, ""))
	w.await(pod, beReady(), HaveField("Spec.NodeName", "nebula-kubernetes"))
	w.Expect(w.ledger()).To(ConsistOf(HaveField("Account", "spare")))
	w.Expect(managerLog.String()).To(ContainSubstring("registered provider"))
}

func TestPoolWithAMissingProviderPlacesOnTheOthers(t *testing.T) {
	w := parallel(t)
	w.edit(w.pool, func() {
		w.pool.Spec.Providers = append([]v1alpha1.PoolProvider{{Name: "nimbus"}}, w.pool.Spec.Providers...)
	})
	w.await(w.pool, poolReads(v1alpha1.ReasonUnknownProvider, "nimbus is not registered: no such provider"))
	w.running()
}

func TestCredentialsAreKeptUntilTheAccountsLastClaimEnds(t *testing.T) {
	w := onSpare(t)
	w.create(credentials(spare, "spare"))
	pod, _ := w.running()

	w.restart(func() { w.delete(credentials(spare, "")) })
	w.await(w.pool, poolReads(v1alpha1.ReasonUnknownProvider, "no credentials"))
	w.await(w.pod(), beWaiting(v1alpha1.ReasonNoOffer, "not registered"))
	w.Expect(w.now(pod)).To(beReady())

	w.delete(pod)
	w.awaitGone(pod)
	w.Expect(w.billing()).To(BeEmpty())
	w.awaitGone(spareNode())
	w.Expect(accountRecords(spare)).To(BeEmpty())
}

func TestBadReplacementIsReportedAndTheLastGoodCredentialsStay(t *testing.T) {
	w := onSpare(t)
	w.create(credentials(spare, "spare"))
	w.running()
	w.setAccount(memory.Refused)
	w.await(w.pool, poolReads(v1alpha1.ReasonValid, "the token was revoked (the last good settings stay in use)"))
	w.restart(func() {})
	w.running()
	w.Expect(w.billing()).To(HaveEach(HaveField("Account", "spare")))
}

func TestAnotherAccountsCredentialsDoNotLoseTheOldAccountsInstances(t *testing.T) {
	w := onSpare(t)
	w.create(credentials(spare, "old"))
	old, _ := w.running()
	w.restart(func() { w.setAccount("new") })
	w.running()
	w.awaitCalls("List", 6)
	w.Expect(w.now(old)).To(beReady())
	w.Expect(w.billing()).To(HaveExactElements(HaveField("Account", "old"), HaveField("Account", "new")))

	w.delete(old)
	w.awaitGone(old)
	w.Expect(w.billing()).To(ConsistOf(HaveField("Account", "new")))
}

func TestBillingLimitHasItsOwnCondition(t *testing.T) {
	w := alone(t)
	cloud.Set(w.first, memory.Faults{BillingLimit: "the budget is spent"})
	w.await(w.pool, HaveField("Status.Conditions", ContainElement(And(
		HaveField("Type", v1alpha1.ConditionBillingLimited), HaveField("Message", "fake: the budget is spent")))))
	cloud.Set(w.first, memory.Faults{})
	w.await(w.pool, poolReads(v1alpha1.ReasonValid, ""))
}

func TestInstallKeyOutlivesARestartAndItsOwnDeletion(t *testing.T) {
	w := alone(t)
	key := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: systemNamespace, Name: "nebula-install-key"}}
	w.await(key, HaveField("Data", HaveKeyWithValue("key", HaveLen(32))))
	original := key.DeepCopy()
	w.restart(func() {})
	w.running()
	w.delete(key)
	w.await(key, HaveField("UID", Not(Equal(original.UID))), HaveField("Data", Equal(original.Data)))
}
