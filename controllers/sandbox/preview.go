package sandbox

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/api/v1alpha1"
)

// Preview returns the Pod that would back a Sandbox, for a plan.
func Preview(sandbox *v1alpha1.Sandbox) *corev1.Pod { return newPod(sandbox) }
