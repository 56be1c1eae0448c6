package v1alpha1_test

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/api/v1alpha1"
)

func secondAttempt() *v1alpha1.NodeClaim {
	return &v1alpha1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "claim-", Finalizers: []string{v1alpha1.TerminationFinalizer}},
		Spec: v1alpha1.NodeClaimSpec{
			PodRef:      v1alpha1.PodReference{Namespace: "team", Name: "train", UID: "uid"},
			PoolRef:     "pool",
			Attempt:     2,
			AttemptTime: metav1.NowMicro(),
			Target:      v1alpha1.Target{Provider: "fake", Account: "account", Region: "us-1", CapacityType: v1alpha1.CapacitySpot},
			Egress:      &v1alpha1.Egress{Mode: v1alpha1.EgressAllowlist, Targets: []string{"example.com"}},
		},
	}
}

func TestNodeClaimValidation(t *testing.T) {
	const frozen = "changes only with a new attempt"

	for _, tc := range []struct {
		name    string
		change  func(*v1alpha1.NodeClaim)
		refusal string
	}{
		{"the finalizer can be released", func(c *v1alpha1.NodeClaim) { c.Finalizers = nil }, ""},
		{"a new attempt may go elsewhere", func(c *v1alpha1.NodeClaim) { c.Spec.Attempt, c.Spec.Region = 3, "eu-1" }, ""},
		{"an attempt keeps its region", func(c *v1alpha1.NodeClaim) { c.Spec.Region = "eu-1" }, frozen},
		{"an attempt keeps its account", func(c *v1alpha1.NodeClaim) { c.Spec.Account = "other" }, frozen},
		{"an attempt keeps its egress policy", func(c *v1alpha1.NodeClaim) { c.Spec.Egress = nil }, frozen},
		{"attempts never count down", func(c *v1alpha1.NodeClaim) { c.Spec.Attempt = 1 }, frozen},
		{"no attempt changes the Pod", func(c *v1alpha1.NodeClaim) { c.Spec.Attempt, c.Spec.PodRef.UID = 3, "other" }, "podRef is immutable"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			g := NewWithT(t)
			claim := secondAttempt()
			g.Expect(cluster.Create(t.Context(), claim)).To(Succeed())
			tc.change(claim)
			if err := cluster.Update(t.Context(), claim); tc.refusal == "" {
				g.Expect(err).NotTo(HaveOccurred())
			} else {
				g.Expect(err).To(MatchError(ContainSubstring(tc.refusal)))
			}
		})
	}

	for field, spoil := range map[string]func(*v1alpha1.NodeClaimSpec){
		"spec.attempt":      func(s *v1alpha1.NodeClaimSpec) { s.Attempt = 0 },
		"spec.attemptTime":  func(s *v1alpha1.NodeClaimSpec) { s.AttemptTime = metav1.MicroTime{} },
		"spec.provider":     func(s *v1alpha1.NodeClaimSpec) { s.Provider = "" },
		"spec.account":      func(s *v1alpha1.NodeClaimSpec) { s.Account = "" },
		"spec.capacityType": func(s *v1alpha1.NodeClaimSpec) { s.CapacityType = "" },
	} {
		t.Run("a claim needs "+field, func(t *testing.T) {
			claim := secondAttempt()
			spoil(&claim.Spec)
			NewWithT(t).Expect(cluster.Create(t.Context(), claim)).To(MatchError(ContainSubstring(field + ":")))
		})
	}

	t.Run("a claim starts as Provisioning and remembers MaxAttemptHistory answers", func(t *testing.T) {
		g := NewWithT(t)
		claim := secondAttempt()
		g.Expect(cluster.Create(t.Context(), claim)).To(Succeed())
		g.Expect(claim.Status.Phase).To(Equal(v1alpha1.ClaimProvisioning))

		answer := v1alpha1.Attempt{Number: 1, Target: claim.Spec.Target, Result: v1alpha1.AttemptNoCapacity, Time: metav1.Now()}
		for range v1alpha1.MaxAttemptHistory {
			claim.Status.Attempts = append(claim.Status.Attempts, answer)
		}
		g.Expect(cluster.Status().Update(t.Context(), claim)).To(Succeed())
		claim.Status.Attempts = append(claim.Status.Attempts, answer)
		g.Expect(cluster.Status().Update(t.Context(), claim)).To(MatchError(ContainSubstring("at most 16")))
	})
}
