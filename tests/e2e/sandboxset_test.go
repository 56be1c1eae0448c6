//go:build e2e

package e2e

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/nebula/nebula/api/v1alpha1"
)

// takePatch is the one in docs/sandboxset.md.
const takePatch = `[
  {"op": "test", "path": "/status/phase", "value": "Ready"},
  {"op": "remove", "path": "/metadata/labels/nebula.inftyai.com~1sandboxset"},
  {"op": "remove", "path": "/metadata/ownerReferences"}]`

func TestASandboxTakenWithKubectlOutlivesItsSet(t *testing.T) {
	t.Parallel()
	u := onFake(t)
	set := &v1alpha1.SandboxSet{ObjectMeta: u.meta("warm")}
	set.Spec.Template.Spec = u.sandbox("").Spec
	u.create(set)
	u.must("scale", "sandboxset", "warm", "--replicas=2")
	u.await(set, func(g Gomega) { g.Expect(set.Status.ReadyReplicas).To(BeEquivalentTo(2)) })

	name := set.Status.Sandboxes[0]
	u.must("patch", "sandbox", name, "--type=json", "--patch", takePatch)
	u.Expect(u.try("patch", "sandbox", name, "--type=json", "--patch", takePatch)).Error().To(HaveOccurred(), "a second taker")
	u.await(set, func(g Gomega) {
		g.Expect(set.Status).To(And(HaveField("ReadyReplicas", int32(2)), HaveField("Sandboxes", Not(ContainElement(name)))))
	})

	u.must("delete", "sandboxset", "warm")
	u.Eventually(u.pods).Should(ConsistOf(HaveField("Name", name)))
	u.awaitSandbox(u.sandbox(name), v1alpha1.SandboxReady)
}
