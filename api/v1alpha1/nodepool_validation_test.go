package v1alpha1_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/nebula/nebula/api/v1alpha1"
)

// poolManifest is untyped so that it can hold what a person might write and the Go type cannot.
func poolManifest(g Gomega, name, spec string) *unstructured.Unstructured {
	pool := &unstructured.Unstructured{}
	manifest := fmt.Sprintf("{apiVersion: %s, kind: NodePool, metadata: {name: %s}, spec: {%s}}", v1alpha1.GroupVersion, name, spec)
	g.Expect(yaml.Unmarshal([]byte(manifest), pool)).To(Succeed())
	return pool
}

func numbered(format string, count int) string {
	items := make([]string, count)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return "[" + strings.Join(items, ",") + "]"
}

func TestNodePoolValidation(t *testing.T) {
	const fake = "providers: [{name: fake}], "

	for _, tc := range []struct{ name, spec, refusal string }{
		{"one provider is enough", fake, ""},
		{"eight providers fit", "providers: " + numbered("{name: p%d}", 8), ""},
		{"nine do not", "providers: " + numbered("{name: p%d}", 9), "at most 8"},
		{"providers are required", "strategy: Ordered", "spec.providers: Required"},
		{"providers are not empty", "providers: []", "at least 1"},
		{"a provider is listed once", "providers: [{name: fake}, {name: fake}]", "only once"},
		{"a provider's name is lower case", "providers: [{name: AWS}]", "spec.providers[0].name"},
		{"a region is not empty", `providers: [{name: fake, regions: [""]}]`, "regions[0]"},
		{"Weighted takes weights", "strategy: Weighted, providers: [{name: a, weight: 1}, {name: b, weight: 3}]", ""},
		{"Weighted needs every weight", "strategy: Weighted, providers: [{name: a, weight: 1}, {name: b}]", "a weight on every provider"},
		{"local in first place needs none", "strategy: Weighted, providers: [{name: local}, {name: b, weight: 1}]", ""},
		{"local elsewhere does", "strategy: Weighted, providers: [{name: b, weight: 1}, {name: local}]", "a weight on every provider"},
		{"dollars are whole or quoted", fake + `limits: {instances: 0, gpus: 8, hourlyCost: 50, maxInstancePrice: "12.50"}`, ""},
		{"dollars are not negative", fake + "limits: {hourlyCost: -1}", "US dollars"},
		{"dollars have no unit", fake + "limits: {hourlyCost: 5k}", "US dollars"},
		{"dollars do not overflow", fake + "limits: {hourlyCost: 4294967297}", "below a billion"},
		{"a count is not negative", fake + "limits: {gpus: -1}", "limits.gpus"},
		{"a budget has an amount and a period", fake + "budget: {amount: 1000, period: Week, onExhaustion: Stop}", ""},
		{"a period is required", fake + "budget: {amount: 1000}", "period: Required"},
		{"a period is known", fake + "budget: {amount: 1000, period: Year}", "Month"},
		{"a weight is positive", "providers: [{name: a, weight: 0}]", "weight"},
		{"a strategy is known", fake + "strategy: Cheapest", "LowestPrice"},
		{"Spot may come first", fake + "capacityTypes: [Spot, OnDemand]", ""},
		{"a capacity type is listed once", fake + "capacityTypes: [Spot, Spot]", "only once"},
		{"a capacity type is known", fake + "capacityTypes: [Reserved]", "OnDemand"},
		{"durations have several units", fake + "failover: {blocklistTTL: 1m30s, capacityTimeout: 1.5h}", ""},
		{"durations reach their bounds", fake + "failover: {blocklistTTL: 1s, capacityTimeout: 24h0m0s}", ""},
		{"a duration has a unit", fake + `failover: {blocklistTTL: "30"}`, "from 1s to 24h"},
		{"a duration has no days", fake + "failover: {capacityTimeout: 1d}", "from 1s to 24h"},
		{"a duration is not too short", fake + "failover: {blocklistTTL: 999ms}", "from 1s to 24h"},
		{"a duration is not too long", fake + "failover: {capacityTimeout: 25h}", "from 1s to 24h"},
		{"a duration does not overflow", fake + "failover: {capacityTimeout: 99999999999999h}", "from 1s to 24h"},
		{"an empty egress is open", fake + "egress: {}", ""},
		{"every kind of target", fake + `egress: {mode: Allowlist, targets: [192.0.2.0/24, 192.0.2.1, "2001:db8::/32", Example.com, "*.example.com"]}`, ""},
		{"64 targets fit", fake + "egress: {mode: Allowlist, targets: " + numbered("h%d.example.com", 64) + "}", ""},
		{"65 do not", fake + "egress: {mode: Allowlist, targets: " + numbered("h%d.example.com", 65) + "}", "at most 64"},
		{"Allowlist needs targets", fake + "egress: {mode: Allowlist}", "needs targets"},
		{"targets need Allowlist", fake + "egress: {targets: [example.com]}", "no other mode"},
		{"a target has no scheme", fake + `egress: {mode: Allowlist, targets: ["https://example.com"]}`, "no scheme or port"},
		{"a target has no port", fake + `egress: {mode: Allowlist, targets: ["example.com:443"]}`, "no scheme or port"},
		{"a mistyped address is no domain", fake + "egress: {mode: Allowlist, targets: [192.0.2.256]}", "must be a CIDR"},
		{"a selector takes labels", fake + "namespaceSelector: {matchLabels: {team: ml}}", ""},
		{"a selector takes expressions", fake + "namespaceSelector: {matchExpressions: [{key: a, operator: In, values: [b]}, {key: c, operator: Exists}]}", ""},
		{"a selector's operator is known", fake + "namespaceSelector: {matchExpressions: [{key: a, operator: in, values: [b]}]}", "In or NotIn"},
		{"In needs values", fake + "namespaceSelector: {matchExpressions: [{key: a, operator: In}]}", "In or NotIn"},
		{"Exists takes none", fake + "namespaceSelector: {matchExpressions: [{key: a, operator: Exists, values: [b]}]}", "In or NotIn"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			g := NewWithT(t)
			err := cluster.Create(t.Context(), poolManifest(g, "pool", tc.spec), client.DryRunAll)
			if tc.refusal == "" {
				g.Expect(err).NotTo(HaveOccurred())
			} else {
				g.Expect(err).To(MatchError(ContainSubstring(tc.refusal)))
			}
		})
	}

	t.Run("the name fits in a label", func(t *testing.T) {
		g := NewWithT(t)
		g.Expect(cluster.Create(t.Context(), poolManifest(g, strings.Repeat("a", 63), fake))).To(Succeed())
		g.Expect(cluster.Create(t.Context(), poolManifest(g, strings.Repeat("a", 64), fake))).To(MatchError(ContainSubstring("at most 63")))
	})

	t.Run("defaults are filled in and survive a typed update", func(t *testing.T) {
		g := NewWithT(t)
		g.Expect(cluster.Create(t.Context(), poolManifest(g, "defaults", fake))).To(Succeed())
		var pool v1alpha1.NodePool
		g.Expect(cluster.Get(t.Context(), client.ObjectKey{Name: "defaults"}, &pool)).To(Succeed())
		g.Expect(cluster.Update(t.Context(), &pool)).To(Succeed())
		g.Expect(pool.Spec).To(Equal(v1alpha1.NodePoolSpec{
			Providers:     []v1alpha1.PoolProvider{{Name: "fake"}},
			CapacityTypes: []v1alpha1.CapacityType{v1alpha1.CapacityOnDemand, v1alpha1.CapacitySpot},
			Strategy:      v1alpha1.StrategyOrdered,
			Failover: v1alpha1.Failover{
				BlocklistTTL:    &metav1.Duration{Duration: 30 * time.Second},
				CapacityTimeout: &metav1.Duration{Duration: 2 * time.Minute},
			},
		}))
	})
}
