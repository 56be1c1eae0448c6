//go:build e2e

package daytwo

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/gomega"
	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/internal/uninstall"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/tests/cluster"
)

// newField is the NodePool field that the older chart lacks.
const newField = "allowPrivileged"

// olderChart stands in for an earlier release. It has no default values, and its NodePools lack a field.
func (s story) olderChart() string {
	chart, err := loader.Load(s.Chart)
	s.Expect(err).NotTo(HaveOccurred())
	chart.Metadata.Version, chart.Schema = "0.0.0-older", nil
	for _, file := range chart.Raw {
		if file.Name == chartutil.ValuesfileName {
			file.Data = []byte("{}")
		}
	}
	for _, file := range chart.Files {
		if strings.HasSuffix(file.Name, "_nodepools.yaml") {
			file.Data = bytes.Replace(file.Data, []byte(" "+newField+":"), []byte(" sinceRemoved:"), 1)
		}
	}
	path, err := chartutil.Save(chart, s.t.TempDir())
	s.Expect(err).NotTo(HaveOccurred())
	return path
}

// keepsNewField asks the API server, which drops a field that its CRD does not have.
func (s story) keepsNewField() (bool, error) {
	pool := cluster.Pool("probe", "modal")
	pool.Spec.AllowPrivileged = true
	err := s.Create(s.ctx, pool, client.DryRunAll)
	return pool.Spec.AllowPrivileged, err
}

func (s story) installOlderChart() {
	s.release("install", append(s.flags(), s.olderChart(), "--create-namespace", "--wait", "--set", "image.pullPolicy=IfNotPresent")...)
	s.Expect(s.keepsNewField()).To(BeFalse())
	s.start()
}

func (s story) upgradeReusingValues() {
	// What an administrator does by hand must be no more in Helm's way than what the manager writes.
	s.must("", "kubectl", "annotate", "deployment", cluster.Manager, uninstall.AnnotationDrain+"=false")
	s.must("", "kubectl", "rollout", "pause", "deployment", cluster.Manager)
	s.must("", "kubectl", "rollout", "resume", "deployment", cluster.Manager)

	s.replacingTheManager(func() { s.deploy("upgrade", nil, "--reuse-values", "--wait") })
	s.Eventually(s.keepsNewField).Should(BeTrue())
}

// upgradeToABadTag is the careless upgrade at its worst: the image does not exist either.
func (s story) upgradeToABadTag() {
	want := s.providerSecrets()
	// The endpoints are set again without the files, and it was the files that implied enabled=true.
	delete(want["nebula-modal-settings"], providers.SettingEnabled)
	delete(want["nebula-aws-settings"], providers.SettingEnabled)
	flags := slices.Concat(s.baseFlags(), flagEach("--values", s.values.ValueFiles), flagEach("--set", s.values.Values))
	s.deploy("upgrade", flags, "--set-string", "image.tag=x,image.digest=,image.pullPolicy=Never")
	s.Expect(s.providerSecrets()).To(Equal(want))
	s.Eventually(s.managers).Should(ContainElement(HaveField("Status.ContainerStatuses", ContainElement(HaveField("State.Waiting.Reason", "ErrImageNeverPull")))))
	s.Expect(s.admit()).To(Succeed())
}

func (s story) rollBack(installed map[string]map[string]string) {
	s.replacingTheManager(func() {
		if s.helm == "helm" {
			// Helm 3.19 trips over a kept Secret that the current revision does not list. Its failed revision then lists them.
			_, err := s.run("", s.helm, "rollback", cluster.Release, "1")
			s.Expect(err).To(MatchError(ContainSubstring("no Secret with the name")))
		}
		s.release("rollback", "1", "--wait")
	})
	s.Eventually(s.keepsNewField).Should(BeFalse())
	s.Expect(s.providerSecrets()).To(Equal(installed))
}

func (s story) upgradeWithNoProviderValues() {
	before := s.providerSecrets()
	// The stand-in's values stay for their CA alone.
	flags := append(s.baseFlags(), flagEach("--values", s.values.ValueFiles)...)
	s.replacingTheManager(func() { s.deploy("upgrade", flags, "--set-json", "providers={}", "--wait") })
	s.Expect(s.must("", s.helm, "get", "values", cluster.Release)).NotTo(ContainSubstring("endpoint"))
	s.Expect(s.providerSecrets()).To(Equal(before))

	var pods []*corev1.Pod
	for _, provider := range s.providers {
		pod := s.pod("second-"+provider, provider)
		s.Expect(s.Create(s.ctx, pod)).To(Succeed())
		pods = append(pods, pod)
	}
	for _, pod := range pods {
		id := s.awaitReady(pod).Annotations[v1alpha1.AnnotationInstanceID]
		s.Expect(s.running()).To(ContainElement(id))
	}
}

