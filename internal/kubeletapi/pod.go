package kubeletapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/providers"
)

// +kubebuilder:rbac:groups="",resources=pods;nodes,verbs=get

// admit returns the Pod that a request names, if the caller may reach its node.
func (s *Server) admit(r *http.Request, guard *guard, verb string) (*corev1.Pod, error) {
	ctx := r.Context()
	caller, err := guard.authenticate(r)
	if err != nil {
		return nil, err
	}
	key := client.ObjectKey{Namespace: r.PathValue("namespace"), Name: r.PathValue("pod")}
	pod, found, findErr := s.find(ctx, key)

	// Only a caller who may reach every node learns that a Pod is on none of ours.
	node := everyNode
	if found {
		node = pod.Spec.NodeName
	}
	switch err := guard.authorize(ctx, caller, verb, "proxy", node); {
	case err != nil:
		return nil, err
	case findErr != nil:
		return nil, fmt.Errorf("reading pod %q: %w", key.Name, findErr)
	case !found:
		return nil, refusal{http.StatusNotFound, fmt.Sprintf("pod %q does not exist", key.Name)}
	}
	return pod, nil
}

// find returns a Pod that is bound to a virtual node.
func (s *Server) find(ctx context.Context, key client.ObjectKey) (*corev1.Pod, bool, error) {
	if len(validation.IsDNS1123Label(key.Namespace))+len(validation.IsDNS1123Subdomain(key.Name)) > 0 {
		return nil, false, nil
	}
	pod, node := &corev1.Pod{}, &corev1.Node{}
	if err := s.Client.Get(ctx, key, pod); err != nil || !strings.HasPrefix(pod.Spec.NodeName, v1alpha1.VirtualNodePrefix) {
		return nil, false, client.IgnoreNotFound(err)
	}
	// The prefix is not proof: a kind cluster called nebula has a nebula-control-plane.
	if err := s.Client.Get(ctx, client.ObjectKey{Name: pod.Spec.NodeName}, node); err != nil {
		return nil, false, client.IgnoreNotFound(err)
	}
	return pod, node.Name == v1alpha1.VirtualNodeName(node.Labels[v1alpha1.LabelProvider]), nil
}

// locate returns the instance of a Pod that has not finished.
func (s *Server) locate(ctx context.Context, pod *corev1.Pod) (providers.Workloads, providers.Ref, error) {
	if podspec.Finished(pod) {
		return nil, providers.Ref{}, badRequest(fmt.Sprintf("pod %q has finished; current phase is %s", pod.Name, pod.Status.Phase))
	}
	workloads, ref, err := s.Backend.Locate(ctx, pod)
	if errors.Is(err, providers.ErrNotFound) {
		err = badRequest(fmt.Sprintf("pod %q has no instance; see kubectl describe pod", pod.Name))
	}
	return workloads, ref, err
}

// containerStatus returns the status of one of a Pod's containers, which is empty until it has one.
func containerStatus(pod *corev1.Pod, name string) (corev1.ContainerStatus, error) {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses) {
		if status.Name == name {
			return status, nil
		}
	}
	if slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool { return c.Name == name }) {
		return corev1.ContainerStatus{Name: name}, nil
	}
	return corev1.ContainerStatus{}, refusal{http.StatusNotFound, fmt.Sprintf("container %q not found in pod %q", name, pod.Name)}
}

// notRunning says why a container does not run. Tools match on these words, which are a kubelet's.
func notRunning(pod *corev1.Pod, status corev1.ContainerStatus) string {
	var why string
	switch waiting := status.State.Waiting; {
	case status.State.Terminated != nil:
		why = "is terminated"
	case waiting == nil && podspec.Finished(pod):
		why = "is not available"
	case waiting == nil:
		why = "is waiting to start: ContainerCreating"
	case waiting.Reason == "ErrImagePull":
		why = "is waiting to start: image can't be pulled"
	case waiting.Reason == "ImagePullBackOff":
		why = "is waiting to start: trying and failing to pull image"
	default:
		why = "is waiting to start: " + waiting.Reason
	}
	return fmt.Sprintf("container %q in pod %q %s", status.Name, pod.Name, why)
}
