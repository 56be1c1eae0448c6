//go:build e2e && !nomachines

package members

import (
	"bytes"
	"context"
	"os/exec"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/tests/cluster"
)

var patience = "--timeout=" + cluster.Patience.String()

// site is one of the three clusters, with a record from a watch, which holds what a poll would miss.
type site struct {
	*cluster.Cluster
	// pods holds the last version of every Pod that there ever was, by its UID.
	pods sync.Map
}

func watch(ctx context.Context, c *cluster.Cluster) (*site, error) {
	s := &site{Cluster: c}
	return s, c.WatchPods(ctx, metav1.NamespaceAll, func(pod *corev1.Pod, _ bool) { s.pods.Store(pod.UID, pod) })
}

func (s *site) everHad(matches func(metav1.ObjectMeta) bool) (pods []*corev1.Pod) {
	for _, value := range s.pods.Range {
		if pod := value.(*corev1.Pod); matches(pod.ObjectMeta) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// kubectl returns the standard output of the real command, and an error that quotes its standard error.
func (s *site) kubectl(stdin []byte, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*cluster.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "kubectl", append([]string{"--kubeconfig", s.Kubeconfig}, args...)...)
	cmd.Stdin = bytes.NewReader(stdin)
	return cluster.Output(cmd)
}
