// Package chart tests charts/nebula with Helm's own SDK.
package chart

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"helm.sh/helm/v3/pkg/action"
	helmchart "helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/cli/values"
	"helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/releaseutil"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

const (
	chartDir   = "../../charts/nebula"
	managerApp = "nebula-controller-manager"
	kubeconfig = "apiVersion: v1\nkind: Config\nclusters:\n- name: member\n"
)

// flags are what a user gives to helm.
type flags struct {
	set       []string          // --set
	setFile   map[string]string // --set-file, with each file's content
	values    string            // the content of a --values file
	namespace string
	// apiVersions are --api-versions, which stand for what a cluster serves.
	apiVersions []string
}

func set(assignments ...string) flags { return flags{set: assignments} }

// everything gives every kind of value at once.
var everything = flags{
	set: []string{
		"providers.fake.enabled=true", "providers.aws.profile=123456789012", "providers.kubernetes.clusters.7.existingSecret=seven",
		"providers.kubernetes.clusters.7.prices.gpus.h100=2.5", "providers.kubernetes.clusters.7.network=mesh",
		"forwardServiceAccountTokens=true", "priorityClassName=system-cluster-critical",
		"podLabels.team=42", "podAnnotations.scrape=true", "nodeSelector.infra=true", "serviceAccount.annotations.account=123456789012",
	},
	setFile: map[string]string{
		"providers.modal.tokenID": "ak-1", "providers.modal.tokenSecret": "as-2",
		"providers.aws.credentialsFile": "[123456789012]\n", "providers.kubernetes.clusters.east.kubeconfig": kubeconfig,
	},
	values: `
imagePullSecrets: [{name: registry}]
extraArgs: ["--metrics-bind-address=:8080"]
extraEnv: [{name: NO_PROXY, value: .svc}]
extraVolumes: [{name: ca, configMap: {name: ca}}]
extraVolumeMounts: [{name: ca, mountPath: /ca}]
resources: {limits: {memory: 1Gi}}
tolerations: [{operator: Exists}]
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions: [{key: zone, operator: In, values: [a]}]
        - matchFields: [{key: metadata.name, operator: NotIn, values: [old]}]
`,
}

// parse reads the flags with the code behind helm's command line.
func (f flags) parse(t *testing.T) map[string]any {
	t.Helper()
	g := NewWithT(t)
	dir := t.TempDir()
	write := func(name, content string) string {
		g.Expect(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600)).To(Succeed())
		return filepath.Join(dir, name)
	}
	options := values.Options{Values: f.set, ValueFiles: []string{write("values.yaml", f.values)}}
	for key, content := range f.setFile {
		options.FileValues = append(options.FileValues, key+"="+filepath.ToSlash(write(key, content)))
	}
	parsed, err := options.MergeValues(nil)
	g.Expect(err).NotTo(HaveOccurred())
	return parsed
}

func loadChart(t *testing.T) *helmchart.Chart {
	t.Helper()
	chart, err := loader.Load(chartDir)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return chart
}

// template is `helm template`.
func template(t *testing.T, chart *helmchart.Chart, f flags) (*release.Release, error) {
	t.Helper()
	install := action.NewInstall(&action.Configuration{Log: t.Logf})
	install.ReleaseName, install.Namespace = "nebula", cmp.Or(f.namespace, "nebula-system")
	install.ClientOnly, install.DryRun, install.APIVersions = true, true, f.apiVersions
	return install.Run(chart, f.parse(t))
}

// manifest is a rendered chart.
type manifest struct {
	*WithT
	*release.Release
}

func render(t *testing.T, f flags) manifest {
	t.Helper()
	return renderChart(t, loadChart(t), f)
}

func renderChart(t *testing.T, chart *helmchart.Chart, f flags) manifest {
	t.Helper()
	g := NewWithT(t)
	rendered, err := template(t, chart, f)
	g.Expect(err).NotTo(HaveOccurred())
	return manifest{g, rendered}
}

// objects returns the manifest's objects of one kind, by name. An unknown or repeated field fails the test.
func objects[T any](m manifest, kind string) map[string]T {
	found := map[string]T{}
	for _, document := range releaseutil.SplitManifests(m.Manifest) {
		var head metav1.PartialObjectMetadata
		m.Expect(yaml.Unmarshal([]byte(document), &head)).To(Succeed())
		if head.Kind == kind {
			var object T
			m.Expect(yaml.UnmarshalStrict([]byte(document), &object)).To(Succeed())
			found[head.Name] = object
		}
	}
	return found
}

func (m manifest) deployment() appsv1.Deployment {
	deployments := objects[appsv1.Deployment](m, "Deployment")
	m.Expect(deployments).To(HaveKey(managerApp))
	return deployments[managerApp]
}

func (m manifest) container() corev1.Container {
	containers := m.deployment().Spec.Template.Spec.Containers
	m.Expect(containers).To(ConsistOf(HaveField("Name", "manager")))
	return containers[0]
}

// secrets holds each Secret's keys that are not empty, by the Secret's name.
type secrets map[string]map[string]string

func (s secrets) add(secret corev1.Secret) {
	s[secret.Name] = map[string]string{}
	for key, value := range secret.Data {
		if len(value) > 0 {
			s[secret.Name][key] = string(value)
		}
	}
}

func (m manifest) secrets() secrets {
	found := secrets{}
	for _, secret := range objects[corev1.Secret](m, "Secret") {
		found.add(secret)
	}
	return found
}

func (m manifest) read(file string) string {
	content, err := os.ReadFile(file)
	m.Expect(err).NotTo(HaveOccurred())
	return strings.ReplaceAll(string(content), "\r\n", "\n")
}
