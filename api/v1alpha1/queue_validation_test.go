package v1alpha1_test

import (
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
)

func TestQueueValidation(t *testing.T) {
	for _, tc := range []struct{ name, spec, refusal string }{
		{"every resource", "capability: {pods: 3, cpu: 500m, memory: 1Ti, ephemeral-storage: 1G, nvidia.com/gpu: 0}", ""},
		{"a mistyped resource would limit nothing", "capability: {gpu: 8}", "may name only"},
		{"a number is not negative", "capability: {cpu: -1}", "negative"},
		{"nor is a quantity", "capability: {cpu: -500m}", "negative"},
		{"an amount is one that clients can read", `capability: {memory: "1e1.5"}`, "must be a quantity"},
		{"a priority may be", "priority: -5", ""},
		{"a weight is positive", "weight: 0", "weight"},
		{"a state is known", "state: closed", "Closed"},
		{"a budget is checked as a pool's is", "budget: {amount: $5, period: Day}", "US dollars"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			g := NewWithT(t)
			queue := poolManifest(g, "queue", tc.spec)
			queue.SetKind("Queue")
			if err := cluster.Create(t.Context(), queue, client.DryRunAll); tc.refusal == "" {
				g.Expect(err).NotTo(HaveOccurred())
			} else {
				g.Expect(err).To(MatchError(ContainSubstring(tc.refusal)))
			}
		})
	}

	t.Run("a name is enough", func(t *testing.T) {
		g, queue := NewWithT(t), &v1alpha1.Queue{}
		queue.Name = "bare"
		g.Expect(cluster.Create(t.Context(), queue)).To(Succeed())
		g.Expect(queue.Spec).To(Equal(v1alpha1.QueueSpec{Weight: 1, State: v1alpha1.QueueOpen}))
	})
}
