//go:build !e2e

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

func TestAddressWithholdsTheVariablesUntilStart(t *testing.T) {
	c, r, m := bareMember(t)
	ctx, req := t.Context(), r.Request(r.Pod(""))
	req.Pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{}}}}
	ref := mustLaunch(r, req)
	gate := c.pod(r, ref).Annotations[annotationGate]
	variables := envSecret(gate, providertest.Container)
	inputs := func(file string) providers.Inputs {
		return providers.Inputs{Files: map[string][]providers.File{"data": {{Path: "file", Data: []byte(file)}}}}
	}
	address := func() (string, error) { return m.Address(ctx, ref, req.Pod, inputs("old")) }
	secrets := func() map[string]string {
		var list corev1.SecretList
		r.Expect(c.admin.List(ctx, &list, client.InNamespace(c.pod(r, ref).Namespace))).To(Succeed())
		files := map[string]string{}
		for _, secret := range list.Items {
			files[secret.Name] = string(secret.Data["file"])
		}
		return files
	}
	kubeletSays := func(reason, message string) {
		pod := c.pod(r, ref)
		pod.Status.PodIP, pod.Status.ContainerStatuses = "192.0.2.1", []corev1.ContainerStatus{{
			Name: providertest.Container, Image: "example.com/any",
			State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}},
		}}
		r.Expect(c.admin.Status().Update(ctx, pod)).To(Succeed())
	}
	waitsFor := func(reason string) OmegaMatcher {
		return HaveField("Containers", ConsistOf(HaveField("State.Waiting.Reason", reason)))
	}

	_, err := address()
	r.Expect(err).To(And(MatchError(providers.ErrThrottled), WithTransform(providers.RetryDelay, Equal(addressPoll))))
	r.Expect(secrets()).To(Equal(map[string]string{gate: "", keysSecret(gate, "data"): "old"}))
	r.Expect(c.pod(r, ref)).To(Satisfy(kept))
	kubeletSays("ErrImagePull", "no such host")
	r.Expect(address()).Error().To(And(MatchError(providers.ErrThrottled), MatchError(MatchRegexp("cannot pull image example.com/any.*no such host"))))
	kubeletSays(reasonNoConfig, `secret "`+variables+`" not found`)
	r.Expect(address()).To(Equal("192.0.2.1"))
	r.Eventually(m.Status).WithArguments(ctx, ref).Should(And(HaveField("Started", false), waitsFor("ContainerCreating")))

	r.Expect(m.Start(ctx, ref, req.Pod, inputs("new"))).To(Succeed())
	r.Expect(secrets()).To(Equal(map[string]string{gate: "", variables: "", keysSecret(gate, "data"): "new"}))
	r.Eventually(m.Status).WithArguments(ctx, ref).Should(And(HaveField("Started", true), waitsFor("ContainerCreating")))
	kubeletSays(reasonNoConfig, "container has runAsNonRoot and image will run as root")
	r.Eventually(m.Status).WithArguments(ctx, ref).Should(waitsFor(reasonNoConfig), "the Pod's own fault must show")
}

func TestAStartThatWasCutShortIsNotTakenForDone(t *testing.T) {
	pod := &corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{ContainerID: "first"}, {}}}}
	pod.Annotations = map[string]string{annotationAddressed: "true"}
	NewWithT(t).Expect(statusOf(pod).Started).To(BeFalse())
	pod.Status.Phase = corev1.PodFailed
	NewWithT(t).Expect(statusOf(pod).Started).To(BeTrue())
}

func TestOnlyItsPeersAreLetThroughToAPod(t *testing.T) {
	c, r, m := bareMember(t)
	start := func(peers ...string) (providers.Ref, error) {
		req := r.Request(r.Pod(""))
		ref := mustLaunch(r, req)
		return ref, m.Start(t.Context(), ref, req.Pod, providers.Inputs{Peers: peers})
	}
	_, err := start("")
	r.Expect(err).NotTo(HaveOccurred())
	_, err = start("0.0.0.0/0")
	r.Expect(err).To(MatchError(providers.ErrInvalidRequest))
	ref, err := start("2001:db8::1", "192.0.2.1", "192.0.2.1")
	r.Expect(err).NotTo(HaveOccurred())

	pod := c.pod(r, ref)
	var policies networkingv1.NetworkPolicyList
	r.Expect(c.admin.List(t.Context(), &policies, client.InNamespace(pod.Namespace), client.HasLabels{providers.TagInstall})).To(Succeed())
	r.Expect(policies.Items).To(ConsistOf(And(
		HaveField("OwnerReferences", ConsistOf(HaveField("UID", pod.UID))),
		HaveField("Spec.PodSelector.MatchLabels", ref.Key.Tags()),
		HaveField("Spec.Ingress", ConsistOf(HaveField("From", ConsistOf(
			HaveField("IPBlock.CIDR", "192.0.2.1/32"), HaveField("IPBlock.CIDR", "2001:db8::1/128"))))),
	)))
}
