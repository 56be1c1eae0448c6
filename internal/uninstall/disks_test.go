package uninstall

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
)

// notEvenADrainLeavesOrDeletesADisk shares its caller's API server, and must have it alone.
func notEvenADrainLeavesOrDeletesADisk(t *testing.T, c client.Client) {
	r := newRelease(t, c, argoCDController, map[string]string{helmHook: "pre-delete"})
	r.Drain, r.Timeout = true, time.Millisecond
	disk := func(name string) *v1alpha1.Disk {
		disk := &v1alpha1.Disk{
			ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: name, Finalizers: []string{v1alpha1.DiskFinalizer}},
			Spec:       v1alpha1.DiskSpec{Size: resource.MustParse("1Gi")},
		}
		r.Expect(c.Create(t.Context(), disk)).To(Succeed())
		return disk
	}
	used, unused := disk("used"), disk("unused")
	used.Status = v1alpha1.DiskStatus{Phase: v1alpha1.DiskBound, DiskLocation: v1alpha1.DiskLocation{Provider: "aws"}}
	r.Expect(c.Status().Update(t.Context(), used)).To(Succeed())
	r.Expect(r.Run(t.Context())).To(MatchError(ContainSubstring("would go on billing: " + r.Namespace + "/used (aws). ")))

	r.Expect(c.Delete(t.Context(), used)).To(Succeed())
	r.Timeout = time.Hour
	done := make(chan error, 1)
	go func() { done <- r.Run(t.Context()) }()
	r.Consistently(done, 3*pollInterval).ShouldNot(Receive(), "the volume is not confirmed gone")
	r.Expect(r.removed()).To(BeFalse())

	r.Expect(c.Get(t.Context(), client.ObjectKeyFromObject(used), used)).To(Succeed())
	used.Finalizers = nil
	r.Expect(c.Update(t.Context(), used)).To(Succeed())
	r.Eventually(done, time.Minute).Should(Receive(BeNil()))
	r.Expect(c.Get(t.Context(), client.ObjectKeyFromObject(unused), unused)).To(Succeed())
	r.Expect(unused.Finalizers).To(BeEmpty(), "its namespace could never be deleted")
}
