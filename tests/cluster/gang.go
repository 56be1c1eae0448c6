package cluster

import (
	_ "embed"
	"fmt"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/api/v1alpha1"
)

//go:embed gang.sh
var gangScript string

// Gang returns an Indexed Job whose Pods greet each other over TCP. None finishes until rank 0 has the file /tmp/go,
// and one that has /tmp/crash exits 3.
func (c *Cluster) Gang(meta metav1.ObjectMeta, pool string, size int32) *batchv1.Job {
	labels := OptIn(pool)
	labels[v1alpha1.LabelGang] = meta.Name
	return &batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{
		CompletionMode: new(batchv1.IndexedCompletion),
		Completions:    &size,
		Parallelism:    &size,
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels, Annotations: map[string]string{v1alpha1.AnnotationGangSize: strconv.Itoa(int(size))}},
			Spec: corev1.PodSpec{
				RestartPolicy:                 corev1.RestartPolicyNever,
				TerminationGracePeriodSeconds: new(int64(5)),
				Containers:                    []corev1.Container{{Name: "main", Image: c.WorkloadImage, Command: []string{"sh", "-c", gangScript}}},
			},
		},
	}}
}

// GangLog is all that a member of a Gang prints, if it was told the truth and every peer answered.
func GangLog(rank int, peers []string) string {
	var log strings.Builder
	fmt.Fprintf(&log, "index %[1]d is rank %[1]d of %[2]d, led by %[3]s\n", rank, len(peers), peers[0])
	fmt.Fprintf(&log, "torchrun: node %d of %d, led by %s\n", rank, len(peers), peers[0])
	for peerRank, peer := range peers {
		fmt.Fprintf(&log, "%s answered as rank %d\n", peer, peerRank)
	}
	return log.String() + "greeted by all\n"
}
