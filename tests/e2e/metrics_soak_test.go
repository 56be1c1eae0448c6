//go:build e2e && !nomachines

package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/nebula/nebula/tests/testenv"
)

// TestSoakTopAndTheHPA is serial, because no namespace can be deleted while an aggregated API is starting.
// The cluster is its own member, so one metrics-server measures both ends.
func TestSoakTopAndTheHPA(t *testing.T) {
	log := startMetricsServer(onFake(t))
	t.Run("on", func(t *testing.T) {
		for _, provider := range providers {
			t.Run(provider.name, func(t *testing.T) {
				t.Parallel()
				newTenant(t, provider).scalesOnCPU()
			})
		}
	})
	NewWithT(t).Expect(string(log.Contents())).NotTo(Or(ContainSubstring("duplicate"), MatchRegexp(`Failed to scrape.*node="nebula-`)))
}

func (u *tenant) scalesOnCPU() {
	u.start(u.pod("idle", idle))
	// Busy for only part of the time, since it shares the machine with the whole lab.
	pod := u.pod("busy", `while :; do timeout 0.1 yes >/dev/null; sleep 1; done`)
	pod.Labels["app"], pod.Spec.RestartPolicy, pod.Spec.TerminationGracePeriodSeconds = "busy", corev1.RestartPolicyAlways, new(int64(1))
	pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m")}
	deployment := &appsv1.Deployment{ObjectMeta: u.meta("busy"), Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: pod.Labels}, Template: template(pod),
	}}
	u.create(deployment)
	u.must("autoscale", "deployment", "busy", "--max=2", "--cpu=50%")

	millicores := func(name string, args ...string) func() (int, error) {
		return func() (int, error) {
			table, err := u.try(append([]string{"top"}, args...)...)
			row := regexp.MustCompile(`(?m)^` + name + `\S*\s+(\d+)m\s`).FindStringSubmatch(table)
			if row == nil {
				return 0, errors.Join(fmt.Errorf("no figure for %s in %q", name, table), err)
			}
			return strconv.Atoi(row[1])
		}
	}
	u.Eventually(millicores("busy", "pods")).WithPolling(2 * time.Second).Should(BeNumerically(">", 5))
	u.Eventually(millicores("idle", "pods")).WithPolling(2 * time.Second).Should(BeNumerically("<=", 1))
	u.Eventually(millicores("nebula-"+u.provider.name, "nodes")).WithPolling(2 * time.Second).Should(BeNumerically(">", 5))
	u.await(deployment, func(g Gomega) { g.Expect(deployment.Status.ReadyReplicas).To(BeEquivalentTo(2)) })
	u.t.Log("\n" + u.must("top", "pods") + u.must("top", "nodes") + u.must("get", "hpa"))
}

// startMetricsServer runs it on loopback, which a namespaced lab's API server shares, and returns its log.
func startMetricsServer(u *tenant) *gbytes.Buffer {
	free, err := testenv.FreePort()
	u.Expect(err).NotTo(HaveOccurred())
	port := strconv.Itoa(free)

	dir := u.t.TempDir()
	manifest, kubeconfig := filepath.Join(dir, "manifest.yaml"), filepath.Join(dir, "kubeconfig")
	text, err := os.ReadFile("testdata/metrics-server.yaml")
	u.Expect(err).NotTo(HaveOccurred())
	u.Expect(os.WriteFile(manifest, []byte(strings.ReplaceAll(string(text), "PORT", port)), 0o600)).To(Succeed())
	u.must("apply", "--namespace=kube-system", "--filename", manifest)
	u.Expect(clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:  map[string]*clientcmdapi.Cluster{"lab": {Server: home.Config.Host, CertificateAuthorityData: home.Config.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"lab": {Token: strings.TrimSpace(u.must("create", "token", "--namespace=kube-system", "metrics-server"))}},
		Contexts:  map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: "lab"}}, CurrentContext: "lab",
	}, kubeconfig)).To(Succeed())

	server, log := exec.Command("metrics-server", "--bind-address=127.0.0.1", "--secure-port="+port, "--cert-dir="+dir,
		"--kubeconfig="+kubeconfig, "--authentication-kubeconfig="+kubeconfig, "--authorization-kubeconfig="+kubeconfig,
		"--kubelet-preferred-address-types=InternalIP", "--kubelet-use-node-status-port", "--kubelet-insecure-tls", "--metric-resolution=15s",
	), gbytes.NewBuffer()
	server.Stdout, server.Stderr = log, log
	u.t.Cleanup(func() {
		u.must("delete", "--namespace=kube-system", "--filename", manifest)
		if server.Process != nil {
			_, _ = server.Process.Kill(), server.Wait()
		}
		if u.t.Failed() {
			u.t.Logf("metrics-server:\n%s", log.Contents())
		}
	})
	u.Expect(server.Start()).To(Succeed())
	u.must("wait", "apiservice/v1beta1.metrics.k8s.io", "--for=condition=Available", "--timeout=2m")
	return log
}
