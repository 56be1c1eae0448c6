//go:build bench && !nomachines

package bench

import (
	"context"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"helm.sh/helm/v3/pkg/cli/values"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/tests/clouds/ec2"
	"github.com/nebula/nebula/tests/clouds/ec2/machine"
	"github.com/nebula/nebula/tests/cluster"
)

var awsExits = flag.Int("aws-exits", 10, "how many containers' exits to time")

func TestAWSOnABootedMachine(t *testing.T) {
	b := newBench(t)
	b.Expect(*awsExits).To(BeNumerically(">", 0), "-aws-exits must be positive")
	b.installAWS(values.Options{})
	baseline, nebula := b.timeExits("plain", nil), b.timeExits("remote", cluster.OptIn("aws"))
	agent := b.statusOfAgent()
	table(os.Stdout, []string{"Booted machine", "Nebula", "Baseline", "Target"}, [][]string{
		{"Container's exit to the Pod's status, median and worst", nebula.medianAndWorst(), baseline.medianAndWorst(), "2 s"},
		{"Agent's resident memory, at the end and at its peak", b.mebibytes(agent, "VmRSS") + ", " + b.mebibytes(agent, "VmHWM"), "", "30 MiB"},
	})
}

func (b *bench) installAWS(flags values.Options) {
	host, err := cluster.Env("NEBULA_E2E_EC2_HOST")
	b.Expect(err).NotTo(HaveOccurred())
	b.Expect(machine.Check()).To(Succeed())
	standIn := b.startEC2(ec2.Options{Address: net.JoinHostPort(host, "0"), Boot: ec2.BootMachine}, &flags)
	b.installWith(flags)
	b.Expect(b.Create(b.ctx, cluster.Pool("aws", "aws", awsRegion))).To(Succeed())
	b.namespace = b.newNamespace()
	b.t.Cleanup(func() {
		b.Expect(b.DeleteAllOf(b.ctx, &corev1.Pod{}, client.InNamespace(b.namespace))).To(Succeed())
		b.Eventually(func() int { return len(standIn.Ledger().Live()) }).Should(BeZero(), "instances left")
	})
}

// timeExits runs a Pod whose containers exit one by one, but for the first, which keeps its machine.
func (b *bench) timeExits(name string, labels map[string]string) (p pass) {
	pod := b.idlePod()
	pod.Namespace, pod.Name, pod.Labels, pod.Spec.RestartPolicy = b.namespace, name, labels, corev1.RestartPolicyNever
	for i := range *awsExits {
		// The first waits for the others to start. The step is out of time with the kubelet's one-second poll.
		script := fmt.Sprintf("sleep %.1f; echo bye", float64(*awsExits)+1.7*float64(i))
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "c" + strconv.Itoa(i), Image: b.WorkloadImage, Command: []string{"sh", "-c", script}})
	}
	ctx, stop := context.WithCancel(b.ctx)
	defer stop()
	var seen sync.Map
	b.Expect(b.WatchPods(ctx, b.namespace, func(pod *corev1.Pod, _ bool) {
		for _, status := range pod.Status.ContainerStatuses {
			if pod.Name == name && status.State.Terminated != nil {
				seen.LoadOrStore(status.Name, time.Now())
			}
		}
	})).To(Succeed())
	b.Expect(b.Create(b.ctx, pod)).To(Succeed())

	for _, container := range pod.Spec.Containers[1:] {
		b.Eventually(func() bool { _, ok := seen.Load(container.Name); return ok }).WithTimeout(cluster.Patience).Should(BeTrue(), "Pod %s is stuck", name)
		exited := b.exitTime(name, container.Name)
		shown, _ := seen.Load(container.Name)
		p.latencies = append(p.latencies, shown.(time.Time).Sub(exited))
	}
	return p
}

// statusOfAgent returns /proc's status of the one agent among this process's descendants.
func (b *bench) statusOfAgent() string {
	var found []string
	for queue := []string{"self"}; len(queue) > 0; queue = queue[1:] {
		dir := filepath.Join("/proc", queue[0])
		// A process that has ended meanwhile has no files.
		threads, _ := filepath.Glob(filepath.Join(dir, "task/*/children"))
		for _, thread := range threads {
			children, _ := os.ReadFile(thread)
			queue = append(queue, strings.Fields(string(children))...)
		}
		if command, _ := os.ReadFile(filepath.Join(dir, "cmdline")); strings.HasPrefix(string(command), "./agent\x00host\x00") {
			status, _ := os.ReadFile(filepath.Join(dir, "status"))
			found = append(found, string(status))
		}
	}
	b.Expect(found).To(HaveLen(1), "agents")
	return found[0]
}

func (b *bench) mebibytes(status, field string) string {
	_, value, _ := strings.Cut(status, field+":")
	var kibibytes float64
	b.Expect(fmt.Sscan(value, &kibibytes)).To(Equal(1))
	return fmt.Sprintf("%.1f MiB", kibibytes/1024)
}
