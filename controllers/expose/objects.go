package expose

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/nebula/nebula/api/v1alpha1"
)

// apply creates or updates the object of a Sandbox's name, unless that is someone else's. fill spells
// out the API's defaults, or each look would be a write.
func (r *Reconciler) apply(ctx context.Context, sandbox *v1alpha1.Sandbox, kind string, obj client.Object, fill func()) error {
	obj.SetNamespace(sandbox.Namespace)
	obj.SetName(sandbox.Name)
	_, err := controllerutil.CreateOrUpdate(ctx, r.Client, obj, func() error {
		if obj.GetUID() == "" {
			obj.SetLabels(map[string]string{v1alpha1.LabelSandbox: sandbox.Name})
			obj.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(sandbox, v1alpha1.GroupVersion.WithKind("Sandbox"))})
		} else if !metav1.IsControlledBy(obj, sandbox) {
			return refusal{v1alpha1.ReasonNameTaken,
				fmt.Sprintf("%s %s exists and is not this Sandbox's; delete it, or give the Sandbox another name", kind, sandbox.Name)}
		}
		fill()
		return nil
	})
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		return refusal{v1alpha1.ReasonRefused, fmt.Sprintf("%s %s was refused: %v", kind, sandbox.Name, err)}
	}
	return err
}

// remove deletes a Sandbox's own objects of some kinds.
func (r *Reconciler) remove(ctx context.Context, sandbox *v1alpha1.Sandbox, kinds ...client.Object) error {
	for _, obj := range kinds {
		err := r.Client.Get(ctx, client.ObjectKeyFromObject(sandbox), obj)
		if err == nil && metav1.IsControlledBy(obj, sandbox) && obj.GetDeletionTimestamp() == nil {
			err = r.Client.Delete(ctx, obj, client.Preconditions{UID: new(obj.GetUID())})
		}
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("withdrawing the Sandbox's ports: %w", err)
		}
	}
	return nil
}

func (r *Reconciler) routeKinds() []client.Object {
	if r.httpRoutes {
		return []client.Object{&networkingv1.Ingress{}, &gatewayv1.HTTPRoute{}}
	}
	return []client.Object{&networkingv1.Ingress{}}
}

// applyService leaves the type to the user, who may make it a NodePort or LoadBalancer.
func (r *Reconciler) applyService(ctx context.Context, sandbox *v1alpha1.Sandbox) error {
	service := &corev1.Service{}
	return r.apply(ctx, sandbox, "Service", service, func() {
		nodePorts := map[int32]int32{}
		for _, port := range service.Spec.Ports {
			nodePorts[port.Port] = port.NodePort
		}
		service.Spec.Selector = map[string]string{v1alpha1.LabelSandbox: sandbox.Name}
		service.Spec.Ports = nil
		for _, port := range sandbox.Spec.Ports {
			service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{
				Name: cmp.Or(port.Name, fmt.Sprint("tcp-", port.Port)), Protocol: corev1.ProtocolTCP,
				Port: port.Port, TargetPort: intstr.FromInt32(port.Port), NodePort: nodePorts[port.Port],
			})
		}
	})
}

// applyRoute leads a host to the Sandbox's first port, by the kind of object that the install uses and no other.
func (r *Reconciler) applyRoute(ctx context.Context, sandbox *v1alpha1.Sandbox, host string) (outcome, error) {
	url := r.Config.url(host)
	result := outcome{v1alpha1.ReasonExposed, fmt.Sprintf("%s leads to port %d", url, sandbox.Spec.Ports[0].Port), url}
	if r.Config.Gateway.Name == "" {
		ingress := &networkingv1.Ingress{}
		if err := r.apply(ctx, sandbox, "Ingress", ingress, func() { r.fillIngress(ingress, sandbox, host) }); err != nil || !r.httpRoutes {
			return result, err
		}
		return result, r.remove(ctx, sandbox, &gatewayv1.HTTPRoute{})
	}

	route := &gatewayv1.HTTPRoute{}
	if err := r.apply(ctx, sandbox, "HTTPRoute", route, func() { r.fillHTTPRoute(route, sandbox, host) }); err != nil {
		return result, err
	}
	for _, parent := range route.Status.Parents {
		accepted := meta.FindStatusCondition(parent.Conditions, string(gatewayv1.RouteConditionAccepted))
		if accepted != nil && accepted.Status == metav1.ConditionFalse && accepted.ObservedGeneration == route.Generation {
			result.reason = v1alpha1.ReasonRefused
			result.message = fmt.Sprintf("Gateway %s has not accepted the HTTPRoute: %s: %s", parent.ParentRef.Name, accepted.Reason, accepted.Message)
		}
	}
	return result, r.remove(ctx, sandbox, &networkingv1.Ingress{})
}

