package v1alpha1_test

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/pem"
	"math/big"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
)

func testSSHKeyValidation(t *testing.T, c client.Client) {
	g := NewWithT(t)
	line := func(key ssh.PublicKey, err error) string {
		g.Expect(err).NotTo(HaveOccurred())
		return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
	}
	public, private, _ := ed25519.GenerateKey(rand.Reader)
	curve, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	block, err := ssh.MarshalPrivateKey(private, "")
	g.Expect(err).NotTo(HaveOccurred())
	key, secret := line(ssh.NewPublicKey(public)), string(pem.EncodeToMemory(block))
	secretLine := strings.Fields(secret)[6]
	create := func(text string) error {
		return c.Create(t.Context(), &v1alpha1.Sandbox{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "dev"},
			Spec:       v1alpha1.SandboxSpec{NodePoolRef: "gpu", SSHKeys: v1alpha1.SSHKeys{v1alpha1.SSHKey(key), v1alpha1.SSHKey(text)}},
		}, client.DryRunAll)
	}

	for _, text := range []string{
		key, key + "\n", key + " me@my laptop\r\n", "\ufeff" + key + "\r\n\r\n", "\n  " + strings.Replace(key, " ", "\t", 1) + " é ",
		line(ssh.NewPublicKey(&curve.PublicKey)), line(ssh.NewPublicKey(&rsa.PublicKey{N: new(big.Int).Lsh(big.NewInt(1), 4095), E: 65537})),
		line(ssh.ParsePublicKey(ssh.Marshal(struct{ Type, Key, Application string }{ssh.KeyAlgoSKED25519, string(public), "ssh:"}))),
	} {
		g.Expect(create(text)).To(Succeed(), "%q", text)
	}
	for refusal, texts := range map[string][]string{
		"a private key was given": {secret, strings.ReplaceAll(secret, "\n", " "), key + "\n" + secret},
		"one public key":          {"", "~/.ssh/id_ed25519.pub", secretLine, key[:len(key)-1], key + "x", key + "\n" + key, key + " me\n" + key, "no-pty " + key},
		"4096":                    {strings.Repeat(secret, 20)},
	} {
		for _, text := range texts {
			g.Expect(create(text)).To(MatchError(And(ContainSubstring(refusal), Not(ContainSubstring(secretLine)))), "%q", text)
		}
	}
}
