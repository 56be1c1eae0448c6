// Package podspec reads a Pod: what it needs, which of its fields can be honoured, and what of it
// travels to a provider. Nothing here calls an API or changes its arguments.
package podspec

import (
	"fmt"
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/nebula/nebula/api/v1alpha1"
)

var specPath = field.NewPath("spec")

// Policy is what the administrator lets a Pod take out of the cluster.
type Policy struct {
	// ForwardServiceAccountTokens sends a Pod's service-account tokens to its provider.
	ForwardServiceAccountTokens bool
}

// TokensStayHome explains a refusal under the default Policy.
const TokensStayHome = "service-account tokens stay in the cluster unless the Helm value forwardServiceAccountTokens is true"

// OptedIn reports whether the Pod asks to be run by Nebula.
func OptedIn(pod *corev1.Pod) bool { return pod.Labels[v1alpha1.LabelEnabled] == "true" }

// Gated reports whether the Pod has Nebula's scheduling gate.
func Gated(pod *corev1.Pod) bool {
	return slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: v1alpha1.SchedulingGate})
}

// Ungate removes Nebula's scheduling gate and leaves the others.
func Ungate(pod *corev1.Pod) {
	pod.Spec.SchedulingGates = slices.DeleteFunc(pod.Spec.SchedulingGates, func(gate corev1.PodSchedulingGate) bool {
		return gate.Name == v1alpha1.SchedulingGate
	})
}

// Finished reports whether the Pod's phase is final.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Allows reports whether the namespaceSelector of an owner, such as "NodePool gpus", admits a namespace
// with these labels. No selector allows everybody, and a malformed one nobody.
func Allows(owner string, namespaceSelector *metav1.LabelSelector, namespaceLabels map[string]string) (bool, error) {
	if namespaceSelector == nil {
		return true, nil
	}
	selector, err := metav1.LabelSelectorAsSelector(namespaceSelector)
	if err != nil {
		return false, fmt.Errorf("%s has an invalid namespaceSelector: %w", owner, err)
	}
	return selector.Matches(labels.Set(namespaceLabels)), nil
}

// Containers yields the Pod's init containers and then its containers, each with its field path.
func Containers(pod *corev1.Pod) iter.Seq2[*field.Path, *corev1.Container] {
	return func(yield func(*field.Path, *corev1.Container) bool) {
		for i := range pod.Spec.InitContainers {
			if !yield(specPath.Child("initContainers").Index(i), &pod.Spec.InitContainers[i]) {
				return
			}
		}
		for i := range pod.Spec.Containers {
			if !yield(specPath.Child("containers").Index(i), &pod.Spec.Containers[i]) {
				return
			}
		}
	}
}

// Container returns the container or init container with this name, or nil.
func Container(pod *corev1.Pod, name string) *corev1.Container {
	for _, c := range Containers(pod) {
		if c.Name == name {
			return c
		}
	}
	return nil
}

// LabelPath returns the field path of one of a Pod's labels.
func LabelPath(key string) *field.Path { return field.NewPath("metadata", "labels").Key(key) }
