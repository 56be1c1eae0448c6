package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/providers"
)

const (
	addressPoll = time.Second
	// reasonNoConfig is what a kubelet says of a container whose variables are missing.
	reasonNoConfig = "CreateContainerConfigError"
)

var pullFailures = []string{
	"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError", "RegistryUnavailable", "SignatureValidationFailed",
}

// Address opens the gate but withholds the containers' variables. The kubelet then makes the Pod's
// sandbox, which has the address, and pulls the first images, but can create no container.
func (m *member) Address(ctx context.Context, ref providers.Ref, pod *corev1.Pod, in providers.Inputs) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	remote, err := m.get(ctx, ref)
	if err != nil {
		return "", err
	}
	if startable(remote) && !addressed(remote) {
		volumes, _, err := inputSecrets(remote, pod, in)
		if err != nil {
			return "", err
		}
		if err := m.unblock(ctx, ref, remote, volumes, []*corev1.Secret{gateSecret(remote, in.RegistryAuth)}, annotationAddressed); err != nil {
			return "", err
		}
	}
	return addressOf(remote)
}

func addressed(pod *corev1.Pod) bool {
	return metav1.HasAnnotation(pod.ObjectMeta, annotationAddressed)
}

// addressOf waits for the kubelet to miss the variables, which it does only once it has the image. A
// gang's other members therefore do not start without one that cannot.
func addressOf(pod *corev1.Pod) (string, error) {
	notYet := func(why string) (string, error) {
		return "", providers.RetryAfter(fmt.Errorf("%w: %s", providers.ErrThrottled, why), addressPoll)
	}
	ready := metav1.HasAnnotation(pod.ObjectMeta, annotationStarted)
	if !ready && !startable(pod) {
		return "", errors.New("the Pod ended in the member cluster before it was started")
	}
	if startable(pod) {
		for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			waiting := c.State.Waiting
			if waiting != nil && slices.Contains(pullFailures, waiting.Reason) {
				return notYet(fmt.Sprintf("the member cluster cannot pull image %s: %s: %s", c.Image, waiting.Reason, waiting.Message))
			}
			ready = ready || c.ContainerID != "" || waiting != nil && waiting.Reason == reasonNoConfig
		}
	}
	if !ready || pod.Status.PodIP == "" {
		return notYet("the member cluster is setting up the Pod's network and pulling its image")
	}
	return pod.Status.PodIP, nil
}

// awaitsVariables reports whether a container is held back by Address, which is no fault of its own.
func awaitsVariables(pod *corev1.Pod, c *corev1.ContainerStatus) bool {
	waiting := c.State.Waiting
	return waiting != nil && waiting.Reason == reasonNoConfig && addressed(pod) &&
		strings.Contains(waiting.Message, envSecret(pod.Annotations[annotationGate], c.Name))
}

// admitPeers lets a gang's addresses through the tenant's isolation, to this Pod alone.
func (m *member) admitPeers(ctx context.Context, remote *corev1.Pod, peers []string) error {
	var from []networkingv1.NetworkPolicyPeer
	for _, peer := range slices.Compact(slices.Sorted(slices.Values(peers))) {
		if peer == "" {
			continue
		}
		addr, err := netip.ParseAddr(peer)
		if err != nil {
			return invalid("the gang's peer %q is not an IP address", peer)
		}
		addr = addr.Unmap()
		from = append(from, networkingv1.NetworkPolicyPeer{IPBlock: &networkingv1.IPBlock{CIDR: netip.PrefixFrom(addr, addr.BitLen()).String()}})
	}
	// A rule that names no source admits every one.
	if len(from) == 0 {
		return nil
	}
	key, _ := providers.KeyFromTags(remote.Labels)
	_, err := m.network.NetworkPolicies(remote.Namespace).Create(ctx, &networkingv1.NetworkPolicy{
		ObjectMeta: ownedBy(remote, remote.Annotations[annotationGate]+"-peers"),
		Spec: networkingv1.NetworkPolicySpec{
			PodSelector: metav1.LabelSelector{MatchLabels: key.Tags()},
			PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
			Ingress:     []networkingv1.NetworkPolicyIngressRule{{From: from}},
		},
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return classify(err)
}