// annotate never removes an annotation: one that asks for a login must outlast an upgrade that forgot the values.
func (r *Reconciler) annotate(obj *metav1.ObjectMeta) {
	for key, value := range r.Config.Annotations {
		metav1.SetMetaDataAnnotation(obj, key, value)
	}
}

func (r *Reconciler) fillIngress(ingress *networkingv1.Ingress, sandbox *v1alpha1.Sandbox, host string) {
	r.annotate(&ingress.ObjectMeta)
	if r.Config.IngressClass != "" {
		ingress.Spec.IngressClassName = new(r.Config.IngressClass)
	}
	ingress.Spec.Rules = []networkingv1.IngressRule{{Host: host, IngressRuleValue: networkingv1.IngressRuleValue{
		HTTP: &networkingv1.HTTPIngressRuleValue{Paths: []networkingv1.HTTPIngressPath{{
			Path: "/", PathType: new(networkingv1.PathTypePrefix),
			Backend: networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{
				Name: sandbox.Name, Port: networkingv1.ServiceBackendPort{Number: sandbox.Spec.Ports[0].Port},
			}},
		}}},
	}}}
	if ingress.Spec.TLS = nil; r.Config.TLS {
		// With no Secret named, the ingress controller uses its own certificate. cert-manager needs one to write to.
		tls := networkingv1.IngressTLS{Hosts: []string{host}}
		if slices.ContainsFunc(slices.Collect(maps.Keys(ingress.Annotations)), func(key string) bool { return strings.HasPrefix(key, "cert-manager.io/") }) {
			tls.SecretName = sandbox.Name + "-sandbox-tls"
		}
		ingress.Spec.TLS = []networkingv1.IngressTLS{tls}
	}
}

func (r *Reconciler) fillHTTPRoute(route *gatewayv1.HTTPRoute, sandbox *v1alpha1.Sandbox, host string) {
	r.annotate(&route.ObjectMeta)
	gateway := r.Config.Gateway
	parent := gatewayv1.ParentReference{
		Group: new(gatewayv1.Group(gatewayv1.GroupName)), Kind: new(gatewayv1.Kind("Gateway")),
		Namespace: new(gatewayv1.Namespace(cmp.Or(gateway.Namespace, sandbox.Namespace))), Name: gatewayv1.ObjectName(gateway.Name),
	}
	if gateway.Section != "" {
		parent.SectionName = new(gatewayv1.SectionName(gateway.Section))
	}
	route.Spec.ParentRefs = []gatewayv1.ParentReference{parent}
	route.Spec.Hostnames = []gatewayv1.Hostname{gatewayv1.Hostname(host)}
	route.Spec.Rules = []gatewayv1.HTTPRouteRule{{
		Matches: []gatewayv1.HTTPRouteMatch{{Path: &gatewayv1.HTTPPathMatch{Type: new(gatewayv1.PathMatchPathPrefix), Value: new("/")}}},
		BackendRefs: []gatewayv1.HTTPBackendRef{{BackendRef: gatewayv1.BackendRef{
			Weight: new(int32(1)),
			BackendObjectReference: gatewayv1.BackendObjectReference{
				Group: new(gatewayv1.Group("")), Kind: new(gatewayv1.Kind("Service")),
				Name: gatewayv1.ObjectName(sandbox.Name), Port: new(sandbox.Spec.Ports[0].Port),
			},
		}}},
	}}
}
