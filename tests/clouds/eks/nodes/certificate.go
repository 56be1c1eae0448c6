package nodes

import (
	"context"
	"crypto/x509/pkix"
	"errors"
	"time"

	certificates "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// keyPair is in PEM.
type keyPair struct{ certificate, key []byte }

// certificate returns the same one each time, because a kubelet drops its connections whenever it changes.
func (n *node) certificate(ctx context.Context) (_ keyPair, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.issued.certificate == nil {
		n.issued, err = n.issue(ctx)
	}
	return n.issued, err
}

// issue has the cluster's own signer make the kubelet's client certificate.
func (n *node) issue(ctx context.Context) (keyPair, error) {
	keyPEM, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return keyPair{}, err
	}
	key, err := keyutil.ParsePrivateKeyPEM(keyPEM)
	if err != nil {
		return keyPair{}, err
	}
	request, err := cert.MakeCSR(key, &pkix.Name{CommonName: "system:node:" + n.name(), Organization: []string{"system:nodes"}}, nil, nil)
	if err != nil {
		return keyPair{}, err
	}
	requests := n.cloud.cluster.CertificatesV1().CertificateSigningRequests()
	csr, err := requests.Create(ctx, &certificates.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{GenerateName: n.ID + "-"},
		Spec: certificates.CertificateSigningRequestSpec{
			Request: request, SignerName: certificates.KubeAPIServerClientSignerName,
			Usages: []certificates.KeyUsage{certificates.UsageDigitalSignature, certificates.UsageClientAuth},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return keyPair{}, err
	}
	name := csr.Name
	csr.Status.Conditions = []certificates.CertificateSigningRequestCondition{{Type: certificates.CertificateApproved, Status: corev1.ConditionTrue}}
	if _, err = requests.UpdateApproval(ctx, name, csr, metav1.UpdateOptions{}); err == nil {
		err = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (done bool, err error) {
			csr, err = requests.Get(ctx, name, metav1.GetOptions{})
			return err == nil && csr.Status.Certificate != nil, err
		})
	}
	if err := errors.Join(err, requests.Delete(context.WithoutCancel(ctx), name, metav1.DeleteOptions{})); err != nil {
		return keyPair{}, err
	}
	return keyPair{csr.Status.Certificate, keyPEM}, nil
}
