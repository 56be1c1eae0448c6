package account

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/accountstore"
	"github.com/nebula/nebula/providers"
)

// Annotations of a record's Secret.
const (
	annotationAccount = v1alpha1.Group + "/account"
	annotationRetired = v1alpha1.Group + "/retired"
)

// record is the last settings that opened an account. It is kept in a Secret of the manager's own,
// so that no change to the administrator's Secrets, and no restart after one, strands an instance.
type record struct {
	ref      providers.AccountRef
	region   string
	settings providers.Settings
	retired  bool
}

// records returns the records of a provider among some Secrets, by account ID.
func records(provider string, secrets []corev1.Secret) map[string]record {
	found := map[string]record{}
	for _, secret := range secrets {
		if id := secret.Annotations[annotationAccount]; id != "" && secret.Labels[v1alpha1.LabelAccountOf] == provider {
			found[id] = record{
				ref:      providers.AccountRef{Provider: provider, ID: id},
				region:   secret.Annotations[v1alpha1.AnnotationRegion],
				settings: secret.Data,
				retired:  secret.Annotations[annotationRetired] == "true",
			}
		}
	}
	return found
}

func (r record) has(settings providers.Settings) bool {
	return maps.EqualFunc(r.settings, settings, bytes.Equal)
}

func (r record) secret(namespace string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: accountstore.SecretName(r.ref)}}
}

// save writes the record unless it is already stored.
func (r record) save(ctx context.Context, c client.Client, namespace string) error {
	secret := r.secret(namespace)
	_, err := controllerutil.CreateOrUpdate(ctx, c, secret, func() error {
		metav1.SetMetaDataLabel(&secret.ObjectMeta, v1alpha1.LabelAccountOf, r.ref.Provider)
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, annotationAccount, r.ref.ID)
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, v1alpha1.AnnotationRegion, r.region)
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, annotationRetired, strconv.FormatBool(r.retired))
		secret.Data = r.settings
		return nil
	})
	if err != nil {
		return fmt.Errorf("keeping a copy of the credentials: %w", err)
	}
	return nil
}
