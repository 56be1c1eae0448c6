// Package vm turns a virtual machine that runs user data into one that runs the agent, and reaches that agent.
// docs/agent.md describes the exchange.
package vm

import (
	"crypto"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"math/big"
	"time"

	"github.com/nebula/nebula/providers"
)

// Port is the one port on which an instance listens for the manager.
const Port = 10270

// agentName is the name in an instance's certificate. Each instance has its own authority, so one name serves all.
const agentName = "agent.nebula.invalid"

// Identity is what the manager and one instance know each other by. All of it is derived, so none of it is stored.
type Identity struct {
	seed []byte
}

// NewIdentity returns the identity of one attempt's instance.
func NewIdentity(installKey []byte, key providers.Key) Identity {
	return Identity{seed: hmacSHA256(installKey, fmt.Appendf(nil, "nebula vm %q %q %d", key.Install, key.Claim, key.Attempt))}
}

func hmacSHA256(key, message []byte) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write(message)
	return mac.Sum(nil)
}

// proof is the secret in user data. It vouches for the key that the instance makes, and for nothing else.
func (id Identity) proof() string { return hex.EncodeToString(hmacSHA256(id.seed, []byte("proof"))) }

func (id Identity) key(purpose string) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(hmacSHA256(id.seed, []byte(purpose)))
}

// authority returns the certificate that both sides trust. It is the same every time, as Ed25519's signatures are.
func (id Identity) authority() *x509.Certificate {
	key := id.key("authority")
	self := template(1, "authority")
	self.IsCA, self.KeyUsage = true, x509.KeyUsageCertSign
	// How Go would fill this in depends on its version.
	self.SubjectKeyId = []byte{1}
	return must(x509.ParseCertificate(must(x509.CreateCertificate(nil, self, self, key.Public(), key))))
}

func (id Identity) managerCertificate() tls.Certificate {
	key := id.key("manager")
	leaf := template(2, "manager")
	leaf.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	der := must(x509.CreateCertificate(nil, leaf, id.authority(), key.Public(), id.key("authority")))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
}

// certify returns a certificate for the instance's key, as PEM. It is of no use to a client.
func (id Identity) certify(key crypto.PublicKey) ([]byte, error) {
	leaf := template(3, "agent")
	leaf.DNSNames, leaf.ExtKeyUsage = []string{agentName}, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	der, err := x509.CreateCertificate(nil, leaf, id.authority(), key, id.key("authority"))
	return encode(der), err
}

// certified reports whether certify made the certificate.
func (id Identity) certified(leaf *x509.Certificate) bool {
	roots := x509.NewCertPool()
	roots.AddCert(id.authority())
	_, err := leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: agentName})
	return err == nil
}

// template never expires: a certificate ends with its instance, and no wrong clock can lock the manager out.
func template(serial int64, name string) *x509.Certificate {
	return &x509.Certificate{
		SerialNumber: big.NewInt(serial), Subject: pkix.Name{CommonName: "nebula " + name},
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC),
		KeyUsage: x509.KeyUsageDigitalSignature, BasicConstraintsValid: true,
	}
}

func encode(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

// must is for calls whose every argument is ours.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
