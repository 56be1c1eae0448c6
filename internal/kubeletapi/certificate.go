package kubeletapi

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"

	"github.com/go-logr/logr"
	"k8s.io/client-go/kubernetes"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/certificate"
)

// Signing says how a replica asks the cluster for its certificate.
type Signing struct {
	// Signer is the signerName of the CertificateSigningRequests. With none, nothing is requested.
	Signer string
	// SelfApprove has the replica approve the requests that it makes.
	SelfApprove bool
	// PodName starts each request's name, so that an approver can tell who asks.
	PodName string
	// Address is where the API server calls this replica, and the certificate's only name.
	Address net.IP
}

// Certificate is what one replica's kubelet API serves: a certificate that the cluster has signed, or else a
// self-signed one. Its keys stay in memory. It is a manager.Runnable.
type Certificate struct {
	fallback *tls.Certificate
	// signed is nil when nothing is requested.
	signed certificate.Manager
}

// NewCertificate returns a Certificate that can be served at once. It makes no request until it is started.
func NewCertificate(cluster kubernetes.Interface, signing Signing, log logr.Logger) (*Certificate, error) {
	fallback, err := SelfSigned("nebula-kubelet")
	if err != nil {
		return nil, fmt.Errorf("making the kubelet API's certificate: %w", err)
	}
	c := &Certificate{fallback: fallback}
	if signing.Signer == "" {
		return c, nil
	}
	c.signed, err = certificate.NewManager(&certificate.Config{
		Name:       "certificate",
		Ctx:        new(logr.NewContext(context.Background(), log)),
		SignerName: signing.Signer,
		// kubernetes.io/kubelet-serving takes no other kind of subject. Without the client usage, it is no node's identity.
		Template: &x509.CertificateRequest{
			Subject:     pkix.Name{CommonName: "system:node:nebula", Organization: []string{"system:nodes"}},
			IPAddresses: []net.IP{signing.Address},
		},
		GetUsages:        certificate.DefaultKubeletServingGetUsages,
		CertificateStore: unsaved{log},
		ClientsetFn: func(current *tls.Certificate) (kubernetes.Interface, error) {
			return requester{cluster, csrClient{
				CertificateSigningRequestInterface: cluster.CertificatesV1().CertificateSigningRequests(),
				signing:                            signing, renewing: current != nil, log: log,
			}}, nil
		},
	})
	return c, err
}

// NeedLeaderElection is false, so that a replica already has its certificate when it comes to lead.
func (*Certificate) NeedLeaderElection() bool { return false }

// Start requests the certificate, and renews it before it expires, until ctx ends.
func (c *Certificate) Start(ctx context.Context) error {
	if c.signed != nil {
		c.signed.Start()
		defer c.signed.Stop()
	}
	<-ctx.Done()
	return nil
}

// Get is for a tls.Config. It never waits for the cluster.
func (c *Certificate) Get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if c.signed != nil {
		if current := c.signed.Current(); current != nil {
			return current, nil
		}
	}
	return c.fallback, nil
}

// SelfSigned returns a serving certificate for clients that verify none.
func SelfSigned(name string) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	leaf, err := certutil.NewSelfSignedCACert(certutil.Config{CommonName: name}, key)
	if err != nil {
		return nil, err
	}
	return &tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: key, Leaf: leaf}, nil
}

// unsaved is a certificate.Store that keeps nothing, since the next Pod has another address.
type unsaved struct{ log logr.Logger }

func (unsaved) Current() (*tls.Certificate, error) {
	return nil, new(certificate.NoCertKeyError("none has been requested yet"))
}

func (s unsaved) Update(certPEM, keyPEM []byte) (*tls.Certificate, error) {
	signed, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return nil, err
	}
	s.log.Info("the kubelet API's certificate is signed", "expires", signed.Leaf.NotAfter)
	return &signed, nil
}
