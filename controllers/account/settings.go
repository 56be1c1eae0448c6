package account

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/accountstore"
	"github.com/nebula/nebula/providers"
)

// wish is what the administrator's Secrets ask for in one region, or in the whole provider.
type wish struct {
	settings providers.Settings
	// err is set when there is nothing to open.
	err error
}

// wishes reads a provider's Secrets. Each region Secret describes an account; with none, the
// provider-wide settings describe the only one, under the empty region.
func wishes(provider string, secrets []corev1.Secret) map[string]wish {
	byName := accountstore.ByName(secrets)
	regions := map[string]providers.Settings{}
	for _, secret := range secrets {
		if region := secret.Labels[v1alpha1.LabelRegion]; region != "" && secret.Labels[v1alpha1.LabelProvider] == provider {
			regions[region] = secret.Data
		}
	}
	if len(regions) == 0 {
		regions[""] = nil
	}

	result := make(map[string]wish, len(regions))
	for region, own := range regions {
		settings, err := accountstore.Merge(provider, own, byName)
		result[region] = wish{settings: settings, err: err}
	}
	return result
}
