package v1alpha1_test

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
)

func testSandboxSetValidation(t *testing.T, c client.Client) {
	g := NewWithT(t)
	newSet := func(name string, spec v1alpha1.SandboxSpec) *v1alpha1.SandboxSet {
		spec.NodePoolRef = "gpu"
		return &v1alpha1.SandboxSet{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
			Spec:       v1alpha1.SandboxSetSpec{Template: v1alpha1.SandboxTemplate{Spec: spec}},
		}
	}
	ports := []v1alpha1.SandboxPort{{Port: 80}}
	for refusal, set := range map[string]*v1alpha1.SandboxSet{
		"at most 57":          newSet(strings.Repeat("n", 58), v1alpha1.SandboxSpec{}),
		"have no dots":        newSet("a.b", v1alpha1.SandboxSpec{Ports: ports}),
		"cannot share a host": newSet("a", v1alpha1.SandboxSpec{Ports: ports, Expose: "a"}),
		"scale the set to 0":  newSet("a", v1alpha1.SandboxSpec{Suspend: true}),
		"the count goes in":   newSet("a", v1alpha1.SandboxSpec{AcceleratorType: "H100:8"}),
	} {
		g.Expect(c.Create(t.Context(), set)).To(MatchError(ContainSubstring(refusal)))
	}

	set := newSet(strings.Repeat("n", 57), v1alpha1.SandboxSpec{Ports: ports})
	g.Expect(c.Create(t.Context(), set)).To(Succeed())
	g.Expect(set.Spec.Replicas).To(HaveValue(BeEquivalentTo(1)))
	set.Spec.Template.Spec.Image, set.Spec.Template.Spec.AcceleratorType = "busybox", "T4"
	g.Expect(c.Update(t.Context(), set)).To(Succeed(), "unlike a Sandbox, a template can be changed")
}
