package doctor

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/finding"
)

const (
	certificateName = "nebula-webhook-server-cert"
	// overdue is well past the time at which either issuer renews.
	overdue = 7 * 24 * time.Hour
)

// checkCertificate makes the API server's own check of the webhooks' certificate.
func (d *Doctor) checkCertificate(ctx context.Context) []v1alpha1.Finding {
	const fix = "a running manager, or else cert-manager, issues it and sets each caBundle; if this lasts, delete Secret " + certificateName + " to have a new one"
	check, secret := finding.Check{Name: "certificate"}, &corev1.Secret{}
	if d.release == "" || len(d.hooks) == 0 {
		check.Skip(askAdministrator, "the webhook configurations could not be read")
	} else if d.missing(ctx, &check, "Secret "+certificateName, client.ObjectKey{Namespace: d.release, Name: certificateName}, secret) {
		check.Fail("start the manager, which makes it; with certManager.enabled, check the Certificate nebula-webhook", "Secret %s does not exist", certificateName)
	}
	if len(check.Findings) > 0 {
		return check.Findings
	}
	pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	if err != nil {
		check.Fail(fix, "Secret %s holds no usable certificate: %v", certificateName, err)
		return check.Findings
	}
	expiry := pair.Leaf.NotAfter.UTC().Format(time.RFC3339)
	for _, name := range slices.Sorted(maps.Keys(d.hooks)) {
		if err := d.verify(&pair, d.hooks[name]); err != nil {
			check.Fail(fix, "webhook %s does not trust the certificate: %v", name, err)
			return check.Findings
		}
	}
	if life := pair.Leaf.NotAfter.Sub(pair.Leaf.NotBefore); pair.Leaf.NotAfter.Sub(d.Now) < min(overdue, life/10) {
		check.Warn(fix, "it expires at %s, and should have been renewed", expiry)
	}
	return check.Or("every webhook trusts it, until %s", expiry)
}

func (d *Doctor) verify(pair *tls.Certificate, hook admissionv1.WebhookClientConfig) error {
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: d.Now}
	options.Roots.AppendCertsFromPEM(hook.CABundle)
	for _, der := range pair.Certificate[1:] {
		if intermediate, err := x509.ParseCertificate(der); err == nil {
			options.Intermediates.AddCert(intermediate)
		}
	}
	if hook.Service != nil {
		options.DNSName = fmt.Sprintf("%s.%s.svc", hook.Service.Name, hook.Service.Namespace)
	} else if address, err := url.Parse(*hook.URL); err == nil {
		options.DNSName = address.Hostname()
	}
	_, err := pair.Leaf.Verify(options)
	return err
}
