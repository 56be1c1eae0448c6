package v1alpha1_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/nebula/nebula/api/v1alpha1"
)

func TestSandboxValidation(t *testing.T) {

	// Manifests are sent as written, since Go's types cannot hold most of the mistakes.
	create := func(t *testing.T, name, spec string) (*v1alpha1.Sandbox, error) {
		manifest := &unstructured.Unstructured{}
		NewWithT(t).Expect(yaml.Unmarshal(fmt.Appendf(nil,
			"{apiVersion: %s, kind: Sandbox, metadata: {namespace: default, name: %q}, spec: {%s}}",
			v1alpha1.GroupVersion, name, spec), manifest)).To(Succeed())
		if err := cluster.Create(t.Context(), manifest); err != nil {
			return nil, err
		}
		sandbox := &v1alpha1.Sandbox{}
		NewWithT(t).Expect(cluster.Get(t.Context(), client.ObjectKeyFromObject(manifest), sandbox)).To(Succeed())
		return sandbox, nil
	}
	expect := func(t *testing.T, err error, refusal string) {
		t.Helper()
		if refusal == "" {
			NewWithT(t).Expect(err).NotTo(HaveOccurred())
		} else {
			NewWithT(t).Expect(err).To(MatchError(ContainSubstring(refusal)))
		}
	}
	const (
		pool      = "nodePoolRef: gpu, "
		immutable = "cannot be changed; create a new Sandbox"
		disk      = pool + "disks: [{name: home, size: 1Gi, mountPath: /root}]"
		web       = pool + "ports: [{port: 80}], "
		full      = pool + "acceleratorType: h100, ttl: 1h, env: [{name: A, value: b}], resources: {limits: {nvidia.com/gpu: 2}, requests: {cpu: 500m}}"
	)

	for i, tc := range []struct{ name, spec, refusal string }{
		{"a pool is enough", pool, ""},
		{"every field is accepted", full, ""},
		{"no pool", "image: busybox", "spec.nodePoolRef: Required"},
		{"an empty pool", `nodePoolRef: ""`, "name of a NodePool"},
		{"a pool that is no name", "nodePoolRef: My Pool", "name of a NodePool"},
		{"a pool too long for a label", "nodePoolRef: " + strings.Repeat("p", 64), "63"},
		{"an image with a space", pool + `image: "ubuntu "`, "no spaces"},
		{"a GPU limit with no type", pool + "resources: {limits: {nvidia.com/gpu: 1}}", "needs an acceleratorType"},
		{"a GPU request with no type", pool + `resources: {requests: {nvidia.com/gpu: "2"}}`, "needs an acceleratorType"},
		{"zero GPUs need no type", pool + `resources: {limits: {nvidia.com/gpu: 0}, requests: {nvidia.com/gpu: "0"}}`, ""},
		{"a count inside the type", pool + `acceleratorType: "H100:8"`, "the count goes in"},
		{"a ttl in days", pool + "ttl: 2d", "such as 90m"},
		{"a zero ttl", pool + "ttl: 0s", "1s or more"},
		{"a negative ttl", pool + "ttl: -1h", "1s or more"},
		{"a ttl with no unit", pool + "ttl: 60", "spec.ttl"},
		{"a ttl beyond Go's range", pool + "ttl: 9999999h", "spec.ttl"},
		{"a limit that Go cannot decode", pool + `resources: {limits: {cpu: "1e1.5"}}`, "must be a quantity"},
		{"a request that Go cannot decode", pool + `resources: {requests: {cpu: "1e1.5"}}`, "must be a quantity"},
		{"a divisor that Go cannot decode", pool + `env: [{name: A, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: "1e1.5"}}}]`, "one unit"},
		{"an idleTimeout", pool + "idleTimeout: 30m", ""},
		{"an idleTimeout in days", pool + "idleTimeout: 1d", "such as 30m"},
		{"ports, named or not", pool + "ports: [{port: 80}, {port: 81}, {name: web, port: 82}]", ""},
		{"a port twice", pool + "ports: [{port: 80}, {port: 80}]", "Duplicate"},
		{"a port's name twice", pool + "ports: [{name: a, port: 80}, {name: a, port: 81}]", "same name"},
		{"a port out of range", pool + "ports: [{port: 65536}]", "65535"},
		{"a prefix", web + "expose: notebook", ""},
		{"a host", web + "expose: notebook.example.com", ""},
		{"a URL for a host", web + `expose: "https://a.example.com"`, "no scheme"},
		{"a wildcard", web + `expose: "*.example.com"`, "wildcard"},
		{"an address for a host", web + "expose: 192.0.2.1", "IP address"},
		{"nothing to expose", pool + "expose: notebook", "list one"},
		{"a divisor", pool + "env: [{name: A, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1m}}}]", ""},
	} {
		t.Run("create/"+tc.name, func(t *testing.T) {
			_, err := create(t, fmt.Sprint("create-", i), tc.spec)
			expect(t, err, tc.refusal)
		})
	}

	for i, tc := range []struct {
		name, spec     string
		phase          v1alpha1.SandboxPhase
		patch, refusal string
	}{
		{"a ttl can be extended", full, v1alpha1.SandboxReady, `{"ttl":"8h"}`, ""},
		{"a ttl can be removed", full, v1alpha1.SandboxReady, `{"ttl":null}`, ""},
		{"a ttl can be added", pool, v1alpha1.SandboxReady, `{"ttl":"1h"}`, ""},
		{"not after expiry", full, v1alpha1.SandboxExpired, `{"ttl":"8h"}`, "has ended"},
		{"empty is the same as absent", pool, v1alpha1.SandboxExpired, `{"env":[],"resources":{"limits":{}}}`, ""},
		{"what surrounds the machine", disk, v1alpha1.SandboxReady, `{"suspend":true,"idleTimeout":"1h","ports":[{"port":80}],"expose":"a"}`, ""},
		{"resumed", pool + "suspend: true", v1alpha1.SandboxSuspended, `{"suspend":null}`, ""},
		{"not resumed after expiry", pool + "suspend: true", v1alpha1.SandboxExpired, `{"suspend":false}`, "cannot be resumed"},
		{"disk added", pool, v1alpha1.SandboxReady, `{"disks":[{"name":"home","size":"1Gi","mountPath":"/root"}]}`, "disks cannot"},
		{"disk resized", disk, v1alpha1.SandboxReady, `{"disks":[{"name":"home","size":"2Gi","mountPath":"/root"}]}`, "disks cannot"},
		{"disk removed", disk, v1alpha1.SandboxReady, `{"disks":null}`, "disks cannot"},
		{"pool", full, v1alpha1.SandboxPending, `{"nodePoolRef":"other"}`, immutable},
		{"image", full, v1alpha1.SandboxPending, `{"image":"busybox"}`, immutable},
		{"type added", pool, v1alpha1.SandboxPending, `{"acceleratorType":"T4"}`, immutable},
		{"env changed", full, v1alpha1.SandboxPending, `{"env":[{"name":"A","value":"c"}]}`, immutable},
		{"env removed", full, v1alpha1.SandboxPending, `{"env":null}`, immutable},
		{"limit changed", full, v1alpha1.SandboxPending, `{"resources":{"limits":{"nvidia.com/gpu":4}}}`, immutable},
		{"request swapped", full, v1alpha1.SandboxPending, `{"resources":{"requests":{"cpu":null,"memory":"1Gi"}}}`, immutable},
		{"resources added", pool, v1alpha1.SandboxPending, `{"resources":{"limits":{"cpu":1}}}`, immutable},
		{"resources removed", full, v1alpha1.SandboxPending, `{"resources":null}`, immutable},
	} {
		t.Run("update/"+tc.name, func(t *testing.T) {
			g := NewWithT(t)
			sandbox, err := create(t, fmt.Sprint("update-", i), tc.spec)
			g.Expect(err).NotTo(HaveOccurred())
			sandbox.Status.Phase = tc.phase
			g.Expect(cluster.Status().Update(t.Context(), sandbox)).To(Succeed())
			expect(t, cluster.Patch(t.Context(), sandbox, client.RawPatch(types.MergePatchType, []byte(`{"spec":`+tc.patch+`}`))), tc.refusal)
		})
	}

	t.Run("the name must fit in a label", func(t *testing.T) {
		_, err := create(t, strings.Repeat("n", 63), pool)
		expect(t, err, "")
		_, err = create(t, strings.Repeat("n", 64), pool)
		expect(t, err, "at most 63 characters")
		_, err = create(t, "no.service", web)
		expect(t, err, "have no dots")
	})

	t.Run("sshKeys", func(t *testing.T) { testSSHKeyValidation(t, cluster) })
	t.Run("SandboxSet", func(t *testing.T) { testSandboxSetValidation(t, cluster) })

	t.Run("a Go client, which writes numbers as strings, can extend the ttl", func(t *testing.T) {
		g := NewWithT(t)
		sandbox, err := create(t, "typed", full)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(sandbox.Spec.Image).To(Equal("ubuntu:24.04"))
		sandbox.Spec.TTL = &metav1.Duration{Duration: 2 * time.Hour}
		g.Expect(cluster.Update(t.Context(), sandbox)).To(Succeed())
	})
}
