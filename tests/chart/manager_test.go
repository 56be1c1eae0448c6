package chart

import (
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"sigs.k8s.io/yaml"
)

var selector = map[string]string{"control-plane": "controller-manager", "app.kubernetes.io/name": "nebula"}

func TestSelectorsNeverChange(t *testing.T) {
	chart := loadChart(t)
	chart.Metadata.Version, chart.Metadata.AppVersion = "9.9.9+build.1", "9.9.9+build.1"
	m := renderChart(t, chart, everything)
	m.Expect(m.deployment().Spec.Selector.MatchLabels).To(Equal(selector))
	m.Expect(m.deployment().Spec.Template.Spec.TopologySpreadConstraints).To(ConsistOf(HaveField("LabelSelector.MatchLabels", selector)))
	m.Expect(objects[corev1.Service](m, "Service")["nebula-webhook-service"].Spec.Selector).To(Equal(selector))
	m.Expect(objects[policyv1.PodDisruptionBudget](m, "PodDisruptionBudget")[managerApp].Spec.Selector.MatchLabels).To(Equal(selector))
	m.Expect(m.deployment().Labels).To(HaveKeyWithValue("helm.sh/chart", "nebula-9.9.9_build.1"))
}

func TestTheImageIsNamedAsTyped(t *testing.T) {
	digest := "sha256:" + strings.Repeat("a", 64)
	for want, given := range map[string]flags{
		"localhost/nebula:" + loadChart(t).AppVersion(): {},

		"localhost/nebula:123":            set("image.tag=123"),
		"localhost/nebula:0":              set("image.tag=0"),
		"localhost/nebula:0123":           set("image.tag=0123"),
		"localhost/nebula:1.10":           set("image.tag=1.10"),
		"localhost/nebula:20260101120000": {values: "image: {tag: 20260101120000}"},
		"localhost:5000/a/b:v1":           set("image.repository=localhost:5000/a/b,image.tag=v1"),
		"localhost/nebula@" + digest:      set("image.tag=v1,image.digest=" + digest),
	} {
		m := render(t, given)
		m.Expect(m.container().Image).To(Equal(want))
	}
}

func TestValuesBecomeFlags(t *testing.T) {
	m := render(t, set("kubelet.auth=false,forwardServiceAccountTokens=true,logLevel=debug",
		"timeouts.bind=90s,timeouts.start=1h30m,sweepInterval=500ms", "extraArgs[0]=--odd=a: #b"))
	m.Expect(m.container().Args).To(Equal([]string{
		"--release-name=nebula", "--leader-elect", "--bind-timeout=90s", "--cluster-domain=cluster.local", "--forward-service-account-tokens=true",
		"--kubelet-auth=false", "--start-timeout=1h30m", "--sweep-interval=500ms", "--zap-log-level=debug",
		"--metrics-secure-bind-address=:8443", "--odd=a: #b",
	}))
}

func TestTheManagerNeverFitsAVirtualNode(t *testing.T) {
	for _, given := range []flags{{}, everything, {values: "affinity: {nodeAffinity: {}, podAntiAffinity: {}}"}} {
		m := render(t, given)
		required := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: m.deployment().Spec.Template.Spec})
		// Each of these nodes satisfies one of the terms in `everything`.
		for name, zone := range map[string]string{"old": "a", "new": "b"} {
			node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"infra": "true", "zone": zone}}}
			m.Expect(required.Match(node)).To(BeTrue())
			node.Labels["nebula.inftyai.com/provider"] = "fake"
			m.Expect(required.Match(node)).To(BeFalse())
		}
	}
}

func TestAnUpdateKeepsEveryReplicaAndADrainCanTakeOne(t *testing.T) {
	m := render(t, set("replicaCount=1"))
	m.Expect(m.deployment().Spec.Strategy.RollingUpdate.MaxUnavailable.String()).To(Equal("0"))
	m.Expect(m.container().Lifecycle.PreStop.Sleep.Seconds).To(BeNumerically("<", *m.deployment().Spec.Template.Spec.TerminationGracePeriodSeconds))
	budget := objects[policyv1.PodDisruptionBudget](m, "PodDisruptionBudget")[managerApp].Spec
	m.Expect(budget.MaxUnavailable.String()).To(Equal("1"))
	m.Expect(budget.MinAvailable).To(BeNil())

	m.Expect(render(t, set("replicaCount=0")).deployment().Spec.Replicas).To(HaveValue(BeZero()))
	m.Expect(render(t, set("podDisruptionBudget.enabled=false")).Manifest).NotTo(ContainSubstring("kind: PodDisruptionBudget"))
}

func TestClusterWideRightsAreNarrow(t *testing.T) {
	verbs := func(m manifest, resource string) []string {
		var verbs []string
		for _, rule := range objects[rbacv1.ClusterRole](m, "ClusterRole")["nebula-manager"].Rules {
			m.Expect(slices.Concat(rule.APIGroups, rule.Resources, rule.Verbs)).NotTo(ContainElement("*"))
			if slices.Contains(rule.Resources, resource) {
				verbs = append(verbs, rule.Verbs...)
			}
		}
		return verbs
	}
	m := render(t, flags{})
	m.Expect(verbs(m, "secrets")).NotTo(ContainElement(BeElementOf("list", "watch")))
	m.Expect(verbs(m, "serviceaccounts/token")).To(BeEmpty())
	m.Expect(verbs(render(t, set("forwardServiceAccountTokens=true")), "serviceaccounts/token")).To(ConsistOf("create"))
}

func TestCRDsAreTheGeneratedOnes(t *testing.T) {
	m := render(t, flags{})
	kept, dropped := definitions(m), definitions(render(t, set("crds.keep=false")))
	m.Expect(kept).To(HaveKey("nodepools.nebula.inftyai.com"))
	for _, file := range m.Chart.Files {
		if !strings.HasPrefix(file.Name, "files/crds/") {
			continue
		}
		var generated apiextensionsv1.CustomResourceDefinition
		m.Expect(yaml.UnmarshalStrict(file.Data, &generated)).To(Succeed())
		m.Expect(kept[generated.Name].Spec).To(Equal(generated.Spec))
		m.Expect(kept[generated.Name].Annotations).To(HaveKeyWithValue("helm.sh/resource-policy", "keep"))
		m.Expect(dropped[generated.Name].Annotations).To(Equal(generated.Annotations))
	}
	m.Expect(definitions(render(t, set("crds.enabled=false")))).To(BeEmpty())
}
