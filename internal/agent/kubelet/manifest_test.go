package kubelet

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/nebula/nebula/internal/agent/wire"
	"github.com/nebula/nebula/internal/expansion"
)

var here = place{address: "10.0.0.7", volumes: "/memory"}

func parse[T any](g *WithT, text string) (value T) {
	g.Expect(yaml.UnmarshalStrict([]byte(text), &value)).To(Succeed())
	return value
}

func workload(g *WithT, spec string) wire.Workload {
	pod := &corev1.Pod{Spec: parse[corev1.PodSpec](g, spec)}
	pod.Namespace, pod.Name, pod.UID = "tenant", "trainer", "uid"
	return wire.Workload{Pod: pod}
}

func translate(g *WithT, w wire.Workload) *corev1.Pod {
	before := w.Pod.DeepCopy()
	pod, err := staticPod(w, here)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(w.Pod).To(BeComparableTo(before))
	return pod
}

func TestAPodIsTranslatedForAKubeletOnItsOwn(t *testing.T) {
	g := NewWithT(t)
	w := workload(g, `
hostname: worker
securityContext: {sysctls: [{name: net.ipv4.tcp_syncookies, value: "1"}, {name: kernel.shm_rmid_forced, value: "1"}]}
volumes: [{name: secret, secret: {secretName: at-home}}, {name: shm, emptyDir: {medium: Memory}}]
containers:
- name: main
  env: [{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}, {name: URL, value: "$(IP)/$(PRICE)"}]
  ports: [{name: web, containerPort: 80}]
  livenessProbe: {tcpSocket: {port: web}}
  lifecycle: {preStop: {httpGet: {host: example.test, port: web}}}
  resources: {requests: {cpu: "4", memory: 16Gi}, limits: {memory: 16Gi, nvidia.com/gpu: "1"}}
  volumeMounts: [{name: secret, mountPath: /secret}, {name: shm, mountPath: /dev/shm}]`)
	w.Env = map[string][]wire.EnvVar{"main": {{Name: "PRICE", Value: []byte("$(5)")}}}

	g.Expect(translate(g, w).Spec).To(BeComparableTo(parse[corev1.PodSpec](g, `
hostNetwork: true
hostAliases: [{ip: 10.0.0.7, hostnames: [worker]}]
securityContext: {sysctls: [{name: kernel.shm_rmid_forced, value: "1"}]}
volumes: [{name: secret, hostPath: {path: /memory/secret}}, {name: shm, emptyDir: {medium: Memory}}]
containers:
- name: main
  env:
  - {name: PRICE, value: $$(5)}
  - {name: IP, value: 10.0.0.7}
  - {name: URL, value: "$(IP)/$(PRICE)"}
  - {name: NVIDIA_VISIBLE_DEVICES, value: "0"}
  livenessProbe: {tcpSocket: {host: 10.0.0.7, port: 80}}
  lifecycle: {preStop: {httpGet: {host: example.test, port: 80}}}
  resources: {requests: {memory: "0"}, limits: {memory: 16Gi}}
  securityContext: {capabilities: {drop: [NET_RAW]}}
  volumeMounts: [{name: secret, mountPath: /secret, readOnly: true}, {name: shm, mountPath: /dev/shm}]`)))
}

func TestGPUsReachOnlyTheContainersThatAskForThem(t *testing.T) {
	const one, two = `resources: {limits: {nvidia.com/gpu: "1"}}`, `resources: {limits: {nvidia.com/gpu: "2"}}`
	for name, test := range map[string]struct {
		spec     string
		promised int64
		want     []string
	}{
		"no GPU":           {spec: `containers: [{name: a}]`, want: []string{"void"}},
		"the tenant's own": {spec: `containers: [{name: a, env: [{name: NVIDIA_VISIBLE_DEVICES, value: all}]}]`, want: []string{"void"}},
		"a type alone":     {`{initContainers: [{name: i}], containers: [{name: a}, {name: b}]}`, 1, []string{"void", "0", "void"}},
		"side by side":     {`containers: [{name: a}, {name: b, ` + two + `}, {name: c, ` + one + `}]`, 3, []string{"void", "0,1", "2"}},
		"an init container gives its GPUs back, a sidecar does not": {
			`{initContainers: [{name: s, restartPolicy: Always, ` + one + `}, {name: i, ` + two + `}], containers: [{name: a, ` + one + `}]}`,
			3, []string{"0", "1,2", "1"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			w := workload(g, test.spec)
			w.GPUs = test.promised
			var got []string
			for c := range containers(translate(g, w)) {
				g.Expect(c.Resources.Limits).To(BeEmpty())
				g.Expect(c.Env).To(ConsistOf(HaveField("Name", envGPUs)))
				got = append(got, c.Env[0].Value)
			}
			g.Expect(got).To(Equal(test.want))
			g.Expect(gpusInUse(translate(g, w))).To(BeEquivalentTo(test.promised))
		})
	}
}

