//go:build bench

package bench

import (
	"context"
	"flag"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"helm.sh/helm/v3/pkg/cli/values"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/internal/uninstall"
	"github.com/nebula/nebula/tests/clouds/ec2"
	"github.com/nebula/nebula/tests/cluster"
)

var handovers = flag.Int("handovers", 3, "how many graceful handovers to time")

// placeEvery paces the Pods that show when placement pauses.
const placeEvery = 100 * time.Millisecond

func TestLeaderHandover(t *testing.T) {
	b := newBench(t)
	b.Expect(*handovers).To(BeNumerically(">", 0), "-handovers must be positive")
	b.installEveryProvider()
	b.namespace = b.newNamespace()

	b.place()
	start := time.Now()
	steady := b.longestPause(func() bool { return time.Since(start) > 3*time.Second })
	var graceful pass
	for range *handovers {
		graceful.latencies = append(graceful.latencies, b.timeHandover(func(leader *corev1.Pod) error { return b.Delete(b.ctx, leader) }))
	}
	table(os.Stdout, []string{"Longest pause in placement", "Nebula", "Baseline", "Target"}, [][]string{
		{"Leader's Pod deleted, median and worst", graceful.medianAndWorst(), short(steady), "2 s"},
		{"Leader's process killed", short(b.timeHandover(b.crash)), short(steady), "20 s"},
	})
}

// installEveryProvider makes a pool that prefers fake. A new leader places nothing in it until it has reopened the other accounts too.
func (b *bench) installEveryProvider() {
	member, err := cluster.Env("NEBULA_E2E_MEMBER_KUBECONFIG")
	b.Expect(err).NotTo(HaveOccurred())
	flags := values.Options{
		Values:     []string{"providers.fake.enabled=true"},
		FileValues: []string{"providers.kubernetes.clusters.self.kubeconfig=" + member},
	}
	all := cluster.Pool(pool, "fake")
	all.Spec.Providers = append(all.Spec.Providers, v1alpha1.PoolProvider{Name: "kubernetes"}, v1alpha1.PoolProvider{Name: "modal"})

	b.startModal(&flags)
	if host := os.Getenv("NEBULA_E2E_EC2_HOST"); host != "" {
		b.startEC2(ec2.Options{Address: net.JoinHostPort(host, "0")}, &flags)
		all.Spec.Providers = append(all.Spec.Providers, v1alpha1.PoolProvider{Name: "aws"})
	}

	b.installWith(flags)
	b.Expect(b.Create(b.ctx, all)).To(Succeed())
}

func (b *bench) readyReplicas() []corev1.Pod {
	var replicas corev1.PodList
	b.Eventually(func() ([]corev1.Pod, error) {
		err := b.List(b.ctx, &replicas, client.InNamespace(cluster.Namespace), cluster.Managers)
		return replicas.Items, err
	}).Should(And(HaveLen(2), HaveEach(Satisfy(func(pod corev1.Pod) bool { return cluster.Ready(&pod) }))))
	return replicas.Items
}

func (b *bench) timeHandover(end func(leader *corev1.Pod) error) time.Duration {
	replicas, old := b.readyReplicas(), b.leaseHolder()
	i := slices.IndexFunc(replicas, func(pod corev1.Pod) bool { return strings.HasPrefix(old, pod.Name+"_") })
	b.Expect(end(&replicas[i])).To(Succeed())
	return b.longestPause(func() bool { return !slices.Contains([]string{"", old}, b.leaseHolder()) })
}

// crash ends a replica with no chance to release its Lease. It takes SIGABRT, since a container's
// first process is immune to a SIGKILL from its own namespace.
func (b *bench) crash(replica *corev1.Pod) error {
	patch := client.StrategicMergeFrom(replica.DeepCopy())
	replica.Spec.EphemeralContainers = []corev1.EphemeralContainer{{
		TargetContainerName: "manager",
		EphemeralContainerCommon: corev1.EphemeralContainerCommon{
			Name: "crash", Image: b.WorkloadImage, Command: []string{"kill", "-ABRT", "1"},
			SecurityContext: &corev1.SecurityContext{RunAsUser: new(int64(65532))},
		},
	}}
	return b.SubResource("ephemeralcontainers").Patch(b.ctx, replica, patch)
}

func (b *bench) leaseHolder() string { return *b.lease().Spec.HolderIdentity }

func (b *bench) lease() (lease coordinationv1.Lease) {
	b.Expect(b.Get(b.ctx, client.ObjectKey{Namespace: cluster.Namespace, Name: uninstall.LeaderLease}, &lease)).To(Succeed())
	return lease
}

// longestPause places Pods in turn, the last of them after it is over, and returns the longest that one took.
func (b *bench) longestPause(over func() bool) (longest time.Duration) {
	for pace := time.Tick(placeEvery); ; <-pace {
		last := over()
		if longest = max(longest, b.place()); last {
			return longest
		}
	}
}

// place times one Pod from the first attempt to create it until its gate is lifted.
func (b *bench) place() time.Duration {
	ctx, cancel := context.WithTimeout(b.ctx, cluster.Patience)
	defer cancel()
	pod, start := b.nebulaPod(), time.Now()
	pod.Namespace, pod.Name = b.namespace, fmt.Sprintf("pod-%d", start.UnixNano())
	// A replica that has just died is still in the Service for a moment.
	b.Eventually(b.Create).WithContext(ctx).WithArguments(pod).Should(Succeed())
	b.Eventually(func() (bool, error) {
		now := &corev1.Pod{}
		err := b.Get(ctx, client.ObjectKeyFromObject(pod), now)
		return podspec.Gated(now), err
	}).WithContext(ctx).WithPolling(10 * time.Millisecond).Should(BeFalse())
	took := time.Since(start)
	b.Expect(b.Delete(ctx, pod)).To(Succeed())
	return took
}
