package pod

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/podspec"
)

// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=queues,verbs=get;list;watch

var queueLabel = podspec.LabelPath(v1alpha1.LabelQueue)

// readQueue checks the queue that a Pod's label names. One that a PodGroup names is left to placement.
func readQueue(ctx context.Context, reader client.Reader, pod *corev1.Pod, pool *v1alpha1.NodePool) (verdict, error) {
	name := pod.Labels[v1alpha1.LabelQueue]
	switch {
	case name == "" && pool.Spec.RequireQueue && podspec.PodGroup(pod) == "":
		return refusal(field.Required(queueLabel, fmt.Sprintf(
			"NodePool %q requires a Queue; kubectl get queues.%s lists them", pool.Name, v1alpha1.Group))), nil
	case name == "":
		return verdict{}, nil
	case len(validation.IsDNS1123Subdomain(name)) > 0:
		return refusal(field.Invalid(queueLabel, name, "a Queue's name has only lower-case letters, digits, '-' and '.'")), nil
	}

	var queue v1alpha1.Queue
	switch err := reader.Get(ctx, client.ObjectKey{Name: name}, &queue); {
	case apierrors.IsNotFound(err):
		return warning("Queue %q does not exist; the Pod waits until it does", name), nil
	case err != nil:
		return verdict{}, fmt.Errorf("reading the Queue: %w", err)
	}
	v, err := checkNamespace(ctx, reader, pod.Namespace, queueLabel, "Queue", name, queue.Spec.NamespaceSelector)
	if queue.Spec.State == v1alpha1.QueueClosed {
		v.warnings = append(v.warnings, fmt.Sprintf("Queue %q is closed; the Pod waits until it is opened", name))
	}
	return v, err
}
