//go:build !e2e

package kubernetes

import (
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

func TestAClaimKeepsItsNamespaceAndIsNeverTakenEmpty(t *testing.T) {
	c, r, m := bareMember(t)
	disk := r.NewDisk("data")
	ref := mustLaunch(r, r.DiskRequest("", disk))
	pod, claim := c.pod(r, ref), &corev1.PersistentVolumeClaim{}
	r.Expect(c.admin.Get(t.Context(), client.ObjectKey{Namespace: pod.Namespace, Name: pod.Spec.Volumes[0].PersistentVolumeClaim.ClaimName}, claim)).To(Succeed())
	r.Expect(claim.Spec.Resources.Requests.Storage().String()).To(Equal("1Gi"))
	r.Expect(pod.Spec.SecurityContext.FSGroup).NotTo(BeNil())

	pod.Status.Conditions = []corev1.PodCondition{{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable,
		Message: "0/1 nodes are available: pod has unbound immediate PersistentVolumeClaims.",
	}}
	r.Expect(m.instance(pod)).To(And(HaveField("State", providers.Queued), HaveField("Full", false)))

	r.Expect(m.Terminate(t.Context(), ref)).To(Succeed())
	r.Expect(m.CleanUp(t.Context())).To(Succeed())
	r.Expect(c.namespace(r, pod.Namespace).DeletionTimestamp).To(BeNil())

	// No volume is bound to the claim, so the member would make an empty one.
	disk.New = false
	_, err := r.Launch(r.DiskRequest("", disk))
	r.Expect(err).To(MatchError(providers.DiskLostError{Disk: disk}))

	// With no controller to take the member's own finalizer off, the claim is only on its way out.
	r.Expect(m.DeleteDisk(t.Context(), providers.DiskRef{Key: disk.Key})).To(MatchError(providers.ErrThrottled))
	r.Expect(m.DeleteDisk(t.Context(), providers.DiskRef{Key: disk.Key})).To(MatchError(providers.ErrThrottled))
	r.Expect(c.admin.Get(t.Context(), client.ObjectKeyFromObject(claim), claim)).To(Succeed())
	claim.Finalizers = nil
	r.Expect(c.admin.Update(t.Context(), claim)).To(Succeed())
	r.Expect(m.DeleteDisk(t.Context(), providers.DiskRef{Key: disk.Key})).To(Succeed())
	r.Expect(m.CleanUp(t.Context())).To(Succeed())
	r.Expect(c.namespace(r, pod.Namespace).DeletionTimestamp).NotTo(BeNil())

	// A claim elsewhere is not ours, whatever its labels, and the role could not delete it.
	stranger := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: claim.Name, Labels: claim.Labels, Annotations: claim.Annotations}, Spec: claim.Spec,
	}
	r.Expect(c.admin.Create(t.Context(), stranger)).To(Succeed())
	r.Expect(m.ListDisks(t.Context())).To(BeEmpty())
	r.Expect(c.nebula.Delete(t.Context(), stranger)).To(MatchError(ContainSubstring("only in its own namespaces")))
}

func TestARoleFromBeforeDisksRefusesOnlyPodsWithDisks(t *testing.T) {
	g := NewWithT(t)
	err := diskError(apierrors.NewForbidden(schema.GroupResource{Resource: "persistentvolumeclaims"}, "data", errors.New(`User "nebula" cannot get resource`)))
	result, scope, _ := providers.Refusal(err)
	g.Expect(result).To(Equal(v1alpha1.AttemptCredentials))
	g.Expect(scope).To(Equal(v1alpha1.ScopeClaim))
	g.Expect(err).To(MatchError(ContainSubstring("examples/member-cluster/rbac.yaml")))
}
