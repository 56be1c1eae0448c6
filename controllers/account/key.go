package account

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/internal/accountstore"
)

const keyBytes = 32

// installKey is the secret from which providers derive their instances' identities. Without it
// those instances can still be terminated, but no longer reached.
type installKey struct {
	mu    sync.Mutex
	value []byte
}

// get returns the key, and stores it if it is not stored: a new one at first, and after that the same again.
func (k *installKey) get(ctx context.Context, live client.Client, namespace string) ([]byte, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: accountstore.InstallKeyName}}
	err := live.Get(ctx, client.ObjectKeyFromObject(secret), secret)
	if apierrors.IsNotFound(err) {
		value := k.value
		if value == nil {
			value = make([]byte, keyBytes)
			rand.Read(value)
		}
		secret.Immutable, secret.Data = new(true), map[string][]byte{accountstore.KeyField: value}
		err = live.Create(ctx, secret)
	}
	if err != nil {
		return nil, fmt.Errorf("keeping Secret %s: %w", secret.Name, err)
	}
	if len(secret.Data[accountstore.KeyField]) != keyBytes {
		return nil, fmt.Errorf("the Secret %s must hold %d bytes under %q; restore it, or delete it to have a new one made", secret.Name, keyBytes, accountstore.KeyField)
	}
	k.value = secret.Data[accountstore.KeyField]
	return k.value, nil
}
