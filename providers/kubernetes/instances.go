package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/retry"

	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/providers"
)

const listPageSize = 500

func (m *member) Find(ctx context.Context, ref providers.Ref) (providers.Instance, error) {
	pod, err := m.get(ctx, ref)
	if err != nil {
		return providers.Instance{}, err
	}
	return m.instance(pod), nil
}

func (m *member) List(ctx context.Context) ([]providers.Instance, error) {
	var instances []providers.Instance
	opts := metav1.ListOptions{LabelSelector: m.selector(), Limit: listPageSize}
	for {
		page, err := m.listPods(ctx, opts)
		if err != nil {
			return nil, err
		}
		for i := range page.Items {
			if _, ok := m.owns(&page.Items[i]); ok {
				instances = append(instances, m.instance(&page.Items[i]))
			}
		}
		if opts.Continue = page.Continue; opts.Continue == "" {
			return instances, nil
		}
	}
}

func (m *member) listPods(ctx context.Context, opts metav1.ListOptions) (*corev1.PodList, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	list, err := m.core.Pods(metav1.NamespaceAll).List(ctx, opts)
	return list, classify(err)
}

// Terminate leaves the last word to the member's kubelet, which removes the Pod once its containers
// are gone, and which sees out a grace that it has already begun. The Pod's Secrets follow it.
func (m *member) Terminate(ctx context.Context, ref providers.Ref) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := retry.RetryOnConflict(conflictRetry, func() error {
		pod, err := m.get(ctx, ref)
		if err != nil {
			return err
		}
		// The finalizer goes first: a crash in between then leaves a Pod that is plainly still held.
		if kept(pod) {
			if pod, err = m.patchPod(ctx, pod, patch{Metadata: metadataPatch{RemoveFinalizers: []string{finalizer}}}); err != nil {
				return err
			}
		}
		return m.deletePod(ctx, pod, 0)
	})
	if errors.Is(err, providers.ErrNotFound) {
		return nil
	}
	return err
}

// get reads a remote Pod from the member's API server, and checks that it is the key's.
func (m *member) get(ctx context.Context, ref providers.Ref) (*corev1.Pod, error) {
	if ref.ID == "" {
		return m.getByKey(ctx, ref.Key)
	}
	namespace, name, _ := strings.Cut(ref.ID, "/")
	if namespace == "" || name == "" {
		return nil, fmt.Errorf("instance ID %q is not of the form namespace/name", ref.ID)
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	pod, err := m.core.Pods(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, classifyPod(err)
	}
	if key, ok := m.owns(pod); !ok || key != ref.Key {
		return nil, fmt.Errorf("%w: Pod %s in the member cluster has other labels", providers.ErrNotOwned, ref.ID)
	}
	return pod, nil
}

func (m *member) getByKey(ctx context.Context, key providers.Key) (*corev1.Pod, error) {
	list, err := m.listPods(ctx, metav1.ListOptions{LabelSelector: labels.Set(key.Tags()).String()})
	if err != nil {
		return nil, err
	}
	for i := range list.Items {
		if _, ok := m.owns(&list.Items[i]); ok {
			return &list.Items[i], nil
		}
	}
	return nil, fmt.Errorf("%w: the member cluster has no Pod %s", providers.ErrNotFound, podName(key))
}

// owns returns a remote Pod's key. Labels alone prove nothing, since anyone who can create a Pod in
// the member can copy them, so the Pod must also be where Launch would have put it.
func (m *member) owns(pod *corev1.Pod) (providers.Key, bool) {
	key, ok := providers.KeyFromTags(pod.Labels)
	tenant, _, _ := strings.Cut(pod.Annotations[annotationHomePod], "/")
	return key, ok && key.Install == m.install && pod.Name == podName(key) && pod.Namespace == m.namespaceFor(tenant)
}

func instanceID(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

func kept(pod *corev1.Pod) bool { return slices.Contains(pod.Finalizers, finalizer) }

// instance never says Gone: while the object exists there is something left for Terminate to do.
func (m *member) instance(pod *corev1.Pod) providers.Instance {
	key, _ := providers.KeyFromTags(pod.Labels)
	inst := providers.Instance{Ref: providers.Ref{Key: key, Region: m.region, ID: instanceID(pod)}}
	scheduled := pod.Spec.NodeName != ""
	switch {
	case scheduled && kept(pod):
		// Whatever befalls a started Pod, Status has a result to report before it is released.
		inst.State = providers.Held
	case pod.DeletionTimestamp != nil || podspec.Finished(pod):
		inst.State = providers.Ending
		inst.Message = cmp.Or(pod.Status.Message, "the Pod is being removed from the member cluster")
	case scheduled:
		inst.State = providers.Held
	default:
		inst.State, inst.Message = providers.Queued, "waiting for the member cluster's scheduler"
		if c := condition(pod, corev1.PodScheduled); c.Status == corev1.ConditionFalse {
			// A nominated node is room that is being made.
			inst.Full = c.Reason == corev1.PodReasonUnschedulable && pod.Status.NominatedNodeName == "" && !awaitsPVCs(c.Message)
			inst.Message = cmp.Or(c.Message, inst.Message)
		}
	}
	return inst
}
