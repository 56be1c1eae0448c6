//go:build e2e && !nomachines

package groups

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"helm.sh/helm/v3/pkg/cli/values"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/tests/clouds/eks"
	"github.com/nebula/nebula/tests/clouds/eks/nodes"
	"github.com/nebula/nebula/tests/cluster"
)

const (
	namespace = "workers"
	homeNode  = "lab"
	// controllers selects the Pods of the InstanceGroup controller.
	controllers = "--selector=control-plane=instance-groups"
)

var patience = "--timeout=" + cluster.Patience.String()

// story is an install with InstanceGroups on, and the stand-in that it calls.
type story struct {
	*WithT
	*cluster.Cluster
	t     *testing.T
	ctx   context.Context
	cloud *nodes.Cloud

	nodes, servers *census
	evicted        sync.Map
}

func newStory(t *testing.T) *story {
	s := &story{WithT: NewWithT(t), t: t, ctx: context.WithoutCancel(t.Context())}
	s.SetDefaultEventuallyTimeout(cluster.Patience)
	s.SetDefaultEventuallyPollingInterval(250 * time.Millisecond)
	s.SetDefaultConsistentlyPollingInterval(250 * time.Millisecond)
	host, err := cluster.Env("NEBULA_E2E_EC2_HOST")
	s.Expect(err).NotTo(HaveOccurred())
	s.Cluster, err = cluster.Connect()
	s.Expect(err).NotTo(HaveOccurred())
	s.cloud, err = nodes.Start(s.ctx, net.JoinHostPort(host, "0"), s.Config)
	s.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { s.Expect(s.cloud.Close()).To(Succeed()) })
	s.Expect(s.cloud.AddCluster(s.ctx, "lab-aws-auth", "CONFIG_MAP")).To(Succeed())

	s.Expect(s.CreateNamespace(s.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})).To(Succeed())
	t.Cleanup(s.cleanUp)
	credentials := filepath.Join(t.TempDir(), "credentials")
	s.Expect(os.WriteFile(credentials, []byte(eks.CredentialsFile), 0o600)).To(Succeed())
	s.Expect(s.Install(s.ctx, values.Options{
		Values: []string{
			"instanceGroups.enabled=true", "instanceGroups.namespaces={" + namespace + "}",
			// The groups' nodes do not have Nebula's image.
			`nodeSelector.kubernetes\.io/hostname=` + homeNode,
			"instanceGroups.aws.endpoint=" + s.cloud.URL(), "instanceGroups.aws.region=" + eks.Region,
		},
		FileValues: []string{"instanceGroups.aws.credentialsFile=" + credentials},
	})).To(Succeed())
	s.nodes, s.servers = s.watchNodes(t.Context(), "web"), s.watchServers(t.Context())
	return s
}

// cleanUp leaves the lab as it was, however far the story got.
func (s *story) cleanUp() {
	if s.t.Failed() {
		s.t.Log(s.try("kubectl", "get", "nodes,pods,events", "--output=wide"))
		s.t.Log(s.try("kubectl", "get", "instancegroups", "--output=yaml"))
		s.t.Log(s.try("kubectl", "logs", "--namespace", cluster.Namespace, controllers, "--prefix", "--tail=60"))
		for _, instance := range s.instances() {
			console, _ := s.cloud.Console(instance.ID)
			s.t.Logf("the end of the console of %s:\n%s", instance.ID, console[max(0, len(console)-3000):])
		}
	}
	s.Expect(s.Remove(s.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})).To(Succeed())
	s.kubectl("delete", "configmap/aws-auth", "--namespace=kube-system", "--ignore-not-found")
	s.Expect(s.Uninstall(s.ctx)).To(Succeed())
}

// step ends the story if it fails, since each builds on the one before.
func (s *story) step(name string, do func()) {
	started := time.Now()
	s.t.Log("step:", name)
	do()
	s.t.Logf("done in %s", time.Since(started).Round(time.Second))
}

// try returns the standard output of kubectl or helm, and an error that quotes its standard error.
func (s *story) try(command string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(s.ctx, 2*cluster.Patience)
	defer cancel()
	return cluster.Output(exec.CommandContext(ctx, command, append([]string{"--kubeconfig", s.Kubeconfig, "--namespace", namespace}, args...)...))
}

func (s *story) kubectl(args ...string) string {
	s.t.Helper()
	stdout, err := s.try("kubectl", args...)
	s.Expect(err).NotTo(HaveOccurred())
	return stdout
}

// helm runs a command on the release.
func (s *story) helm(command string, args ...string) (string, error) {
	return s.try("helm", append([]string{command, cluster.Release, "--namespace", cluster.Namespace}, args...)...)
}

// status is a group's, once that describes its latest spec.
func (s *story) status(name string) (v1alpha1.InstanceGroupStatus, error) {
	group := &v1alpha1.InstanceGroup{}
	err := s.Get(s.ctx, client.ObjectKey{Namespace: namespace, Name: name}, group)
	if err == nil && group.Status.ObservedGeneration != group.Generation {
		err = fmt.Errorf("the status of %s is of generation %d, not %d", name, group.Status.ObservedGeneration, group.Generation)
	}
	return group.Status, err
}

func (s *story) awaitReady(name string) {
	s.t.Helper()
	s.Eventually(s.status).WithArguments(name).Should(HaveField("CurrentState", v1alpha1.GroupReady))
}

func (s *story) instances() []eks.Instance {
	s.t.Helper()
	instances, err := s.cloud.Instances(s.ctx)
	s.Expect(err).NotTo(HaveOccurred())
	for i := range instances {
		instances[i].UserData = nil
	}
	return instances
}

func (s *story) terminations() int {
	return len(slices.DeleteFunc(s.cloud.Calls(), func(call eks.Call) bool { return call.Action != "TerminateInstanceInAutoScalingGroup" }))
}

func (s *story) nodesOf(group string) []corev1.Node {
	s.t.Helper()
	list := &corev1.NodeList{}
	s.Expect(s.List(s.ctx, list, client.MatchingLabels{v1alpha1.LabelInstanceGroup: group})).To(Succeed())
	return list.Items
}
