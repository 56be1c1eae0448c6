package placement

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/podspec"
)

// checkPool finds the Pod's pool, if its namespace may use it.
func (r *Reconciler) checkPool(ctx context.Context, pod *corev1.Pod, a *applicant) (*hold, error) {
	name := pod.Labels[v1alpha1.LabelNodePool]
	if name == "" {
		return holdf(v1alpha1.ReasonInvalidPod, "label %s must name a NodePool", v1alpha1.LabelNodePool), nil
	}
	// Only read, and shared by all the applicants of a pool.
	a.pool = &v1alpha1.NodePool{}
	if err := r.Client.Get(ctx, client.ObjectKey{Name: name}, a.pool, client.UnsafeDisableDeepCopy); apierrors.IsNotFound(err) {
		return holdf(v1alpha1.ReasonPoolNotFound, "NodePool %s does not exist; the Pod starts when it does", name), nil
	} else if err != nil {
		return nil, err
	}
	return r.checkNamespace(ctx, pod, "NodePool "+name, a.pool.Spec.NamespaceSelector, v1alpha1.ReasonPoolForbidden)
}

// checkQueue holds a Pod back unless its queue admits it, or it needs none.
func (r *Reconciler) checkQueue(ctx context.Context, pod *corev1.Pod, a *applicant) (*hold, error) {
	if a.queue == "" {
		if a.pool.Spec.RequireQueue {
			return holdf(v1alpha1.ReasonQueueRequired, "NodePool %s requires a Queue; name one in the label %s", a.pool.Name, v1alpha1.LabelQueue), nil
		}
		return nil, nil
	}
	queue := &v1alpha1.Queue{}
	if err := r.Client.Get(ctx, client.ObjectKey{Name: a.queue}, queue); apierrors.IsNotFound(err) {
		return holdf(v1alpha1.ReasonQueueNotFound, "Queue %s does not exist; the Pod starts when it does", a.queue), nil
	} else if err != nil {
		return nil, err
	}
	held, err := r.checkNamespace(ctx, pod, "Queue "+queue.Name, queue.Spec.NamespaceSelector, v1alpha1.ReasonQueueForbidden)
	if held != nil {
		a.queue = "" // it is not among that queue's pending Pods
	} else if queue.Spec.State == v1alpha1.QueueClosed {
		held = holdf(v1alpha1.ReasonQueueClosed, "Queue %s is closed; the Pod starts when it is opened", queue.Name)
	}
	return held, err
}

func (r *Reconciler) checkNamespace(ctx context.Context, pod *corev1.Pod, owner string, selector *metav1.LabelSelector, reason string) (*hold, error) {
	if selector == nil {
		return nil, nil
	}
	namespace := namespaceMetadata()
	if err := r.Client.Get(ctx, client.ObjectKey{Name: pod.Namespace}, namespace); err != nil {
		return nil, err
	}
	switch allowed, err := podspec.Allows(owner, selector, namespace.Labels); {
	case err != nil:
		return holdf(reason, "%v", err), nil
	case !allowed:
		return holdf(reason, "the namespaceSelector of %s excludes namespace %s", owner, pod.Namespace), nil
	}
	return nil, nil
}

func namespaceMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}}
}
