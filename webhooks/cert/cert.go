// Package cert gives the admission webhooks their TLS certificate with no
// outside help, and tells when the API server can call them.
//
// Every replica does the same work, leader or not: it creates the Secret, lets
// cert-controller fill it and inject the CA, and serves from memory. Where the
// chart hands the Secret to cert-manager, it only serves.
package cert

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Names of the objects that this package shares with the chart.
const (
	SecretName                  = "nebula-webhook-server-cert"
	ServiceName                 = "nebula-webhook-service"
	MutatingConfigurationName   = "nebula-mutating-webhook-configuration"
	ValidatingConfigurationName = "nebula-validating-webhook-configuration"
	// certificateName is cert-manager's Certificate, where there is one.
	certificateName = "nebula-webhook"
)

// Options configure a Keeper.
type Options struct {
	// Namespace holds the Secret and the webhook Service.
	Namespace string
	// PodName is how the replica recognises itself among the Service's endpoints.
	PodName string
	// ExtraDNSNames are added to a newly issued certificate, for a manager that
	// the API server calls by URL. They cannot be IP addresses.
	ExtraDNSNames []string
}

// Keeper keeps the webhook server's certificate issued, trusted and served.
type Keeper struct {
	options Options
	serving *serving
	route   *route

	renewalCheck time.Duration
}

// New returns a Keeper that has no certificate until its manager runs.
func New(options Options) *Keeper {
	serving := &serving{namespace: options.Namespace, ready: make(chan struct{})}
	return &Keeper{
		options:      options,
		serving:      serving,
		route:        &route{namespace: options.Namespace, podName: options.PodName, serving: serving, patience: routePatience},
		renewalCheck: 12 * time.Hour,
	}
}

// SetupWithManager adds the Keeper's loops to mgr. They have their own cache of
// the few objects that they read, so they ask nothing of the manager's.
func (k *Keeper) SetupWithManager(mgr ctrl.Manager) error {
	if k.options.Namespace == "" {
		return errors.New("the webhook certificate needs the manager's namespace")
	}
	objects, err := newCache(mgr, k.options.Namespace)
	if err != nil {
		return fmt.Errorf("creating the webhook certificate's cache: %w", err)
	}
	if err := mgr.Add(everyReplica(objects.Start)); err != nil {
		return err
	}
	if err := (&issuing{options: k.options, renewalCheck: k.renewalCheck}).setup(mgr, objects); err != nil {
		return err
	}
	if err := k.serving.setup(mgr, objects); err != nil {
		return err
	}
	return k.route.setup(mgr, objects)
}

// GetCertificate is for a tls.Config. WebhookServer already uses it.
func (k *Keeper) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if state := k.serving.state.Load(); state != nil && state.certificate != nil {
		return state.certificate, nil
	}
	return nil, errNotIssued
}

// Ready is closed once the served certificate has verified against every caBundle.
func (k *Keeper) Ready() <-chan struct{} {
	return k.serving.ready
}

// Check is a healthz.Checker for /readyz. It passes while the served certificate
// verifies against the live caBundles, once the API server has reached a replica.
func (k *Keeper) Check(*http.Request) error {
	if err := k.serving.check(); err != nil {
		return err
	}
	return k.route.check()
}

func newCache(mgr ctrl.Manager, namespace string) (cache.Cache, error) {
	named := func(name string) cache.ByObject {
		return cache.ByObject{Field: fields.OneTermEqualSelector("metadata.name", name)}
	}
	return cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient:        mgr.GetHTTPClient(),
		Scheme:            mgr.GetScheme(),
		Mapper:            mgr.GetRESTMapper(),
		DefaultNamespaces: map[string]cache.Config{namespace: {}},
		ByObject: map[client.Object]cache.ByObject{
			&corev1.Secret{}:  named(SecretName),
			&corev1.Service{}: named(ServiceName),
			&admissionv1.MutatingWebhookConfiguration{}:   named(MutatingConfigurationName),
			&admissionv1.ValidatingWebhookConfiguration{}: named(ValidatingConfigurationName),
			&discoveryv1.EndpointSlice{}: {
				Label: labels.SelectorFromSet(labels.Set{discoveryv1.LabelServiceName: ServiceName}),
			},
		},
	})
}