func TestAReadOnlyVolumeHasTheMountPointsInsideIt(t *testing.T) {
	g := NewWithT(t)
	pod := translate(g, workload(g, `
volumes: [{name: config, configMap: {}}, {name: tls, secret: {}}, {name: scratch, emptyDir: {}}, {name: host, hostPath: {path: /opt}}]
initContainers:
- {name: part, volumeMounts: [{name: config, mountPath: /app, subPath: a}, {name: tls, mountPath: /app/tls}]}
containers:
- name: main
  volumeMounts:
  - {name: config, mountPath: /etc/app/}
  - {name: tls, mountPath: etc/app/deep/tls}
  - {name: scratch, mountPath: /etc/app/../apple}
  - {name: tls, mountPath: /etc/apple/tls}
  - {name: host, mountPath: /opt}
  - {name: tls, mountPath: /opt/tls}`))
	g.Expect(nestedMountPoints(pod, here.volumes)).To(ConsistOf("/memory/config/deep/tls"))
}

func TestOnlyAContainerThatAsksKeepsRawSockets(t *testing.T) {
	for context, kept := range map[string]bool{
		`{}`: false, `{capabilities: {add: [CHOWN]}}`: false, `{privileged: false}`: false,
		`{privileged: true}`: true, `{capabilities: {add: [net_raw]}}`: true, `{capabilities: {add: [ALL]}}`: true,
	} {
		g := NewWithT(t)
		got := translate(g, workload(g, `containers: [{name: a, securityContext: `+context+`}]`)).Spec.Containers[0].SecurityContext
		g.Expect(got.Capabilities == nil || len(got.Capabilities.Drop) == 0).To(Equal(kept), context)
	}
}

func TestWhatCannotRunIsRefusedWithoutQuotingSecrets(t *testing.T) {
	for want, test := range map[string]struct{ spec, value string }{
		"no containers":          {spec: `{}`},
		"remove hostUsers":       {spec: `{hostUsers: false, containers: [{name: a}]}`},
		`volume "v" must be`:     {spec: `{volumes: [{name: v, nfs: {server: s, path: /}}], containers: [{name: a}]}`},
		"must be a DNS label":    {spec: `{volumes: [{name: ../v, secret: {}}], containers: [{name: a}]}`},
		"instance cannot read":   {spec: `containers: [{name: a, env: [{name: V, valueFrom: {secretKeyRef: {key: k}}}]}]`},
		"TOKEN is not text":      {`containers: [{name: a}]`, "hush\xff"},
		"mount binary data as a": {`containers: [{name: a}]`, "hush\x00"},
	} {
		g := NewWithT(t)
		w := workload(g, test.spec)
		w.Env = map[string][]wire.EnvVar{"a": {{Name: "TOKEN", Value: []byte(test.value)}}}
		g.Expect(staticPod(w, here)).Error().To(MatchError(And(ContainSubstring(want), Not(ContainSubstring("hush")))))
	}
}

func TestSealingGrantsTheGraceAndKeepsSleepHooksValid(t *testing.T) {
	g := NewWithT(t)
	pod := translate(g, workload(g, `{terminationGracePeriodSeconds: 20, containers: [{name: a}]}`))
	g.Expect(sealed(pod, time.Minute).Spec.TerminationGracePeriodSeconds).To(HaveValue(BeNumerically(">=", 60)))
	g.Expect(sealed(pod, 0).Spec.TerminationGracePeriodSeconds).To(HaveValue(BeEquivalentTo(20)))
}

func TestOnlyTheGatesThatAPodNeedsAreNamed(t *testing.T) {
	g := NewWithT(t)
	g.Expect(featureGates(workload(g, `initContainers: [{name: s, restartPolicy: Always}]`).Pod)).To(BeEmpty())
	g.Expect(featureGates(workload(g, `{volumes: [{name: v, image: {}}], containers: [{name: a, restartPolicy: Always}]}`).Pod)).
		To(Equal(map[string]bool{"ImageVolume": true, "ContainerRestartRules": true}))
}

func FuzzAFinalVariableSurvivesTheKubeletsExpansion(f *testing.F) {
	f.Add("$(OTHER) $$ $")
	f.Fuzz(func(t *testing.T, value string) {
		var c corev1.Container
		if setEnv(&c, []wire.EnvVar{{Name: "V", Value: []byte(value)}}, "") == nil {
			NewWithT(t).Expect(expansion.Expand(c.Env[0].Value, func(string) (string, bool) { return "other", true })).To(Equal(value))
		}
	})
}
