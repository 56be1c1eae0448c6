package cert

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/tests/certmanager"
)

func (in *install) startCertManager() (stop func()) {
	stop, err := certmanager.Start(adminConfig, func(line string) { in.t.Log(line) })
	in.Expect(err).NotTo(HaveOccurred())
	in.t.Cleanup(stop)
	return stop
}

func (in *install) expectOwner(kind string) {
	in.t.Helper()
	in.Eventually(in.secret).Should(HaveField("OwnerReferences", ConsistOf(HaveField("Kind", kind))))
}

func TestWithCertManagerAReplicaOnlyServes(t *testing.T) {
	in := newInstall(t, "certManager.enabled=true")
	r := in.start()
	in.routeTo(r.port)
	in.Eventually(r.logs).Should(ContainSubstring("holds no certificate yet"))
	in.Consistently(func() error {
		return admin.Get(t.Context(), client.ObjectKey{Namespace: in.namespace, Name: SecretName}, &corev1.Secret{})
	}, 300*time.Millisecond).Should(Satisfy(apierrors.IsNotFound))
	in.Expect(r.Ready()).NotTo(BeClosed())

	stop := in.startCertManager()
	in.expectServing(r)
	in.expectOwner("Certificate")
	in.Expect(in.secret().Data).NotTo(HaveKey("ca.key"))

	stop()
	in.patch(mutating(), types.JSONPatchType, wipeBundle)
	in.Eventually(r.readiness).Should(MatchError(ContainSubstring("its caBundle holds no CA")))
	in.Expect(r.logs()).NotTo(Or(ContainSubstring("issuing the webhook certificate"), ContainSubstring("Reconciler error")))
}

func TestRunningReplicasFollowASwitchToCertManagerAndBack(t *testing.T) {
	in := newInstall(t)
	replicas := []*replica{in.startServing(), in.start()}
	in.expectServing(replicas...)
	own := in.secret().Data["ca.crt"]

	// The replicas keep their rights here, so nothing but their own restraint stops them.
	const annotate = `{"metadata":{"annotations":{"` + annotationInjectFrom + `":`
	annotateBoth := func(value string) {
		in.patch(mutating(), types.MergePatchType, annotate+value+`}}}`)
		in.patch(validating(), types.MergePatchType, annotate+value+`}}}`)
	}
	annotateBoth(`"` + in.namespace + "/" + certificateName + `"`)
	for _, r := range replicas {
		in.Eventually(r.logs).Should(ContainSubstring("leaving the webhook certificate to cert-manager"))
	}
	in.values = []string{"certManager.enabled=true"}
	in.apply("certmanager.yaml")
	in.grantCertificate()
	in.expectServing(replicas...)
	in.Expect(in.secret().Data["ca.crt"]).To(Equal(own), "until cert-manager issues, the old certificate stays")

	stop := in.startCertManager()
	in.expectOwner("Certificate")
	in.expectServing(replicas...)
	issued := in.secret()
	in.Expect(issued.Data["ca.crt"]).NotTo(Equal(own))
	in.Expect(issued.Data).NotTo(HaveKey("ca.key"))

	annotateBoth("null")
	in.Consistently(in.secret, 500*time.Millisecond).Should(Equal(issued), "the Certificate still exists")
	stop()
	in.Expect(admin.Delete(t.Context(), issued)).To(Succeed(), "as the garbage collector would")
	in.expectServing(replicas...)
	in.expectOwner("MutatingWebhookConfiguration")
}

// grantCertificate adds the one right that the chart adds when cert-manager is turned on.
func (in *install) grantCertificate() {
	role := &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: in.namespace, Name: "nebula-manager"}}
	in.patch(role, types.JSONPatchType,
		`[{"op":"add","path":"/rules/-","value":{"apiGroups":["cert-manager.io"],"resources":["certificates"],"verbs":["get"]}}]`)
}

func TestAUsersIssuerMayBeAnIntermediateCA(t *testing.T) {
	in := newInstall(t, "certManager.enabled=true", "certManager.issuerRef.name=mine")
	root, rootKey := in.newCA("root", nil, nil)
	intermediate, key := in.newCA("intermediate", root, rootKey)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: in.namespace, Name: "mine"}, Data: map[string][]byte{}}
	secret.Data["ca.crt"], _ = certutil.EncodeCertificates(root)
	secret.Data["tls.crt"], _ = certutil.EncodeCertificates(intermediate)
	secret.Data["tls.key"], _ = keyutil.MarshalPrivateKeyToPEM(key)
	in.Expect(admin.Create(t.Context(), secret)).To(Succeed())
	in.create("{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {name: mine, namespace: " + in.namespace + "}, spec: {ca: {secretName: mine}}}")

	in.startCertManager()
	in.startServing()
	in.Expect(in.secret().Data["ca.crt"]).To(Equal(secret.Data["ca.crt"]))
}

// newCA returns a root when it has no parent.
func (in *install) newCA(name string, parent *x509.Certificate, parentKey *ecdsa.PrivateKey) (*x509.Certificate, *ecdsa.PrivateKey) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	in.Expect(err).NotTo(HaveOccurred())
	ca := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	if parent == nil {
		parent, parentKey = ca, key
	}
	der, err := x509.CreateCertificate(rand.Reader, ca, parent, key.Public(), parentKey)
	in.Expect(err).NotTo(HaveOccurred())
	ca, err = x509.ParseCertificate(der)
	in.Expect(err).NotTo(HaveOccurred())
	return ca, key
}
