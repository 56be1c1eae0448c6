//go:build e2e

package kubernetes

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/providers/providertest"
)

func TestE2EAnInitContainerWaitsForStartAndFindsItsAddress(t *testing.T) {
	c, suite := lab(t)
	r := suite.NewRig(t)
	pod := r.Pod(providertest.Serve)
	pod.Spec.InitContainers = r.Pod(`test "$(hostname -i)" = "$SELF"`).Spec.Containers
	pod.Spec.InitContainers[0].Name = "init"
	w := r.HoldGang(pod)[0]
	address := w.Address(providers.Inputs{})
	r.Expect(c.pod(r, w.Ref)).NotTo(Satisfy(begun))

	w.Start(providers.Inputs{Peers: []string{address}, Env: map[string][]providers.EnvVar{"init": {{Name: "SELF", Value: address}}}})
	status := w.Await(func(s providers.Status) bool {
		for _, c := range append(s.InitContainers, s.Containers...) {
			r.Expect(c.State.String()).NotTo(ContainSubstring(reasonNoConfig))
		}
		return providertest.Ready(s) || s.Finished()
	})
	r.Expect(status.Phase).To(Equal(corev1.PodRunning))

	namespace := c.pod(r, w.Ref).Namespace
	w.Terminate()
	r.Eventually(func() ([]networkingv1.NetworkPolicy, error) {
		var policies networkingv1.NetworkPolicyList
		err := c.admin.List(t.Context(), &policies, client.InNamespace(namespace))
		return policies.Items, err
	}).Should(ConsistOf(HaveField("Name", isolationPolicy().Name)))
}

func TestE2EAddressSaysThatAnImageCannotBePulled(t *testing.T) {
	_, suite := lab(t)
	r := suite.NewRig(t)
	pod := r.Pod("")
	pod.Spec.Containers[0].Image, pod.Spec.Containers[0].ImagePullPolicy = "localhost/missing", corev1.PullNever
	w := r.HoldGang(pod)[0]
	r.Eventually(func() error {
		_, err := r.Provider.(providers.Addresser).Address(t.Context(), w.Ref, pod, providers.Inputs{})
		r.Expect(err).To(MatchError(providers.ErrThrottled))
		return err
	}).Should(MatchError(ContainSubstring("cannot pull image localhost/missing")))
	w.Terminate()
}
