package cert

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// +kubebuilder:rbac:groups="",namespace=system,resources=secrets,verbs=list;watch
// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=mutatingwebhookconfigurations,resourceNames=nebula-mutating-webhook-configuration,verbs=list;watch
// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=validatingwebhookconfigurations,resourceNames=nebula-validating-webhook-configuration,verbs=list;watch

// serving chooses the certificate to serve, whoever issues it.
type serving struct {
	namespace string
	reader    client.Reader
	log       logr.Logger

	state      atomic.Pointer[state]
	ready      chan struct{}
	closeReady sync.Once
	lastLogged string
}

// state is what a replica serves, and who must trust it. It is never changed once stored.
type state struct {
	certificate *tls.Certificate
	hooks       []hook
	// unconfigured is set while a webhook configuration is missing.
	unconfigured error
}

func (s *serving) setup(mgr ctrl.Manager, objects cache.Cache) error {
	s.reader = objects
	s.log = mgr.GetLogger().WithName("webhook-cert")
	return addLoop(mgr, "webhook-cert", s, objects,
		&corev1.Secret{}, &admissionv1.MutatingWebhookConfiguration{}, &admissionv1.ValidatingWebhookConfiguration{})
}

// check verifies afresh each time, so that it also notices expiry.
func (s *serving) check() error {
	state := s.state.Load()
	switch {
	case state == nil:
		return errors.New("the Secret " + SecretName + " has not been read yet")
	case state.unconfigured != nil:
		return state.unconfigured
	}
	return verify(state.certificate, state.hooks)
}

func (s *serving) Reconcile(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
	var next state
	if previous := s.state.Load(); previous != nil {
		next.certificate = previous.certificate
	}
	s.report() // so that the log also has a start with no certificate, and an expiry that this pass mends
	err := s.load(ctx, &next)
	s.state.Store(&next)
	s.report()
	return ctrl.Result{}, err
}

func (s *serving) load(ctx context.Context, next *state) error {
	var mutating admissionv1.MutatingWebhookConfiguration
	var validating admissionv1.ValidatingWebhookConfiguration
	err := s.reader.Get(ctx, client.ObjectKey{Name: MutatingConfigurationName}, &mutating)
	if err == nil {
		err = s.reader.Get(ctx, client.ObjectKey{Name: ValidatingConfigurationName}, &validating)
	}
	if err != nil {
		next.unconfigured = fmt.Errorf("%w; helm upgrade restores it", err)
		return client.IgnoreNotFound(err)
	}
	next.hooks = hooksOf(&mutating, &validating)

	var secret corev1.Secret
	if err := s.reader.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: SecretName}, &secret); err != nil {
		return client.IgnoreNotFound(err)
	}
	// The issuer replaces a pair that does not parse. And a new CA reaches
	// the Secret before the caBundles, so a trusted certificate stays until they follow.
	if issued, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey]); err == nil {
		if verify(&issued, next.hooks) == nil || verify(next.certificate, next.hooks) != nil {
			next.certificate = &issued
		}
	}
	return nil
}

// report logs each change of verdict once, and opens the gate for the controllers.
func (s *serving) report() {
	const trusted = "trusted"
	verdict := trusted
	if err := s.check(); err != nil {
		verdict = err.Error()
	}
	if verdict == s.lastLogged {
		return
	}
	s.lastLogged = verdict
	if verdict != trusted {
		s.log.Info("waiting for the webhook certificate to be ready", "reason", verdict)
		return
	}
	s.log.Info("the webhook certificate is ready")
	s.closeReady.Do(func() { close(s.ready) })
}
