//go:build e2e && !nomachines

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	provided "github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/tests/cluster"
	"github.com/nebula/nebula/tests/testenv"
	"github.com/nebula/nebula/tests/testenv/release"
)

func TestTwoClustersInOneAccountNeverTouchEachOthers(t *testing.T) {
	n := newNeighbour(onAWS(t))
	ours := startSurvivors(t)
	manager := n.startManager()

	// Its Pods have the same namespaces and names as ours.
	for _, s := range ours {
		n.Expect(n.Create(n.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}})).To(Succeed())
		n.Expect(n.Create(n.ctx, cluster.Pool(s.provider.name, s.provider.name))).To(Succeed())
		n.Eventually(func() error { return n.Create(n.ctx, s.pod(s.now.Name, idle)) }).Should(Succeed())
	}
	theirs := map[string]string{}
	for _, s := range ours {
		theirs[s.provider.name] = instanceID(n.schedule(client.ObjectKeyFromObject(s.now), s.now.Spec.NodeName))
		n.Expect(s.provider.Running(metav1.NamespaceAll)).To(ContainElements(theirs[s.provider.name], instanceID(s.now)))
		n.Expect(theirs[s.provider.name]).NotTo(Equal(instanceID(s.now)))
	}
	ourVM, theirVM := n.ec2Instance(instanceID(ours[len(ours)-1].now)), n.ec2Instance(theirs["aws"])
	n.Expect(theirVM.Scope).To(Equal(ourVM.Scope))
	n.Expect(theirVM.Tags[provided.TagInstall]).NotTo(Equal(ourVM.Tags[provided.TagInstall]))

	// With no claims, its sweep has only the tags to tell its orphans from our instances.
	n.Expect(home.Remove(n.ctx, manager)).To(Succeed())
	n.loseClaims()
	n.startManager()
	for _, s := range ours {
		n.Eventually(s.provider.Running).WithArguments(metav1.NamespaceAll).ShouldNot(ContainElement(theirs[s.provider.name]))
	}

	// Closing an account removes what its instances shared.
	for _, s := range ours {
		settings := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace, Name: "nebula-" + s.provider.name + "-settings"}}
		n.Expect(n.Patch(n.ctx, settings, client.RawPatch(types.MergePatchType, []byte(`{"stringData":{"enabled":"false"}}`)))).To(Succeed())
	}
	for _, s := range ours {
		n.Eventually(func() ([]corev1.Secret, error) {
			var accounts corev1.SecretList
			err := n.List(n.ctx, &accounts, client.MatchingLabels{v1alpha1.LabelAccountOf: s.provider.name})
			return accounts.Items, err
		}).Should(BeEmpty())
	}
	n.Expect(onEC2.Ledger().Leftovers()).To(And(
		ContainElements(append([]string{ourVM.Template}, ourVM.Groups...)),
		Not(ContainElement(BeElementOf(append([]string{theirVM.Template}, theirVM.Groups...)))),
	))
	for _, s := range ours {
		s.checkUntouched()
	}
}

// neighbour is a second cluster, with the same release in the same namespace and with the same values. It is
// only an API server: its manager runs in a Pod of the first cluster, on the network that the test is in.
type neighbour struct {
	*tenant
	client.Client
	webhookPort int
}

