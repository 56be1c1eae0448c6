//go:build e2e

package daytwo

import (
	"strings"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/uninstall"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/tests/cluster"
)

// applyTheHook follows a refusal, which has left a failed Job and a revision that stays uninstalling.
func (s story) applyTheHook() {
	s.Expect(s.names("secrets", "--selector=owner=helm,status=uninstalling")).NotTo(BeEmpty())
	s.must("", "kubectl", "delete", "job/nebula-uninstall")
	s.must(s.must("", s.helm, "get", "hooks", cluster.Release), "kubectl", "apply", "--filename", "-")
	s.must("", "kubectl", "wait", "--for=condition=Complete", "--timeout=3m", "job/nebula-uninstall")
	s.checkUndisturbed()
}

// beRefused leaves the release uninstalling.
func (s story) beRefused() {
	s.t.Helper()
	_, err := s.run("", s.helm, "uninstall", cluster.Release)
	log := s.must("", "kubectl", "logs", "job/nebula-uninstall")
	for _, provider := range s.providers {
		namesThePod := ContainSubstring("%s/%s (%s)", s.tenant, provider, provider)
		s.Expect(err).To(MatchError(namesThePod))
		s.Expect(log).To(namesThePod)
	}
}

func (s story) refuseAndRecover() {
	s.beRefused()
	s.checkUndisturbed()
	s.Expect(s.run("", s.helm, "upgrade", cluster.Release, s.Chart, "--reuse-values")).Error().To(MatchError(ContainSubstring("has no deployed releases")))

	revision := s.must("", "kubectl", "get", "secrets", "--selector=owner=helm,status=uninstalling", "--output=jsonpath={.items[0].metadata.labels.version}")
	s.release("rollback", revision)
	s.deploy("upgrade", nil, "--reuse-values")
}

func (s story) reinstall() {
	s.release("uninstall", "--no-hooks", "--wait")
	s.Eventually(s.managers).Should(BeEmpty())
	s.Expect(s.running()).To(HaveLen(len(s.pods)))
	s.deploy("install", s.flags(), "--wait")
	s.checkUndisturbed()
}

func (s story) drainByAnnotation() {
	waiting := s.pod("waiting", "missing")
	s.Expect(s.Create(s.ctx, waiting)).To(Succeed())
	box := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: s.tenant, Name: "box"}}
	s.Expect(s.Create(s.ctx, &v1alpha1.Sandbox{ObjectMeta: box.ObjectMeta, Spec: v1alpha1.SandboxSpec{NodePoolRef: "missing"}})).To(Succeed())
	s.Eventually(s.read).WithArguments(box).Should(HaveField("Spec.SchedulingGates", HaveLen(1)))

	s.beRefused()
	s.must("", "kubectl", "annotate", "--overwrite", "deployment", cluster.Manager, uninstall.AnnotationDrain+"=true")
	s.release("uninstall", "--wait")
	s.checkDrained(s.pods...)

	s.Expect(s.read(waiting)).To(HaveField("Spec.SchedulingGates", BeEmpty()))
	_, err := s.read(box)
	s.Expect(err).To(MatchError(apierrors.IsNotFound, "IsNotFound"), "a Sandbox must not start at home")
	s.Expect(s.names("nodepools")).To(WithTransform(strings.Fields, HaveLen(len(s.providers))))
}

func (s story) drainByValue() {
	s.deploy("install", s.flags(), "--wait", "--set", "uninstall.drain=true,crds.keep=false,replicaCount=1")
	pod := s.pod("last", "modal")
	s.Expect(s.Create(s.ctx, pod)).To(Succeed())
	s.awaitReady(pod)

	s.release("uninstall", "--wait")
	s.checkDrained(pod)
	s.Eventually(s.names).WithArguments("customresourcedefinitions", "--selector", ownedByChart).Should(BeEmpty())
}

// checkDrained is for the moment that an uninstall returns: by then nothing may be billing.
func (s story) checkDrained(pods ...*corev1.Pod) {
	s.t.Helper()
	s.Expect(s.running()).To(BeEmpty())
	if s.ec2 != nil {
		s.Expect(s.ec2.Ledger().Leftovers()).To(BeEmpty())
	}
	for _, pod := range pods {
		// On a slow machine the cluster may have collected it already.
		if now, err := s.read(pod); !apierrors.IsNotFound(err) {
			s.Expect(now, err).To(HaveField("Status.Phase", corev1.PodFailed))
		}
		s.Expect(s.Remove(s.ctx, pod.DeepCopy())).To(Succeed(), "a Pod must not be stuck without its node")
	}
	for _, query := range [][]string{
		{"secrets,jobs,pods,leases"},
		{"nodes", "--selector", v1alpha1.LabelProvider},
		{"namespaces", "--selector", providers.TagInstall},
		{"mutatingwebhookconfigurations,validatingwebhookconfigurations,clusterroles,clusterrolebindings", "--selector", ownedByChart},
	} {
		s.Eventually(func() (string, error) { return s.names(query...) }).Should(BeEmpty())
	}
}
