//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/tests/cluster"
)

func TestAdmissionRefusesAndNamesTheCause(t *testing.T) {
	t.Parallel()
	u := onKubernetes(t)
	private := cluster.Pool(u.namespace, "kubernetes")
	private.Spec.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"team": "another"}}
	u.create(private)

	for _, test := range []struct {
		name  string
		edit  func(*corev1.Pod)
		cause string
	}{
		{"no pool label", func(p *corev1.Pod) { delete(p.Labels, v1alpha1.LabelNodePool) }, v1alpha1.LabelNodePool},
		{"a GPU count with no type", func(p *corev1.Pod) { askForGPUs(p, "1") }, v1alpha1.LabelAcceleratorType},
		{"a preset nodeName", func(p *corev1.Pod) { p.Spec.NodeName = "nebula-kubernetes" }, "spec.nodeName"},
		{"a pool that the namespace may not use", func(p *corev1.Pod) { p.Labels[v1alpha1.LabelNodePool] = private.Name }, "namespaceSelector"},
		{"a privileged container", func(p *corev1.Pod) {
			p.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
		}, "securityContext"},
		{"the member's network", func(p *corev1.Pod) { p.Spec.HostNetwork = true }, "spec.hostNetwork"},
	} {
		u.run(test.name, func(u *tenant) {
			pod := u.pod("refused", idle)
			test.edit(pod)
			u.Expect(home.Create(u.ctx, pod, client.DryRunAll)).To(MatchError(ContainSubstring(test.cause)))
		})
	}
}

func TestAdmissionLeavesOtherPodsAlone(t *testing.T) {
	t.Parallel()
	u := onFake(t)
	plain, system := u.pod("plain", idle), u.pod("system", idle)
	plain.Labels, system.Namespace = nil, metav1.NamespaceSystem
	for _, pod := range []*corev1.Pod{plain, system} {
		u.Expect(home.Create(u.ctx, pod, client.DryRunAll)).To(Succeed())
		u.Expect(pod.Spec.SchedulingGates).To(BeEmpty(), pod.Name)
	}
}

func TestAMissingPoolIsAWarningAndThePodStartsWhenItAppears(t *testing.T) {
	onEachProvider(t, func(u *tenant) {
		pool := cluster.Pool(u.namespace, u.provider.name)
		pod := newPod(u.namespace, "early", pool.Name, idle)
		pod.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
		manifest, err := json.Marshal(pod)
		u.Expect(err).NotTo(HaveOccurred())
		create := u.kubectl("create", "--filename=-")
		create.Stdin = bytes.NewReader(manifest)
		u.Expect(create.CombinedOutput()).To(ContainSubstring("Warning: NodePool %q does not exist", pool.Name))

		u.awaitWaiting(pod, v1alpha1.ReasonPoolNotFound, pool.Name)
		u.Expect(u.claims()).To(BeEmpty())
		u.create(pool)
		u.awaitReady(pod)
		u.await(pool, func(g Gomega) { g.Expect(pool.Status.Placed).To(Equal(map[string]int32{u.provider.name: 1})) })
	})
}
