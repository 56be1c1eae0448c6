package uninstall

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
)

// notEvenADrainLeavesOrDeletesAGroup shares its caller's API server, and must have it alone.
func notEvenADrainLeavesOrDeletesAGroup(t *testing.T, c client.Client) {
	r := newRelease(t, c, argoCDController, map[string]string{helmHook: "pre-delete"})
	r.Drain, r.Timeout = true, time.Millisecond
	group := &v1alpha1.InstanceGroup{
		ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: "workers", Finalizers: []string{v1alpha1.InstanceGroupFinalizer}},
		Spec: v1alpha1.InstanceGroupSpec{Provisioner: v1alpha1.ProvisionerEKS, EKS: &v1alpha1.EKSGroup{Configuration: v1alpha1.EKSConfiguration{
			ClusterName: "lab", Image: "latest", InstanceType: "m5.large", Subnets: []v1alpha1.AWSName{"a"},
		}}},
	}
	r.Expect(c.Create(t.Context(), group)).To(Succeed())
	r.Expect(r.Run(t.Context())).To(MatchError(ContainSubstring("would go on billing: " + r.Namespace + "/workers. ")))
	r.Expect(r.removed()).To(BeFalse())

	group.Finalizers, r.Timeout = nil, time.Hour
	r.Expect(c.Update(t.Context(), group)).To(Succeed())
	r.Expect(r.Run(t.Context())).To(Succeed(), "one that was never honoured has no nodes")
}
