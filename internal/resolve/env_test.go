package resolve_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/nebula/nebula/internal/expansion"
	"github.com/nebula/nebula/internal/podspec"
)

func (f *fixture) env(pod *corev1.Pod) map[string]string {
	in, err := f.Inputs(f.ctx, pod)
	f.Expect(err).NotTo(HaveOccurred())
	env := map[string]string{}
	for _, v := range in.Env["main"] {
		env[v.Name] = v.Value
	}
	return env
}

func TestEnvIsAsUnderAKubelet(t *testing.T) {
	for _, tc := range []struct {
		name, container string
		want            map[string]string
	}{
		{
			"envFrom takes prefixes, skips binary data and expands nothing",
			"envFrom: [{prefix: C_, configMapRef: {name: config}}, {secretRef: {name: secret}}]",
			map[string]string{"C_A": "a", "C_1.b-c": "b\r\n", "A": secretValue, "REF": "$(A)$$"},
		},
		{
			"a later source wins, and env wins over all",
			"envFrom: [{secretRef: {name: secret}}, {configMapRef: {name: config}}], env: [{name: REF, value: $(A)!}, {name: 1.b-c}]",
			map[string]string{"A": "a", "REF": "a!", "1.b-c": ""},
		},
		{
			"the Secret of a gang on real nodes is not waited for",
			"envFrom: [{secretRef: {name: " + podspec.NewGangSecretName() + "}}]",
			map[string]string{},
		},
		{
			"references look only backwards",
			"env: [{name: A, value: $(B)}, {name: B, value: b}, {name: C, value: $(A)$(B)$$(B)}, {name: B, value: $(B)2}]",
			map[string]string{"A": "$(B)", "B": "b2", "C": "$(B)b$(B)"},
		},
		{
			"an optional reference to nothing leaves the earlier value",
			`envFrom: [{configMapRef: {name: absent, optional: true}}], env: [{name: A, value: default},
				{name: A, valueFrom: {secretKeyRef: {name: secret, key: absent, optional: true}}},
				{name: B, valueFrom: {configMapKeyRef: {name: absent, key: A, optional: true}}}]`,
			map[string]string{"A": "default"},
		},
		{
			"resources are divided and rounded up",
			`resources: {requests: {cpu: 250m}, limits: {cpu: 1500m, memory: 1025Ki}}, env: [
				{name: CORES, valueFrom: {resourceFieldRef: {resource: limits.cpu}}},
				{name: MILLI, valueFrom: {resourceFieldRef: {resource: requests.cpu, divisor: 1m}}},
				{name: BYTES, valueFrom: {resourceFieldRef: {resource: requests.memory}}},
				{name: MIB, valueFrom: {resourceFieldRef: {containerName: main, resource: limits.memory, divisor: 1Mi}}},
				{name: UNSET_REQUEST, valueFrom: {resourceFieldRef: {resource: requests.ephemeral-storage}}},
				{name: UNSET_LIMIT, valueFrom: {resourceFieldRef: {resource: limits.ephemeral-storage}}}]`,
			map[string]string{"CORES": "2", "MILLI": "250", "BYTES": "1049600", "MIB": "2", "UNSET_REQUEST": "0"},
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := newFixture(t)
			f.Expect(f.env(f.pod("", tc.container))).To(Equal(tc.want))
		})
	}
}

func TestTheDownwardAPIDescribesThePodAtHome(t *testing.T) {
	f := newFixture(t)
	var entries []string
	for name, path := range map[string]string{
		"NAME": "metadata.name", "NAMESPACE": "metadata.namespace", "UID": "metadata.uid", "NODE": "spec.nodeName", "ACCOUNT": "spec.serviceAccountName",
		"LABEL": "metadata.labels['app']", "NOTE": "metadata.annotations['note']", "ABSENT": "metadata.labels['absent']",
		"IP": "status.podIP", "IPS": "status.podIPs", "HOST": "status.hostIP", "HOSTS": "status.hostIPs",
	} {
		entries = append(entries, fmt.Sprintf("{name: %s, valueFrom: {fieldRef: {fieldPath: %q}}}", name, path))
	}
	pod := f.pod("nodeName: nebula-fake, volumes: [{name: v}]",
		"volumeMounts: [{name: v, mountPath: /v, subPathExpr: $(NAME)/$(IP)}], env: ["+strings.Join(entries, ",")+"]")
	f.Expect(f.env(pod)).To(Equal(map[string]string{
		"NAME": "train", "NAMESPACE": f.namespace, "UID": string(pod.UID), "NODE": "nebula-fake", "ACCOUNT": "default",
		"LABEL": "train", "NOTE": "say \"hi\"\n", "ABSENT": "",
	}))
}

// kubeletEnv evaluates entries in one pass, as a kubelet that had both the fixture's Secret and the instance would.
func kubeletEnv(start map[string]string, entries []corev1.EnvVar) map[string]string {
	env := map[string]string{}
	maps.Copy(env, start)
	for _, v := range entries {
		switch {
		case v.ValueFrom == nil:
			env[v.Name] = expansion.Expand(v.Value, func(name string) (string, bool) { value, ok := env[name]; return value, ok })
		case v.ValueFrom.FieldRef != nil:
			env[v.Name] = "192.0.2.1"
		case v.ValueFrom.SecretKeyRef.Key == "A":
			env[v.Name] = secretValue
		}
	}
	return env
}

func randomEnv(random *rand.Rand) []corev1.EnvVar {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	entries := make([]corev1.EnvVar, random.IntN(8))
	for i := range entries {
		entries[i].Name = pick("A", "B", "C", "REF")
		switch random.IntN(5) {
		case 0:
			entries[i].ValueFrom = &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.podIP"}}
		case 1:
			entries[i].ValueFrom = &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
				LocalObjectReference: corev1.LocalObjectReference{Name: "secret"}, Key: pick("A", "absent"), Optional: new(true),
			}}
		default:
			for range 4 {
				entries[i].Value += pick("$(A)", "$(B)", "$(C)", "$(REF)", "$", "$(", ")", "x")
			}
		}
	}
	return entries
}

func TestEnvSplitBetweenHomeAndInstanceAddsUpToAKubelets(t *testing.T) {
	f := newFixture(t)
	random, aliased := rand.New(rand.NewPCG(1, 2)), 0
	pod := f.pod("", "")
	for range 1000 {
		container, start := &pod.Spec.Containers[0], map[string]string{}
		container.Env, container.EnvFrom = randomEnv(random), nil
		if random.IntN(2) == 0 {
			container.EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "secret"}}}}
			start = map[string]string{"A": secretValue, "REF": "$(A)$$"}
		}
		if len(f.Policy.Check(pod).Errors) > 0 {
			continue
		}
		manifest, err := yaml.Marshal(container)
		f.Expect(err).NotTo(HaveOccurred())

		home, deferred := f.env(pod), f.Policy.Portable(pod).Spec.Containers[0].Env
		got := kubeletEnv(home, deferred)
		f.Expect(got).To(HaveLen(len(home)+len(deferred)), "a name is defined twice:\n%s", manifest)
		f.Expect(deferred).NotTo(ContainElement(HaveField("Value", ContainSubstring(secretValue))))
		maps.DeleteFunc(got, func(name, _ string) bool { return strings.HasPrefix(name, "NEBULA_ENV_") })
		f.Expect(got).To(Equal(kubeletEnv(start, container.Env)), "%s", manifest)
		aliased += len(home) + len(deferred) - len(got)
	}
	f.Expect(aliased).To(BeNumerically(">", 100), "the cases must reach the hard part")
}
