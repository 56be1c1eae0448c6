package podpatch

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestAPatchHasItsOwnPartAndItsPrecondition(t *testing.T) {
	before := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{UID: "uid", ResourceVersion: "7"},
		Spec:       corev1.PodSpec{SchedulingGates: []corev1.PodSchedulingGate{{Name: "ours"}}, Containers: []corev1.Container{{Name: "main"}}},
	}
	after := before.DeepCopy()
	after.Annotations, after.Spec.SchedulingGates, after.Spec.NodeSelector = map[string]string{"a": "b"}, nil, map[string]string{"c": "d"}
	after.Status.Phase = corev1.PodRunning
	for _, tc := range []struct {
		patch client.Patch
		want  string
	}{
		{Status(before), `{"metadata":{"resourceVersion":"7"},"status":{"phase":"Running"}}`},
		{StatusOfSamePod(before), `{"metadata":{"uid":"uid"},"status":{"phase":"Running"}}`},
		{Scheduling(before), `{"metadata":{"uid":"uid","annotations":{"a":"b"}},"spec":{"schedulingGates":null,"nodeSelector":{"c":"d"}}}`},
	} {
		NewWithT(t).Expect(tc.patch.Data(after)).To(MatchJSON(tc.want))
	}
}
