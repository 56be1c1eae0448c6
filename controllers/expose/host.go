package expose

import (
	"context"
	"fmt"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/nebula/nebula/api/v1alpha1"
)

// holders says who has a route for a host.
type holders struct{ self, other bool }

// takeHost gives a Sandbox its route, if the host is free or already its own.
//
// The API server is asked before the route is made and again after, so of two that come at once, at least one sees
// the other. Only then does the URL go into the status. From there on the host is held, whatever others create.
func (r *Reconciler) takeHost(ctx context.Context, sandbox *v1alpha1.Sandbox, host string) (outcome, error) {
	// The message does not say who: that may be another tenant.
	taken := refusal{v1alpha1.ReasonHostTaken, "Another Ingress or HTTPRoute has the host " + host + "; give expose another name"}
	recorded := strings.HasSuffix(sandbox.Status.URL, "://"+host)

	// The cache can show that a host is still ours, or still another's, but never that it is free.
	found, err := r.findHolders(ctx, r.Client, sandbox, host)
	if err == nil && (recorded && !found.self || !recorded && !found.other) {
		found, err = r.findHolders(ctx, r.Live, sandbox, host)
	}
	switch {
	case err != nil:
		return outcome{}, err
	case recorded && found.self:
		return r.applyRoute(ctx, sandbox, host)
	case found.other:
		return outcome{}, taken
	}

	result, err := r.applyRoute(ctx, sandbox, host)
	if err == nil {
		found, err = r.findHolders(ctx, r.Live, sandbox, host)
	}
	if found.other {
		return outcome{}, taken
	}
	return result, err
}

// findHolders goes through every Ingress and HTTPRoute of the cluster.
func (r *Reconciler) findHolders(ctx context.Context, reader client.Reader, sandbox *v1alpha1.Sandbox, host string) (found holders, err error) {
	note := func(route metav1.Object, name string) {
		if metav1.IsControlledBy(route, sandbox) && route.GetNamespace() == sandbox.Namespace {
			found.self = found.self || name == host
		} else if name == host || route.GetNamespace() != sandbox.Namespace && r.reserves(name, host) {
			found.other = true
		}
	}

	var ingresses networkingv1.IngressList
	if err := reader.List(ctx, &ingresses, client.UnsafeDisableDeepCopy); err != nil {
		return found, fmt.Errorf("listing Ingresses: %w", err)
	}
	for _, ingress := range ingresses.Items {
		for _, rule := range ingress.Spec.Rules {
			note(&ingress, rule.Host)
		}
		for _, tls := range ingress.Spec.TLS {
			for _, name := range tls.Hosts {
				if name == host { // a wildcard here only describes a certificate
					note(&ingress, name)
				}
			}
		}
	}

	var routes gatewayv1.HTTPRouteList
	if r.httpRoutes {
		// The kind is not found if the Gateway API has since been removed.
		if err := reader.List(ctx, &routes, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
			return found, fmt.Errorf("listing HTTPRoutes: %w", err)
		}
	}
	for _, route := range routes.Items {
		for _, name := range route.Spec.Hostnames {
			note(&route, string(name))
		}
	}
	return found, nil
}

// reserves reports whether name is a wildcard whose traffic a route for host would take. One over the
// whole of the install's domain reserves nothing in it, since that domain is there to be shared.
func (r *Reconciler) reserves(name, host string) bool {
	suffix, wild := strings.CutPrefix(name, "*")
	domain := "." + r.Config.Domain
	return wild && strings.HasSuffix(host, suffix) && (!strings.HasSuffix(host, domain) || !strings.HasSuffix(domain, suffix))
}
