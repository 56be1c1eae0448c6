package accountstore

import (
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/providers"
)

// InstanceGroups stands in a provider's place in the names of the Secrets that InstanceGroups sign in with.
const InstanceGroups = "instance-groups"

const (
	settingProfile = "profile"
	// settingFileProfile is the profile that was given with a credentials file, and is kept beside it.
	settingFileProfile = "fileProfile"
)

// ByName returns the keys of each Secret. One that is empty is there too.
func ByName(secrets []corev1.Secret) map[string]providers.Settings {
	byName := make(map[string]providers.Settings, len(secrets))
	for _, secret := range secrets {
		byName[secret.Name] = providers.Settings{}
		maps.Copy(byName[secret.Name], secret.Data)
	}
	return byName
}

// Merge lays a region's keys over the provider's, and the credentials over both.
func Merge(provider string, region providers.Settings, secrets map[string]providers.Settings) (providers.Settings, error) {
	if _, fenced := secrets[FenceName]; fenced {
		return nil, fmt.Errorf("%w: Nebula is being uninstalled; to stay, delete Secret %s", providers.ErrNotConfigured, FenceName)
	}
	shared := secrets["nebula-"+provider+"-settings"]
	if shared.Disabled() || region.Disabled() {
		return nil, fmt.Errorf("%w: enabled is false", providers.ErrNotConfigured)
	}
	settings := providers.Settings{}
	maps.Copy(settings, shared)
	maps.Copy(settings, region)

	credentials := secrets["nebula-"+provider+"-credentials"]
	if name := settings.Text(providers.SettingExistingSecret); name != "" {
		if credentials = secrets[name]; credentials == nil {
			return nil, fmt.Errorf("%w: Secret %s does not exist in the manager's namespace", providers.ErrNotConfigured, name)
		}
	}
	maps.Copy(settings, credentials)
	// Otherwise an upgrade that changed some other setting would move to the file's default profile, and its account.
	if kept := credentials[settingFileProfile]; len(kept) > 0 && settings.Text(settingProfile) == "" {
		settings[settingProfile] = kept
	}
	return settings, nil
}
