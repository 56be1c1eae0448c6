package sshgate

import (
	"context"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"fmt"
	"strings"

	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/accountstore"
)

// HostKeys derives each Sandbox's host key from the install key and the Sandbox's UID. Nothing is
// stored, and the key outlasts the Sandbox's instances and every manager.
type HostKeys struct {
	// Reader may be cached.
	Reader client.Reader
	// Namespace is the release's.
	Namespace string
}

// Public returns the public half as "ssh-ed25519 AAAA...". It fails until a provider has been opened, which makes the install key.
func (h HostKeys) Public(ctx context.Context, sandbox *v1alpha1.Sandbox) (string, error) {
	seed, err := h.seed(ctx, sandbox)
	if err != nil {
		return "", err
	}
	public, err := ssh.NewPublicKey(ed25519.NewKeyFromSeed(seed).Public())
	if err != nil {
		return "", err
	}
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(public))), nil
}

func (h HostKeys) seed(ctx context.Context, sandbox *v1alpha1.Sandbox) ([]byte, error) {
	secret := &corev1.Secret{}
	if err := h.Reader.Get(ctx, client.ObjectKey{Namespace: h.Namespace, Name: accountstore.InstallKeyName}, secret); err != nil {
		return nil, fmt.Errorf("reading the install key: %w", err)
	}
	key := secret.Data[accountstore.KeyField]
	if len(key) < ed25519.SeedSize {
		return nil, fmt.Errorf("the Secret %s holds no install key", secret.Name)
	}
	return hkdf.Key(sha256.New, key, nil, "ssh host key "+string(sandbox.UID), ed25519.SeedSize)
}
