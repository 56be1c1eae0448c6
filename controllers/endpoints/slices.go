package endpoints

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/utils/net"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/podstatus"
)

// choose returns the replica of the gateway that serves a Pod, or nil. Listing them all would give the Pod
// several times the share of a local one. When a replica comes or goes, only its own Pods move.
func choose(gateways []corev1.Pod, pod *corev1.Pod) (chosen *corev1.Pod) {
	var best []byte
	for i := range gateways {
		gateway := &gateways[i]
		sum := sha256.Sum256([]byte(gateway.UID + pod.UID))
		// One that is stopping still serves, and is better than none.
		if sum[0] = 0; gateway.DeletionTimestamp == nil {
			sum[0] = 1
		}
		if holds(gateway, corev1.PodReady) && bytes.Compare(sum[:], best) > 0 {
			chosen, best = gateway, sum[:]
		}
	}
	return chosen
}

func holds(pod *corev1.Pod, conditionType corev1.PodConditionType) bool {
	condition := podstatus.Condition(&pod.Status, conditionType)
	return condition != nil && condition.Status == corev1.ConditionTrue
}

// serving goes by the parts of the Ready condition. Kubernetes clears the whole while the manager is down, which says
// nothing of the Pod. When the manager clears it, the parts are stale.
func serving(pod *corev1.Pod) bool {
	if ready := podstatus.Condition(&pod.Status, corev1.PodReady); ready != nil && ready.Reason == v1alpha1.ReasonStatusUnknown {
		return false
	}
	return holds(pod, corev1.ContainersReady) &&
		!slices.ContainsFunc(pod.Spec.ReadinessGates, func(gate corev1.PodReadinessGate) bool { return !holds(pod, gate.ConditionType) })
}

// newSlices returns a slice for each IP family that the Service and the gateway share. Ports belong to a whole slice, so it has one Pod.
func newSlices(service *corev1.Service, pod *corev1.Pod, routes []v1alpha1.Route, gateway *corev1.Pod) (made []*discoveryv1.EndpointSlice) {
	var ports []discoveryv1.EndpointPort
	for _, port := range service.Spec.Ports {
		target, ok := targetPort(port, pod)
		if gatewayPort, routed := gatewayPort(routes, target); ok && routed {
			ports = append(ports, discoveryv1.EndpointPort{Name: &port.Name, Protocol: &port.Protocol, AppProtocol: port.AppProtocol, Port: &gatewayPort})
		}
	}
	labels := map[string]string{}
	maps.Copy(labels, service.Labels)
	labels[discoveryv1.LabelServiceName], labels[discoveryv1.LabelManagedBy] = service.Name, v1alpha1.Group
	terminating := pod.DeletionTimestamp != nil || holds(pod, v1alpha1.PodStopping)

	for _, ip := range gateway.Status.PodIPs {
		family := corev1.IPv4Protocol
		if utilnet.IsIPv6String(ip.IP) {
			family = corev1.IPv6Protocol
		}
		if len(ports) == 0 || !slices.Contains(service.Spec.IPFamilies, family) {
			continue
		}
		sum := sha256.Sum256([]byte(string(pod.UID) + string(family)))
		made = append(made, &discoveryv1.EndpointSlice{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: pod.Namespace, Name: fmt.Sprintf("%s-nebula-%x", service.Name, sum[:6]), Labels: labels,
				// It goes with the Pod even when no manager runs.
				OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID, Controller: new(true)}},
			},
			AddressType: discoveryv1.AddressType(family),
			Ports:       ports,
			Endpoints: []discoveryv1.Endpoint{{
				Addresses: []string{ip.IP},
				NodeName:  &gateway.Spec.NodeName,
				TargetRef: &corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
				Conditions: discoveryv1.EndpointConditions{
					Ready: new(service.Spec.PublishNotReadyAddresses || serving(pod) && !terminating), Serving: new(serving(pod)), Terminating: &terminating,
				},
			}},
		})
	}
	return made
}
