// Package podpatch makes strategic merge patches of Pods. Each compares only the part that it may change,
// since comparing two whole Pods costs more than sending the request.
package podpatch

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Status patches the status, and fails with a conflict if the Pod has changed at all since it was before.
func Status(before *corev1.Pod) client.Patch {
	return patch{before: before, part: status, locked: true}
}

// StatusOfSamePod patches the status, and fails only on a new Pod of the same name.
func StatusOfSamePod(before *corev1.Pod) client.Patch { return patch{before: before, part: status} }

// Scheduling patches the annotations and what the scheduler goes by, and fails only on a new Pod of the same name.
func Scheduling(before *corev1.Pod) client.Patch { return patch{before: before, part: scheduling} }

func status(pod *corev1.Pod) *corev1.Pod { return &corev1.Pod{Status: pod.Status} }

func scheduling(pod *corev1.Pod) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Annotations: pod.Annotations},
		Spec: corev1.PodSpec{
			SchedulingGates: pod.Spec.SchedulingGates, NodeSelector: pod.Spec.NodeSelector, Affinity: pod.Spec.Affinity, Tolerations: pod.Spec.Tolerations,
		},
	}
}

type patch struct {
	before *corev1.Pod
	part   func(*corev1.Pod) *corev1.Pod
	locked bool
}

func (patch) Type() types.PatchType { return types.StrategicMergePatchType }

func (p patch) Data(obj client.Object) ([]byte, error) {
	// A field that only the second has goes into the patch, where the API server checks it.
	after := p.part(obj.(*corev1.Pod))
	if p.locked {
		after.ResourceVersion = p.before.ResourceVersion
	} else {
		after.UID = p.before.UID
	}
	return client.StrategicMergeFrom(p.part(p.before)).Data(after)
}