// retireModal starts with two Pods on each provider, and ends with the first ones.
func (s story) retireModal() {
	s.deploy("upgrade", nil, "--reuse-values", "--set", "providers.modal.enabled=false")
	s.Eventually(s.run).WithArguments("", "kubectl", "get", "nodepool", "modal", "--output=jsonpath={.status.conditions[*].message}").
		Should(ContainSubstring("enabled is false"))
	late := s.pod("late", "modal")
	s.Expect(s.Create(s.ctx, late)).To(Succeed())
	s.Eventually(s.read).WithArguments(late).Should(HaveField("Status.Conditions", ContainElement(HaveField("Reason", v1alpha1.ReasonNoOffer))))

	var seconds []client.Object
	for _, provider := range s.providers {
		seconds = append(seconds, s.pod("second-"+provider, provider))
	}
	s.Expect(s.Remove(s.ctx, seconds...)).To(Succeed())
	s.checkUndisturbed()
	s.Expect(s.modal.Ledger(s.ctx)).To(HaveField("Sandboxes", HaveLen(2)))

	s.t.Log("its values bring it back")
	s.deploy("upgrade", s.flags())
	s.awaitReady(late)
	s.Expect(s.Remove(s.ctx, late)).To(Succeed())
}

func (s story) overruleAHandEdit() {
	s.Expect(s.must("", "kubectl", "get", "deployment", cluster.Manager, `--output=jsonpath={.metadata.managedFields[?(@.manager=="helm")].operation}`)).
		To(Equal("Apply"), "this story must be one of server-side apply")
	scale := func(replicas string) {
		s.must("", "kubectl", "scale", "deployment", cluster.Manager, "--replicas", replicas)
	}

	scale("3")
	scale("2")
	s.deploy("upgrade", s.flags())

	scale("3")
	_, err := s.run("", s.helm, "upgrade", cluster.Release, s.Chart, "--reuse-values")
	s.Expect(err).To(MatchError(ContainSubstring(".spec.replicas")))
	s.deploy("upgrade", s.flags(), "--force-conflicts")
	s.Eventually(s.managers).Should(HaveLen(2))
}

// handOverToHelm4 changes fields that Helm 3 wrote.
func (s story) handOverToHelm4() {
	for _, change := range [][]string{
		{"--set", "providers.modal.createsPerSecond=3"},
		{"--set", "providers.modal.createsPerSecond=2", "--server-side=true"},
	} {
		s.must("", "helm4", append([]string{"upgrade", cluster.Release, s.Chart, "--reuse-values"}, change...)...)
	}
	s.Expect(s.providerSecrets()["nebula-modal-settings"]).To(HaveKeyWithValue("createsPerSecond", "2"))
	s.checkUndisturbed()
}

// replacingTheManager asserts that a change replaces every replica, and that no user can tell.
func (s story) replacingTheManager(change func()) {
	s.t.Helper()
	old, err := s.managers()
	s.Expect(err).NotTo(HaveOccurred())

	ctx, stop := context.WithCancel(s.ctx)
	defer stop()
	answers := make(chan []error, 1)
	go func() {
		var errs []error
		wait.Until(func() { errs = append(errs, s.admit()) }, 50*time.Millisecond, ctx.Done())
		answers <- errs
	}()
	change()
	for _, pod := range old {
		s.Eventually(s.managers).ShouldNot(ContainElement(HaveField("UID", pod.UID)))
	}
	stop()
	s.Expect(<-answers).To(HaveEach(Succeed()))

	s.checkUndisturbed()
	s.Expect(s.modal.Ledger(s.ctx)).To(HaveField("Sandboxes", HaveLen(1)))
	if s.ec2 != nil {
		s.Expect(s.ec2.Ledger().Instances).To(HaveLen(1))
	}
}

// admit sends a Pod through the webhooks.
func (s story) admit() error {
	pod := s.pod("dry-run", "modal")
	if err := s.Create(s.ctx, pod, client.DryRunAll); err != nil || podspec.Gated(pod) {
		return err
	}
	return errors.New("a Pod got past the webhook")
}

func (s story) managers() ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := s.List(s.ctx, &pods, client.InNamespace(cluster.Namespace), cluster.Managers)
	return pods.Items, err
}

// providerSecrets returns the keys that are set, by Secret.
func (s story) providerSecrets() map[string]map[string]string {
	var secrets corev1.SecretList
	s.Expect(s.List(s.ctx, &secrets, client.InNamespace(cluster.Namespace), client.HasLabels{v1alpha1.LabelProvider})).To(Succeed())
	s.Expect(secrets.Items).NotTo(BeEmpty())
	found := map[string]map[string]string{}
	for _, secret := range secrets.Items {
		found[secret.Name] = map[string]string{}
		for key, value := range secret.Data {
			if len(value) > 0 {
				found[secret.Name][key] = string(value)
			}
		}
	}
	return found
}