func newNeighbour(u *tenant) *neighbour {
	n, env := &neighbour{tenant: u}, testenv.New()
	env.CRDDirectoryPaths, env.ControlPlaneStartTimeout, env.ControlPlaneStopTimeout = nil, cluster.Patience, cluster.Patience
	server, err := exec.LookPath("kube-apiserver")
	n.Expect(err).NotTo(HaveOccurred())
	env.BinaryAssetsDirectory = filepath.Dir(server)
	// With no controller manager, nothing would lift the not-ready taint from a new node.
	env.ControlPlane.GetAPIServer().Configure().Append("disable-admission-plugins", "TaintNodesByCondition")
	// The lab has no default route for the API server to take an address from.
	env.ControlPlane.GetAPIServer().Configure().Set("advertise-address", os.Getenv("NEBULA_E2E_EC2_HOST"))
	config, err := env.Start()
	n.Expect(err).NotTo(HaveOccurred())
	n.t.Cleanup(func() { n.Expect(env.Stop()).To(Succeed()) })
	n.Client, err = client.New(config, client.Options{Scheme: env.Scheme})
	n.Expect(err).NotTo(HaveOccurred())

	kubeconfig := filepath.Join(n.t.TempDir(), "kubeconfig")
	n.Expect(os.WriteFile(kubeconfig, env.KubeConfig, 0o600)).To(Succeed())
	n.create(&corev1.Secret{ObjectMeta: n.meta("neighbour"), Data: map[string][]byte{"kubeconfig": env.KubeConfig}})
	helm := func(stdin, kubeconfig string, args ...string) string {
		command := exec.CommandContext(n.ctx, "helm", append(args, "--kubeconfig", kubeconfig, "--namespace", cluster.Namespace)...)
		command.Stdin = strings.NewReader(stdin)
		stdout, err := cluster.Output(command)
		n.Expect(err).NotTo(HaveOccurred())
		return stdout
	}
	values := helm("", home.Kubeconfig, "get", "values", cluster.Release, "--output=yaml")
	helm(values, kubeconfig, "install", cluster.Release, home.Chart, "--create-namespace", "--values=-")

	n.webhookPort = n.freePort()
	n.Expect(release.CallWebhooksOnLoopback(n.ctx, n.Client, n.webhookPort)).To(Succeed())
	return n
}

func (n *neighbour) freePort() int {
	port, err := testenv.FreePort()
	n.Expect(err).NotTo(HaveOccurred())
	return port
}

// startManager runs the image and environment of the neighbour's Deployment.
func (n *neighbour) startManager() *corev1.Pod {
	var deployment appsv1.Deployment
	n.Expect(n.Get(n.ctx, client.ObjectKey{Namespace: cluster.Namespace, Name: cluster.Manager}, &deployment)).To(Succeed())
	template := deployment.Spec.Template
	manager := template.Spec.Containers[0]
	pod := &corev1.Pod{ObjectMeta: n.meta("neighbour"), Spec: corev1.PodSpec{
		HostNetwork: true, AutomountServiceAccountToken: new(false),
		Volumes: append(template.Spec.Volumes, corev1.Volume{
			Name: "neighbour", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "neighbour"}},
		}),
		Containers: []corev1.Container{{
			Name: manager.Name, Image: manager.Image, Env: manager.Env,
			VolumeMounts: append(manager.VolumeMounts, corev1.VolumeMount{Name: "neighbour", MountPath: "/neighbour"}),
			Args: []string{
				"--kubeconfig=/neighbour/kubeconfig", "--namespace=" + cluster.Namespace, "--release-name=" + cluster.Release,
				"--bind-host=127.0.0.1", "--health-probe-bind-address=0", "--webhook-extra-dns-names=localhost",
				fmt.Sprint("--webhook-port=", n.webhookPort), fmt.Sprint("--kubelet-port=", n.freePort()),
			},
		}},
	}}
	pod.Annotations = template.Annotations
	n.start(pod)
	n.t.Cleanup(func() {
		if log, err := n.try("logs", pod.Name, "--tail=40"); err == nil && n.t.Failed() {
			n.t.Log(log)
		}
		n.Expect(home.Remove(n.ctx, pod)).To(Succeed())
	})
	return pod
}

// schedule does the scheduler's part for a Pod, and returns it once it is Ready.
func (n *neighbour) schedule(key client.ObjectKey, node string) *corev1.Pod {
	pod := &corev1.Pod{}
	read := func() (*corev1.Pod, error) { return pod, n.Get(n.ctx, key, pod) }
	n.Eventually(read).Should(HaveField("Spec.NodeSelector", HaveKey(v1alpha1.LabelProvider)))
	n.Expect(n.SubResource("binding").Create(n.ctx, pod, &corev1.Binding{Target: corev1.ObjectReference{Name: node}})).To(Succeed())
	n.Eventually(read).Should(Satisfy(cluster.Ready))
	return pod
}

func (n *neighbour) loseClaims() {
	var claims v1alpha1.NodeClaimList
	n.Expect(n.List(n.ctx, &claims)).To(Succeed())
	for _, claim := range claims.Items {
		claim.Finalizers = nil
		n.Expect(n.Update(n.ctx, &claim)).To(Succeed())
		n.Expect(n.Delete(n.ctx, &claim)).To(Succeed())
	}
}
