//go:build e2e && !nomachines

package e2e

import (
	"strconv"
	"testing"

	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/tests/cluster"
)

func TestAGangOnAWSTalksBetweenItsMachines(t *testing.T) {
	u := onAWS(t)
	u.create(home.Gang(u.meta("train"), aws.name, 2))
	u.Eventually(u.pods).Should(HaveLen(2))

	pods, peers := make([]*corev1.Pod, 2), make([]string, 2)
	for _, pod := range u.pods() {
		rank, err := strconv.Atoi(pod.Annotations[batchv1.JobCompletionIndexAnnotation])
		u.Expect(err).NotTo(HaveOccurred())
		u.awaitReady(&pod)
		pods[rank], peers[rank] = &pod, u.ec2Instance(instanceID(&pod)).PrivateIP
	}
	u.signal(pods[0], "main", "go")

	for rank, pod := range pods {
		u.awaitEnd(pod, corev1.PodSucceeded)
		u.Expect(u.must("logs", pod.Name)).To(Equal(cluster.GangLog(rank, peers)))
	}
	u.Expect(onEC2.Launched(u.namespace)).To(HaveLen(2))
}
