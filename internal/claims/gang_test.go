package claims

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/nebula/nebula/api/v1alpha1"
)

// A late cache, or a leader that was paused, sees a crew as overdue after its Pods have been ungated.
func TestACrewIsCalledOffOnlyWhileItStillLacksAnInstance(t *testing.T) {
	for name, arrived := range map[string]bool{"the last instance is still missing": false, "it came since the crew was read": true} {
		t.Run(name, func(t *testing.T) {
			g, ctx, scheme := NewWithT(t), t.Context(), runtime.NewScheme()
			g.Expect(v1alpha1.AddToScheme(scheme)).To(Succeed())
			early, late := &v1alpha1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: "early"}}, &v1alpha1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: "late"}}
			hold := func(claim *v1alpha1.NodeClaim) {
				Answer(claim, v1alpha1.Attempt{Result: v1alpha1.AttemptHeld}, time.Now())
			}
			hold(early)
			api := fake.NewClientBuilder().WithScheme(scheme).WithObjects(early, late).WithStatusSubresource(early).Build()
			var read v1alpha1.NodeClaimList
			g.Expect(api.List(ctx, &read)).To(Succeed())
			if arrived {
				g.Expect(Edit(ctx, api, late, hold)).To(Succeed())
			}

			called, err := Crew(read.Items).CallOff(ctx, api, v1alpha1.Revocation{Reason: v1alpha1.RevokedGangTimeout})
			g.Expect(called).To(BeTrue())
			g.Expect(apierrors.IsConflict(err)).To(Equal(arrived))
			g.Expect(api.List(ctx, &read)).To(Succeed())
			g.Expect(Ending(&read.Items[0])).To(BeFalse())
			g.Expect(Ending(&read.Items[1])).To(Equal(!arrived))
		})
	}
}
