package chaos

import (
	"bytes"
	"encoding/base64"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/tests/clouds/ec2"
	"github.com/nebula/nebula/tests/clouds/modal"
)

const (
	// The tenant's secrets: a variable, a mounted file and a registry's password.
	envSecret      = "canary-in-a-variable-7f3a"
	fileSecret     = "canary-in-a-file-19c2"
	registrySecret = "canary-for-a-registry-5d8e"
)

// canaries are all the secrets of a run, plain and in base64.
var canaries = func() (all [][]byte) {
	for _, secret := range []string{
		envSecret, fileSecret, registrySecret, ec2.DefaultKey.Secret, ec2.RotatedKey.Secret, modal.DefaultToken.Secret, modal.RotatedToken.Secret,
	} {
		all = append(all, []byte(secret))
		// Inside a longer text a secret may begin at any of three offsets, and only its whole groups are always encoded alike.
		for skip := range 3 {
			whole := secret[skip:][:(len(secret)-skip)/3*3]
			all = append(all, base64.StdEncoding.AppendEncode(nil, []byte(whole)))
		}
	}
	return all
}()

// search notes any secret in something that must have none.
func (h *history) search(where string, text []byte) {
	for _, canary := range canaries {
		if bytes.Contains(text, canary) {
			h.mu.Lock()
			h.spills = append(h.spills, fmt.Sprintf("%s is in %s", canary, where))
			h.mu.Unlock()
		}
	}
}

func tenantSecrets() []client.Object {
	return []client.Object{
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: tenant, Name: "app"}, StringData: map[string]string{"env": envSecret, "file": fileSecret}},
		&corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: tenant, Name: "registry"}, Type: corev1.SecretTypeDockerConfigJson,
			StringData: map[string]string{corev1.DockerConfigJsonKey: `{"auths":{"localhost":{"username":"me","password":"` + registrySecret + `"}}}`},
		},
	}
}

func secretEnv(secret string) []corev1.EnvVar {
	return []corev1.EnvVar{{Name: "TOKEN", ValueFrom: &corev1.EnvVarSource{
		SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: secret}, Key: "env"},
	}}}
}
