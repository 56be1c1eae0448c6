package kubernetes

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/nebula/nebula/providers"
)

func (m *member) Launch(ctx context.Context, req providers.LaunchRequest) (providers.Instance, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	pod, err := m.launch(ctx, req)
	if err != nil {
		return providers.Instance{}, err
	}
	return m.instance(pod), nil
}

func (m *member) launch(ctx context.Context, req providers.LaunchRequest) (*corev1.Pod, error) {
	pod, err := remotePod(req, m.namespaceFor(req.Pod.Namespace))
	if err != nil {
		return nil, err
	}
	// Sending nothing is a definite no, which lets the Pod fail over. One more timeout would not be.
	if err := m.watch.silent(); err != nil {
		return nil, fmt.Errorf("%w: %w", providers.ErrUnreachable, err)
	}
	// A repeated create could be refused for the quota that the first one is using, so look first.
	ref := providers.Ref{Key: req.Key, ID: instanceID(pod)}
	if existing, err := m.get(ctx, ref); !errors.Is(err, providers.ErrNotFound) {
		return existing, err
	}

	terms, err := m.nodeTerms(ctx, req.Needs)
	if err != nil {
		return nil, err
	}
	pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: terms},
	}}
	if err := m.reserveNamespace(ctx, req.Pod.Namespace); err != nil {
		return nil, err
	}
	if err := m.checkVersionedFields(ctx, pod); err != nil {
		return nil, err
	}
	if err := m.ensurePVCs(ctx, pod.Namespace, req.Disks); err != nil {
		return nil, err
	}

	created, err := m.create(ctx, pod, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		return created, classify(err)
	}
	existing, err := m.get(ctx, ref)
	if err != nil {
		// Not wrapped: an instance exists, so this must not read as a refusal.
		return nil, fmt.Errorf("reading the Pod that another launch created: %s", err.Error())
	}
	return existing, nil
}

// create asks once. After a retry, a refusal would say nothing about the request before it.
func (m *member) create(ctx context.Context, pod *corev1.Pod, opts metav1.CreateOptions) (*corev1.Pod, error) {
	created := &corev1.Pod{}
	return created, m.core.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").
		VersionedParams(&opts, scheme.ParameterCodec).Timeout(callTimeout).MaxRetries(0).
		Body(pod).Do(ctx).Into(created)
}

// checkVersionedFields refuses a Pod that needs a feature which the member would drop in silence.
func (m *member) checkVersionedFields(ctx context.Context, pod *corev1.Pod) error {
	wanted := versionedFields(pod)
	if wanted.Len() == 0 {
		return nil
	}
	admitted, err := m.create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return classify(err)
	}
	if field, dropped := wanted.Difference(versionedFields(admitted)).PopAny(); dropped {
		return invalid("the member cluster does not support %s; remove it, or turn its feature gate on there", field)
	}
	return nil
}
