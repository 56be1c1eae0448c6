package chart

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"helm.sh/helm/v3/pkg/action"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// namespace would be a number if a template left it unquoted.
const namespace = "2026"

// cluster is a real API server, with no manager behind the webhooks.
type cluster struct {
	client.Client
	helm   *action.Configuration
	config *rest.Config
}

func startCluster(t *testing.T) cluster {
	t.Helper()
	g := NewWithT(t)
	env := &envtest.Environment{UseExistingCluster: new(false), ControlPlaneStartTimeout: 2 * time.Minute}
	// Resolves a Service by its endpoints, of which there are none, so that no webhook call leaves the machine.
	env.ControlPlane.GetAPIServer().Configure().Set("enable-aggregator-routing", "true")
	config, err := env.Start()
	g.Expect(err).NotTo(HaveOccurred(), "is KUBEBUILDER_ASSETS set?")
	t.Cleanup(func() { g.Expect(env.Stop()).To(Succeed()) })

	c := cluster{helm: &action.Configuration{}, config: config}
	c.Client, err = client.New(config, client.Options{})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(c.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: namespace, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}})).To(Succeed())

	path := filepath.Join(t.TempDir(), "kubeconfig")
	g.Expect(os.WriteFile(path, env.KubeConfig, 0o600)).To(Succeed())
	access := &genericclioptions.ConfigFlags{KubeConfig: &path, Namespace: new(namespace), CacheDir: new(t.TempDir())}
	g.Expect(c.helm.Init(access, namespace, "secret", func(string, ...any) {})).To(Succeed())
	return c
}

func (c cluster) upgrade(t *testing.T, f flags, reuseValues bool) {
	t.Helper()
	upgrade := action.NewUpgrade(c.helm)
	upgrade.Namespace, upgrade.ReuseValues = namespace, reuseValues
	NewWithT(t).Expect(upgrade.Run("gpus", loadChart(t), f.parse(t))).Error().NotTo(HaveOccurred())
}

func (c cluster) providerSecrets(t *testing.T) secrets {
	t.Helper()
	var list corev1.SecretList
	NewWithT(t).Expect(c.List(t.Context(), &list, client.HasLabels{"nebula.inftyai.com/provider"})).To(Succeed())
	found := secrets{}
	for _, secret := range list.Items {
		found.add(secret)
	}
	return found
}

// The steps share one release, and follow its life in order.
func TestAReleaseOnARealAPIServer(t *testing.T) {
	g := NewWithT(t)
	c := startCluster(t)
	install := action.NewInstall(c.helm)
	install.ReleaseName, install.Namespace = "gpus", namespace
	g.Expect(install.Run(loadChart(t), everything.parse(t))).Error().NotTo(HaveOccurred())
	installed := render(t, everything).secrets()
	g.Expect(c.providerSecrets(t)).To(Equal(installed))

	t.Run("the manager passes restricted Pod Security", c.checkPodSecurity)
	t.Run("our outage blocks only opted-in Pods outside system namespaces", c.checkWebhookScope)
	t.Run("only a reader gets the metrics", c.checkMetrics)

	c.upgrade(t, set("image.tag=1"), true)
	g.Expect(c.providerSecrets(t)).To(Equal(installed), "after --reuse-values")

	c.upgrade(t, set("image.tag=2"), false)
	g.Expect(c.providerSecrets(t)).To(Equal(installed), "after an upgrade without the original flags")

	g.Expect(action.NewRollback(c.helm).Run("gpus")).To(Succeed())
	g.Expect(c.providerSecrets(t)).To(Equal(installed), "after rolling that back")

	c.upgrade(t, set("providers.kubernetes.clusters.east.existingSecret=mine"), false)
	g.Expect(c.providerSecrets(t)["nebula-kubernetes-cluster-east"]).To(Equal(map[string]string{"enabled": "true", "existingSecret": "mine"}),
		"a kept Secret must lose its old kubeconfig")

	uninstall := action.NewUninstall(c.helm)
	uninstall.DisableHooks = true // There is no kubelet to run it; the end-to-end suite does.
	g.Expect(uninstall.Run("gpus")).Error().NotTo(HaveOccurred())
	crd := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"}}
	g.Expect(c.Get(t.Context(), client.ObjectKey{Name: "nodepools.nebula.inftyai.com"}, crd)).To(Succeed())
	g.Expect(crd.DeletionTimestamp).To(BeNil())
}

func (c cluster) checkPodSecurity(t *testing.T) {
	g := NewWithT(t)
	var deployment appsv1.Deployment
	g.Expect(c.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: managerApp}, &deployment)).To(Succeed())
	pod := &corev1.Pod{ObjectMeta: deployment.Spec.Template.ObjectMeta, Spec: deployment.Spec.Template.Spec}
	pod.Namespace, pod.Name = namespace, "manager"
	g.Expect(pod.Spec.Containers[0].SecurityContext.ReadOnlyRootFilesystem).To(HaveValue(BeTrue()))
	g.Expect(c.Create(t.Context(), pod.DeepCopy(), client.DryRunAll)).To(Succeed())

	pod.Spec.SecurityContext = nil
	g.Expect(c.Create(t.Context(), pod, client.DryRunAll)).To(MatchError(ContainSubstring("violates PodSecurity")), "the policy must be in force")
}

func (c cluster) checkWebhookScope(t *testing.T) {
	g := NewWithT(t)
	create := func(namespace, enabled string) error {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "work"},
			// The manager's own Pod, because it is allowed in every namespace here.
			Spec: render(t, flags{}).deployment().Spec.Template.Spec,
		}
		if enabled != "" {
			pod.Labels = map[string]string{"nebula.inftyai.com/enabled": enabled}
		}
		return c.Create(t.Context(), pod, client.DryRunAll)
	}
	g.Eventually(create, time.Minute).WithArguments("default", "true").
		Should(MatchError(ContainSubstring(`failed calling webhook "mutate-pod.nebula.inftyai.com"`)))
	g.Expect(create("default", "")).To(Succeed())
	g.Expect(create("default", "false")).To(Succeed())
	for _, system := range []string{"kube-system", "kube-public", "kube-node-lease", namespace} {
		g.Expect(create(system, "true")).To(Succeed(), system)
	}
}

func TestPodWebhooksFailClosedAndSeeOtherWebhooksChanges(t *testing.T) {
	m := render(t, flags{})
	mutating := objects[admissionv1.MutatingWebhookConfiguration](m, "MutatingWebhookConfiguration")["nebula-mutating-webhook-configuration"].Webhooks[0]
	validating := objects[admissionv1.ValidatingWebhookConfiguration](m, "ValidatingWebhookConfiguration")["nebula-validating-webhook-configuration"].Webhooks[0]
	m.Expect(mutating.ReinvocationPolicy).To(HaveValue(Equal(admissionv1.IfNeededReinvocationPolicy)))
	m.Expect(mutating.ClientConfig.Service.Path).To(HaveValue(Equal("/mutate-pod")))
	m.Expect(validating.ClientConfig.Service.Path).To(HaveValue(Equal("/validate-pod")))
	m.Expect(validating.FailurePolicy).To(HaveValue(Equal(admissionv1.Fail)))
	m.Expect(validating.Rules).To(Equal(mutating.Rules))
	m.Expect(validating.ObjectSelector).To(Equal(mutating.ObjectSelector))
	m.Expect(validating.NamespaceSelector).To(Equal(mutating.NamespaceSelector))
}
