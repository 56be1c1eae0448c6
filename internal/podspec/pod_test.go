package podspec_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/podspec"
)

func TestNeeds(t *testing.T) {
	gpus := func(count int) string { return fmt.Sprintf("{resources: {limits: {nvidia.com/gpu: %d}}}", count) }
	for _, tc := range []struct{ name, label, spec, want, refusal string }{
		{name: "no label is CPU only", spec: "containers: [{}]", want: " 0 0 0"},
		{name: "so is no label with no GPUs", spec: "containers: [" + gpus(0) + "]", want: " 0 0 0"},
		{name: "a type in any case means one GPU", label: "a100-80gb", spec: "containers: [{}]", want: "A100-80GB:1 0 0 0"},
		{name: "containers add up", label: "L4", spec: "containers: [" + gpus(2) + "," + gpus(0) + "," + gpus(1) + "]", want: "L4:3 0 0 0"},
		{name: "an init container runs alone", label: "L4", spec: "initContainers: [" + gpus(4) + "], containers: [" + gpus(2) + "]", want: "L4:4 0 0 0"},
		{
			name: "a sidecar runs alongside",
			spec: "initContainers: [{restartPolicy: Always, resources: {requests: {cpu: 500m}}}], " +
				"containers: [{resources: {requests: {cpu: 1, memory: 1Gi, ephemeral-storage: 2Gi}}}]",
			want: " 1500m 1Gi 2Gi",
		},
		{name: "the Pod's own requests win", spec: "resources: {requests: {cpu: 4}}, containers: [{resources: {requests: {cpu: 1}}}]", want: " 4 0 0"},
		{name: "a count needs a type", spec: "containers: [" + gpus(1) + "]", refusal: "metadata.labels[nebula.inftyai.com/accelerator-type]"},
		{name: "a type needs a count above 0", label: "L4", spec: "containers: [{}," + gpus(0) + "]", refusal: "spec.containers[1].resources.limits[nvidia.com/gpu]"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			g := NewWithT(t)
			pod := podWith(t, tc.spec)
			pod.Labels = map[string]string{v1alpha1.LabelAcceleratorType: tc.label}
			needs, errs := podspec.Needs(pod)
			if tc.refusal != "" {
				g.Expect(errs).To(ConsistOf(HaveField("Field", tc.refusal)))
				return
			}
			g.Expect(errs).To(BeEmpty())
			g.Expect(fmt.Sprintf("%s %s %s %s", needs.GPUString(), &needs.CPU, &needs.Memory, &needs.Disk)).To(Equal(tc.want))
		})
	}
}

func TestPodStates(t *testing.T) {
	g := NewWithT(t)
	g.Expect(podspec.Gated(podWith(t, "schedulingGates: [{name: other}]"))).To(BeFalse())
	g.Expect(podspec.Gated(podWith(t, "schedulingGates: [{name: other}, {name: "+v1alpha1.SchedulingGate+"}]"))).To(BeTrue())
	for value, want := range map[string]bool{"true": true, "false": false, "": false} {
		g.Expect(podspec.OptedIn(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{v1alpha1.LabelEnabled: value}}})).To(Equal(want))
	}
	for phase, want := range map[corev1.PodPhase]bool{corev1.PodSucceeded: true, corev1.PodFailed: true, corev1.PodRunning: false, corev1.PodUnknown: false} {
		g.Expect(podspec.Finished(&corev1.Pod{Status: corev1.PodStatus{Phase: phase}})).To(Equal(want))
	}
}

func TestAllows(t *testing.T) {
	g := NewWithT(t)
	allows := func(selector *metav1.LabelSelector) (bool, error) {
		return podspec.Allows("NodePool gpus", selector, map[string]string{"team": "ml"})
	}
	g.Expect(allows(nil)).To(BeTrue())
	g.Expect(allows(&metav1.LabelSelector{})).To(BeTrue())
	g.Expect(allows(&metav1.LabelSelector{MatchLabels: map[string]string{"team": "ml"}})).To(BeTrue())
	g.Expect(allows(&metav1.LabelSelector{MatchLabels: map[string]string{"team": "web"}})).To(BeFalse())
	g.Expect(allows(&metav1.LabelSelector{MatchLabels: map[string]string{"no key": ""}})).Error().To(MatchError(ContainSubstring("invalid namespaceSelector")))
}

func TestPortableLeavesBehindWhatOnlyMeansSomethingAtHome(t *testing.T) {
	g := NewWithT(t)
	pod := podWith(t, `nodeName: a, nodeSelector: {a: b}, affinity: {}, tolerations: [{}], schedulerName: a, schedulingGates: [{}],
		schedulingGroup: {}, topologySpreadConstraints: [{}], priority: 1, priorityClassName: a, preemptionPolicy: Never, evictionResponders: [{}],
		serviceAccountName: a, serviceAccount: a, imagePullSecrets: [{}], activeDeadlineSeconds: 1, readinessGates: [{}],
		ephemeralContainers: [{}], subdomain: a, enableServiceLinks: true, hostname: worker-0, restartPolicy: Never,
		volumes: [{name: certs, secret: {secretName: certs}}, `+automaticToken+`],
		initContainers: [{name: init, env: [{name: A, value: a}], volumeMounts: [{name: kube-api-access-x7k2p}]}],
		containers: [{name: main, args: [$(A)], envFrom: [{}], volumeMounts: [{name: kube-api-access-x7k2p}, {name: certs, subPathExpr: $(A)}],
			resources: {limits: {cpu: 1}},
			env: [{name: A, valueFrom: {secretKeyRef: {}}}, {name: IP, `+podIP+`}, {name: URL, value: "$(A)@$(IP)"}, {name: TEXT, value: $$(IP)},
				{name: CPU, valueFrom: {resourceFieldRef: {resource: limits.cpu}}},
				{name: MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory}}}]}]`)
	pod.ObjectMeta = metav1.ObjectMeta{Namespace: "team", Name: "train", UID: "uid", Labels: map[string]string{"a": "b"}, Annotations: map[string]string{"a": "b"}}
	pod.Status.Phase = corev1.PodRunning
	original := pod.DeepCopy()

	want := podWith(t, `automountServiceAccountToken: false, enableServiceLinks: false, hostname: worker-0, restartPolicy: Never,
		volumes: [{name: certs, secret: {secretName: certs}}],
		initContainers: [{name: init}],
		containers: [{name: main, args: [$(A)], volumeMounts: [{name: certs, subPathExpr: $(A)}], resources: {limits: {cpu: 1}},
			env: [{name: IP, `+podIP+`}, {name: URL, value: "$(A)@$(IP)"}, {name: MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory}}}]}]`)
	want.ObjectMeta = metav1.ObjectMeta{Namespace: "team", Name: "train", UID: "uid"}
	g.Expect(cmp.Diff(want, podspec.Policy{}.Portable(pod), cmpopts.EquateEmpty())).To(BeEmpty())
	g.Expect(pod).To(Equal(original))

	forwarded := podspec.Policy{ForwardServiceAccountTokens: true}.Portable(pod)
	g.Expect(forwarded.Spec.Volumes).To(Equal(pod.Spec.Volumes))
	g.Expect(forwarded.Spec.Containers[0].VolumeMounts).To(Equal(pod.Spec.Containers[0].VolumeMounts))
}

func TestUsersSecretIsNotTakenForAGangs(t *testing.T) {
	for name, want := range map[string]bool{podspec.NewGangSecretName(): true, "nebula-gang-config": false} {
		from := corev1.EnvFromSource{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}}
		NewWithT(t).Expect(podspec.IsGangSecret(from)).To(Equal(want), name)
	}
}
