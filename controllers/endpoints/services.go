package endpoints

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
)

// Reasons of the events on a Service.
const (
	reasonHeadless     = "HeadlessService"
	reasonNotTCP       = "UnsupportedProtocol"
	reasonTooManyPorts = "TooManyPorts"
	reasonNoGateway    = "NoGateway"
)

// servicesOf returns the Services that select a Pod. They share memory with the cache.
func (r *Reconciler) servicesOf(ctx context.Context, pod client.Object) (services []*corev1.Service, _ error) {
	var list corev1.ServiceList
	err := r.Client.List(ctx, &list, client.InNamespace(pod.GetNamespace()), client.UnsafeDisableDeepCopy)
	for i := range list.Items {
		if service := &list.Items[i]; hasSelector(service) && labels.ValidatedSetSelector(service.Spec.Selector).Matches(labels.Set(pod.GetLabels())) {
			services = append(services, service)
		}
	}
	return services, err
}

// reaching returns, by name, those of a Pod's Services that can reach it, and warns of what they cannot.
func (r *Reconciler) reaching(ctx context.Context, pod *corev1.Pod) (services []*corev1.Service, _ error) {
	selecting, err := r.servicesOf(ctx, pod)
	for _, service := range selecting {
		if service.Spec.ClusterIP == corev1.ClusterIPNone {
			r.warn(service, reasonHeadless, "Nebula's Pods have no address of their own, so a headless Service leaves them out; give it a cluster IP")
			continue
		}
		if slices.ContainsFunc(service.Spec.Ports, func(port corev1.ServicePort) bool { return port.Protocol != corev1.ProtocolTCP }) {
			r.warn(service, reasonNotTCP, "Only TCP reaches Nebula's Pods; this Service's other ports leave them out")
		}
		services = append(services, service)
	}
	slices.SortFunc(services, func(a, b *corev1.Service) int { return cmp.Compare(a.Name, b.Name) })
	return services, err
}

func hasSelector(service *corev1.Service) bool {
	return len(service.Spec.Selector) > 0 && service.Spec.Type != corev1.ServiceTypeExternalName
}

// warn keeps one event of each kind on a version of a Service, however many Pods it selects.
func (r *Reconciler) warn(service *corev1.Service, reason, format string, args ...any) {
	key := [...]string{string(service.UID), service.ResourceVersion, reason}
	if _, said := r.warned.Get(key); !said {
		r.warned.Add(key, true, eventLife)
		r.Recorder.Eventf(service, nil, corev1.EventTypeWarning, reason, "Publish", format, args...)
	}
}

// targetPort returns the TCP port of a Pod that a Service's port means, if there is one.
func targetPort(port corev1.ServicePort, pod *corev1.Pod) (int32, bool) {
	if port.Protocol != corev1.ProtocolTCP {
		return 0, false
	}
	if port.TargetPort.Type == intstr.Int {
		return port.TargetPort.IntVal, true
	}
	for i, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		if i >= len(pod.Spec.Containers) && ptr.Deref(container.RestartPolicy, "") != corev1.ContainerRestartPolicyAlways {
			continue // only a sidecar is still running
		}
		for _, own := range container.Ports {
			if own.Name == port.TargetPort.StrVal && own.Protocol == corev1.ProtocolTCP {
				return own.ContainerPort, true
			}
		}
	}
	return 0, false
}

func gatewayPort(routes []v1alpha1.Route, port int32) (int32, bool) {
	for _, route := range routes {
		if route.Port == port {
			return route.GatewayPort, true
		}
	}
	return 0, false
}
