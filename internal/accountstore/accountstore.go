// Package accountstore reads the Secrets that describe accounts: the administrator's, and the manager's copies of them.
package accountstore

import (
	"context"
	"crypto/sha256"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

const (
	// InstallKeyName names the Secret from which instances' identities are derived.
	InstallKeyName = "nebula-install-key"
	// KeyField holds the install key in that Secret.
	KeyField = "key"
	// FenceName names the Secret by which an uninstall retires every account, so that nothing new is placed.
	FenceName = "nebula-uninstalling"
)

// SecretName names the Secret with the last settings that opened an account.
func SecretName(ref providers.AccountRef) string {
	sum := sha256.Sum256([]byte(ref.String()))
	return fmt.Sprintf("nebula-account-%x", sum[:8])
}

// Read returns the part of an account's Config that is stored, and a version that changes with it.
func Read(ctx context.Context, secrets client.Reader, namespace string, ref providers.AccountRef) (_ providers.Config, version string, _ error) {
	var record, key corev1.Secret
	for name, secret := range map[string]*corev1.Secret{SecretName(ref): &record, InstallKeyName: &key} {
		if err := secrets.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, secret); err != nil {
			return providers.Config{}, "", fmt.Errorf("reading account %s: %w", ref, err)
		}
	}
	return providers.Config{InstallKey: key.Data[KeyField], Region: record.Annotations[v1alpha1.AnnotationRegion], Settings: record.Data},
		record.ResourceVersion + "/" + key.ResourceVersion, nil
}
