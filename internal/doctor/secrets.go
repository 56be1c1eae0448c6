package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/accountstore"
	"github.com/nebula/nebula/internal/finding"
	"github.com/nebula/nebula/providers"
)

// signIn is the key by which each cloud's credentials are known, whatever their Secret is called.
var signIn = map[string]string{"aws": "AWS_ACCESS_KEY_ID", "modal": "MODAL_TOKEN_ID"}

// checkSecrets looks for credentials that the manager cannot find. To it, they look like a provider that nobody wants.
func (d *Doctor) checkSecrets(ctx context.Context) []v1alpha1.Finding {
	check := finding.Check{Name: "secrets"}
	var list corev1.SecretList
	notHelm := client.MatchingFieldsSelector{Selector: fields.OneTermNotEqualSelector("type", "helm.sh/release.v1")}
	if d.release == "" {
		check.Skip(askAdministrator, "Nebula's namespace is not known")
	} else if err := d.Client.List(ctx, &list, client.InNamespace(d.release), notHelm); err != nil {
		unread(&check, "the Secrets of namespace "+d.release, err)
	}
	if len(check.Findings) > 0 {
		return check.Findings
	}

	secrets, named := map[string]providers.Settings{}, map[string]bool{}
	for _, secret := range list.Items {
		if secret.Labels[v1alpha1.LabelAccountOf] == "" {
			secrets[secret.Name] = secret.Data
			named[secrets[secret.Name].Text(providers.SettingExistingSecret)] = true
		}
	}
	unnamed := slices.DeleteFunc(slices.Sorted(maps.Keys(secrets)), func(name string) bool { return named[name] })
	for _, secret := range list.Items {
		provider, settings := secret.Labels[v1alpha1.LabelProvider], secrets[secret.Name]
		wanted := settings.Text(providers.SettingExistingSecret)
		if _, exists := secrets[wanted]; provider == "" || wanted == "" || exists || settings.Disabled() {
			continue
		}
		value, fix := "providers."+provider, "create it, or correct the value"
		if region := secret.Labels[v1alpha1.LabelRegion]; region != "" {
			value += ".clusters." + region
		} else if provider == accountstore.InstanceGroups {
			value = "instanceGroups.aws"
		}
		if meant := cmp.Or(closest(wanted, unnamed), holding(secrets, unnamed, signIn[provider])); meant != "" {
			fix = fmt.Sprintf("did you mean %s? Run helm upgrade --reuse-values --set %s.existingSecret=%s", meant, value, meant)
		}
		check.Fail(fix, "%s.existingSecret names Secret %s, which namespace %s does not have", value, wanted, d.release)
	}

	for _, provider := range slices.Sorted(maps.Keys(signIn)) {
		wanted, settings := "nebula-"+provider+"-credentials", secrets["nebula-"+provider+"-settings"]
		if _, exists := secrets[wanted]; exists || settings.Disabled() || settings.Text(providers.SettingExistingSecret) != "" {
			continue
		}
		fix := func(name string) string {
			return fmt.Sprintf("name it %s, or run helm upgrade --reuse-values --set providers.%s.existingSecret=%s", wanted, provider, name)
		}
		if typo := closest(wanted, unnamed); typo != "" {
			check.Fail(fix(typo), "Secret %s is not read: the manager looks for %s", typo, wanted)
		} else if other := holding(secrets, unnamed, signIn[provider]); other != "" {
			check.Warn(fix(other), "Secret %s has %s, and is not read: the manager looks for %s", other, signIn[provider], wanted)
		} else if d.Client.Get(ctx, client.ObjectKey{Namespace: d.Namespace, Name: wanted}, &corev1.Secret{}) == nil {
			check.Fail("create it in namespace "+d.release, "Secret %s is in namespace %s, where the manager does not look", wanted, d.Namespace)
		}
	}
	return check.Or("no provider's Secret is missing or misnamed")
}

// holding returns the first of some Secrets that has a key.
func holding(secrets map[string]providers.Settings, names []string, key string) string {
	if i := slices.IndexFunc(names, func(name string) bool { return len(secrets[name][key]) > 0 }); i >= 0 {
		return names[i]
	}
	return ""
}
