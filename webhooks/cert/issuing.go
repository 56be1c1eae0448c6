package cert

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// +kubebuilder:rbac:groups="",namespace=system,resources=secrets,verbs=create
// +kubebuilder:rbac:groups="",namespace=system,resources=secrets,resourceNames=nebula-webhook-server-cert,verbs=update

// cert-manager's annotations: one asks for a Certificate's CA, and the other marks the Secret that it has filled.
const (
	annotationInjectFrom  = "cert-manager.io/inject-ca-from"
	annotationCertificate = "cert-manager.io/certificate-name"
)

var certificateType = metav1.TypeMeta{APIVersion: "cert-manager.io/v1", Kind: "Certificate"}

// issuing runs cert-controller, except while cert-manager is in charge of the Secret.
//
// The cluster's objects say which it is, and no flag does. Replicas with different
// flags would overwrite each other's CA for as long as a rolling update takes.
type issuing struct {
	options      Options
	renewalCheck time.Duration
	mgr          ctrl.Manager
	reader       client.Reader
	writer       client.Writer
	log          logr.Logger

	// stopRotator is nil while cert-controller is not running.
	stopRotator context.CancelFunc
}

func (i *issuing) setup(mgr ctrl.Manager, objects cache.Cache) error {
	i.mgr, i.reader, i.writer = mgr, objects, client.WithFieldOwner(mgr.GetClient(), fieldOwner)
	i.log = mgr.GetLogger().WithName("webhook-issuer")
	return addLoop(mgr, "webhook-issuer", i, objects, &corev1.Secret{}, &admissionv1.MutatingWebhookConfiguration{})
}

func (i *issuing) Reconcile(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
	var configuration admissionv1.MutatingWebhookConfiguration
	if err := i.reader.Get(ctx, client.ObjectKey{Name: MutatingConfigurationName}, &configuration); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: i.options.Namespace, Name: SecretName}}
	if err := i.reader.Get(ctx, client.ObjectKeyFromObject(secret), secret); client.IgnoreNotFound(err) != nil {
		return ctrl.Result{}, err
	}

	switch {
	// On the way back the annotation goes first, and cert-manager defends the Secret until its Certificate has gone too.
	case slices.ContainsFunc(secret.OwnerReferences, isCertificate):
		i.standDown()
		return ctrl.Result{}, nil
	case configuration.Annotations[annotationInjectFrom] != "":
		i.standDown()
		return ctrl.Result{}, i.tieToCertificate(ctx, secret)
	case secret.UID == "":
		if err := i.createSecret(ctx, secret, &configuration); err != nil {
			return ctrl.Result{}, err
		}
	}
	return ctrl.Result{}, i.takeCharge()
}

func (i *issuing) takeCharge() (err error) {
	if i.stopRotator != nil {
		return nil
	}
	i.log.Info("issuing the webhook certificate")
	if i.stopRotator, err = startRotator(i.mgr, i.options, i.renewalCheck); err != nil {
		return fmt.Errorf("starting certificate rotation: %w", err)
	}
	return nil
}

func (i *issuing) standDown() {
	if i.stopRotator != nil {
		i.log.Info("leaving the webhook certificate to cert-manager")
		i.stopRotator()
		i.stopRotator = nil
	}
}

// createSecret makes the empty Secret that cert-controller fills. Its owner is
// one of the chart's objects, so that the CA's key goes at uninstall.
func (i *issuing) createSecret(ctx context.Context, secret *corev1.Secret, owner *admissionv1.MutatingWebhookConfiguration) error {
	secret.Labels = map[string]string{"app.kubernetes.io/managed-by": "nebula"}
	secret.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "MutatingWebhookConfiguration", Name: owner.Name, UID: owner.UID,
	}}
	if err := i.writer.Create(ctx, secret); client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("creating the Secret %s: %w", SecretName, err)
	}
	return nil
}

// tieToCertificate has a Secret that cert-manager filled go with its Certificate, which by default it outlives.
// Under any other owner it could go first, and cert-manager would make it again.
func (i *issuing) tieToCertificate(ctx context.Context, secret *corev1.Secret) error {
	if secret.Annotations[annotationCertificate] != certificateName {
		return nil
	}
	owner := &metav1.PartialObjectMetadata{TypeMeta: certificateType}
	err := i.mgr.GetAPIReader().Get(ctx, client.ObjectKey{Namespace: secret.Namespace, Name: certificateName}, owner)
	if err == nil {
		secret.OwnerReferences = []metav1.OwnerReference{{
			APIVersion: certificateType.APIVersion, Kind: certificateType.Kind, Name: owner.Name, UID: owner.UID,
		}}
		// cert-manager leaves this key behind, and may keep its CA in the caBundles.
		delete(secret.Data, "ca.key")
		err = i.writer.Update(ctx, secret)
	}
	// A conflict means a change, which brings another pass.
	if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
		return fmt.Errorf("making the Certificate %s the owner of its Secret: %w", certificateName, err)
	}
	return nil
}

func isCertificate(owner metav1.OwnerReference) bool {
	return owner.APIVersion == certificateType.APIVersion && owner.Kind == certificateType.Kind
}
