//go:build e2e && !nomachines

package members

import (
	"fmt"
	"strconv"

	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/tests/cluster"
)

func (u *user) podsOf(job *batchv1.Job) []corev1.Pod {
	u.t.Helper()
	var list corev1.PodList
	u.Expect(home.List(u.ctx, &list, client.InNamespace(u.namespace), client.MatchingLabels{batchv1.JobNameLabel: job.Name})).To(Succeed())
	return list.Items
}

// awaitGang waits until each index of a Job has a Ready Pod, and returns those in order.
func (u *user) awaitGang(job *batchv1.Job) (gang []*corev1.Pod) {
	u.t.Helper()
	u.Eventually(func(g Gomega) {
		gang = make([]*corev1.Pod, *job.Spec.Completions)
		for _, pod := range u.podsOf(job) {
			index, err := strconv.Atoi(pod.Annotations[batchv1.JobCompletionIndexAnnotation])
			g.Expect(err).NotTo(HaveOccurred())
			if cluster.Ready(&pod) {
				gang[index] = &pod
			}
		}
		for index, pod := range gang {
			g.Expect(pod).NotTo(BeNil(), "index %d has no Ready Pod", index)
		}
	}).Should(Succeed())
	return gang
}

// running returns the Pod that has a home Pod's containers: the one in a member, or itself on a real node.
func (u *user) running(pod *corev1.Pod) *corev1.Pod {
	u.t.Helper()
	if pod.Spec.NodeName != v1alpha1.VirtualNodeName("kubernetes") {
		return pod
	}
	u.Eventually(u.remotes).WithArguments(pod.Name).Should(ConsistOf(HaveField("Status.PodIP", Not(BeEmpty()))))
	return u.remotes(pod.Name)[0]
}

// spread counts Pods by the real node that runs them.
func (u *user) spread(pods []*corev1.Pod) map[string]int {
	u.t.Helper()
	counts := map[string]int{}
	for _, pod := range pods {
		counts[u.running(pod).Spec.NodeName]++
	}
	return counts
}

// finish lets a gang go on, and checks at home that each member reached every other and that the Job is complete.
func (u *user) finish(job *batchv1.Job, gang []*corev1.Pod) {
	u.t.Helper()
	var peers []string
	for _, pod := range gang {
		peers = append(peers, u.running(pod).Status.PodIP)
	}
	u.touch(gang[0], "go")
	u.must("wait", "job", job.Name, "--for=condition=Complete", patience)
	u.Expect(u.row("job", job.Name)).To(HaveKeyWithValue("COMPLETIONS", fmt.Sprintf("%[1]d/%[1]d", len(gang))))

	// The logs must outlast the instances.
	u.awaitRelease()
	for rank, pod := range gang {
		u.Expect(u.must("logs", pod.Name, "--container=main")).To(Equal(cluster.GangLog(rank, peers)))
	}
}
