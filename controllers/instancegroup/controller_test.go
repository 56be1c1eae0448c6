package instancegroup

import (
	"encoding/base64"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

func TestAnotherClusterIsKnownByItsCA(t *testing.T) {
	g := NewWithT(t)
	var bundles [2][]byte
	for i := range bundles {
		var err error
		bundles[i], _, err = cert.GenerateSelfSignedCertKey("cluster", nil, nil)
		g.Expect(err).NotTo(HaveOccurred())
	}
	first := base64.StdEncoding.EncodeToString(bundles[0])
	g.Expect(signedByOthers(first, bundles[1])).To(BeTrue())
	g.Expect(signedByOthers(first, append(bundles[1], bundles[0]...))).To(BeFalse(), "as during a rotation")
	g.Expect(signedByOthers(first, nil)).To(BeFalse())
}

func TestTheProvidersKeysAreBorrowedOnlyAsALastResort(t *testing.T) {
	secret := func(name string, pairs ...string) *corev1.Secret {
		data := map[string][]byte{}
		for i := 0; i < len(pairs); i += 2 {
			data[pairs[i]] = []byte(pairs[i+1])
		}
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "nebula-" + name}, Data: data}
	}
	const key = "AWS_ACCESS_KEY_ID"
	g, secrets := NewWithT(t), fake.NewClientBuilder().WithObjects(
		secret("aws-credentials", key, "provider"), secret("aws-settings", "regions", "us-west-2", "endpoint", "http://127.0.0.1:1"),
		secret("instance-groups-settings", "regions", "eu-west-1", "endpoint", ""),
	).Build()
	read := func(ownRole bool) string {
		settings, err := (&Accounts{Secrets: secrets, OwnRole: ownRole}).read(t.Context())
		g.Expect(err).NotTo(HaveOccurred())
		return settings.Text(key) + " " + settings.Text("regions") + " " + settings.Text("endpoint")
	}
	g.Expect(read(false)).To(Equal("provider eu-west-1 http://127.0.0.1:1"))
	g.Expect(read(true)).To(Equal(" eu-west-1 "))
	g.Expect(secrets.Create(t.Context(), secret("instance-groups-credentials", key, "own"))).To(Succeed())
	g.Expect(read(false)).To(Equal("own eu-west-1 "))
}
