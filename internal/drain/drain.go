// Package drain empties Nodes within disruption budgets. No call waits: repeat it until nothing is left.
package drain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/podspec"
)

const (
	// annotationSince is when the drain of a Node began.
	annotationSince = v1alpha1.Group + "/draining-since"
	// annotationWasCordoned keeps Release from undoing someone else's cordon.
	annotationWasCordoned = v1alpha1.Group + "/was-cordoned"
	// overdue is how long past its grace period a Pod is waited for. Only a finalizer or a dead kubelet keeps one longer.
	overdue = time.Minute
)

// Drainer drains Nodes.
type Drainer struct {
	// Client must not cache Pods.
	Client client.Client
	// API evicts. The Client would sleep through a budget's Retry-After.
	API   kubernetes.Interface
	Clock clock.PassiveClock
}

// Cordon keeps new Pods off a Node.
func (d Drainer) Cordon(ctx context.Context, node *corev1.Node) error {
	_, begun := node.Annotations[annotationSince]
	if begun && node.Spec.Unschedulable {
		return nil
	}
	return d.patch(ctx, node, func() {
		if !begun {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, annotationSince, d.Clock.Now().UTC().Format(time.RFC3339))
			if node.Spec.Unschedulable {
				node.Annotations[annotationWasCordoned] = "true"
			}
		}
		node.Spec.Unschedulable = true
	})
}

// Release undoes Cordon, and leaves alone a Node that it has not touched.
func (d Drainer) Release(ctx context.Context, node *corev1.Node) error {
	if _, begun := node.Annotations[annotationSince]; !begun {
		return nil
	}
	return d.patch(ctx, node, func() {
		node.Spec.Unschedulable = node.Spec.Unschedulable && node.Annotations[annotationWasCordoned] != ""
		delete(node.Annotations, annotationSince)
		delete(node.Annotations, annotationWasCordoned)
	})
}

// patch carries a lock, since who cordoned the Node was read from a cache.
func (d Drainer) patch(ctx context.Context, node *corev1.Node, change func()) error {
	patch := client.MergeFromWithOptions(node.DeepCopy(), client.MergeFromWithOptimisticLock{})
	change()
	return client.IgnoreNotFound(d.Client.Patch(ctx, node, patch))
}

// Evict asks the Pods of a cordoned Node to go. It says what is still waited for, or nothing if the Node is empty.
func (d Drainer) Evict(ctx context.Context, node *corev1.Node) (string, error) {
	var pods corev1.PodList
	if err := d.Client.List(ctx, &pods, client.MatchingFields{"spec.nodeName": node.Name}); err != nil {
		return "", fmt.Errorf("listing the Pods of Node %s: %w", node.Name, err)
	}
	var residents, latecomers []*corev1.Pod
	for i := range pods.Items {
		switch pod := &pods.Items[i]; {
		case d.ignores(pod):
		case cameLate(pod, node):
			latecomers = append(latecomers, pod)
		default:
			residents = append(residents, pod)
		}
	}
	if refusal, stopping, err := d.evictAll(ctx, residents); refusal != "" || err != nil {
		return refusal, err
	} else if stopping {
		return "the Pods of Node " + node.Name + " are stopping", nil
	}
	// These would come again, so they go last and are not waited for. Their budgets still hold.
	refusal, _, err := d.evictAll(ctx, latecomers)
	return refusal, err
}

// evictAll returns the first refusal, and whether any Pod is on its way out.
func (d Drainer) evictAll(ctx context.Context, pods []*corev1.Pod) (refusal string, stopping bool, _ error) {
	for _, pod := range pods {
		var err error
		if pod.DeletionTimestamp == nil {
			err = d.evict(ctx, pod)
		}
		switch _, answered := errors.AsType[*apierrors.StatusError](err); {
		case err == nil:
			stopping = true
		case !answered:
			return "", false, fmt.Errorf("evicting Pod %s/%s: %w", pod.Namespace, pod.Name, err)
		case refusal == "" && !apierrors.IsNotFound(err):
			refusal = fmt.Sprintf("Pod %s/%s on Node %s cannot be evicted: %s", pod.Namespace, pod.Name, pod.Spec.NodeName, why(err))
		}
	}
	return refusal, stopping, nil
}

func (d Drainer) evict(ctx context.Context, pod *corev1.Pod) error {
	return d.API.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").MaxRetries(0).
		Body(&policyv1.Eviction{
			TypeMeta:   metav1.TypeMeta{APIVersion: "policy/v1", Kind: "Eviction"},
			ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
			// A StatefulSet may have put a Pod of this name elsewhere by now.
			DeleteOptions: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID}},
		}).Do(ctx).Error()
}

// why prefers the cause, which names the budget.
func why(err error) string {
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		return cause.Message
	}
	return err.Error()
}

func (d Drainer) ignores(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return podspec.Finished(pod) || pod.Annotations[corev1.MirrorPodAnnotationKey] != "" || owner != nil && owner.Kind == "DaemonSet" ||
		pod.DeletionTimestamp != nil && d.Clock.Since(pod.DeletionTimestamp.Time) > overdue
}

// cameLate reports whether a Pod has come in spite of the cordon.
func cameLate(pod *corev1.Pod, node *corev1.Node) bool {
	since, _ := time.Parse(time.RFC3339, node.Annotations[annotationSince])
	return pod.CreationTimestamp.After(since) && slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
		return (t.Key == "" || t.Key == corev1.TaintNodeUnschedulable) && (t.Effect == "" || t.Effect == corev1.TaintEffectNoSchedule)
	})
}
