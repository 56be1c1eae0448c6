package chart

import (
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
)

func TestTheGatewayIsADeploymentOfItsOwnWithTheManagersSurroundings(t *testing.T) {
	m := render(t, everything)
	gateway, manager := objects[appsv1.Deployment](m, "Deployment")["nebula-gateway"].Spec, m.deployment().Spec.Template.Spec
	// The manager finds the replicas by these, and a selector cannot change.
	own := map[string]string{"app.kubernetes.io/name": "nebula", "control-plane": "gateway"}
	m.Expect(gateway.Selector.MatchLabels).To(Equal(own))
	m.Expect(gateway.Template.Labels).To(HaveKeyWithValue("control-plane", "gateway"))

	pod := gateway.Template.Spec
	m.Expect(pod.Containers[0].Env).To(ContainElements(manager.Containers[0].Env[3:]))
	m.Expect(pod.Containers[0]).To(And(
		HaveField("Image", m.container().Image), HaveField("SecurityContext", m.container().SecurityContext),
		HaveField("VolumeMounts", m.container().VolumeMounts),
	))
	for _, spec := range []*corev1.PodSpec{&pod, &manager} {
		spec.Containers, spec.TopologySpreadConstraints, spec.TerminationGracePeriodSeconds = nil, nil, nil
	}
	m.Expect(pod).To(Equal(manager))

	m = render(t, set("gateway.replicaCount=0,gateway.drainSeconds=3600"))
	m.Expect(objects[appsv1.Deployment](m, "Deployment")["nebula-gateway"].Spec).To(And(
		HaveField("Replicas", HaveValue(BeZero())), HaveField("Template.Spec.TerminationGracePeriodSeconds", HaveValue(BeEquivalentTo(3600))),
	))
	m.Expect(objects[policyv1.PodDisruptionBudget](m, "PodDisruptionBudget")["nebula-gateway"].Spec.Selector.MatchLabels).To(Equal(own))
	m.Expect(render(t, set("gateway.enabled=false")).Manifest).NotTo(ContainSubstring("name: nebula-gateway"))
}
