package instancegroup

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/internal/accountstore"
	"github.com/nebula/nebula/internal/nodegroup"
	"github.com/nebula/nebula/providers"
)

// Accounts signs in with the settings in the release's Secrets, and again when they change.
type Accounts struct {
	// Secrets holds those of the release's namespace.
	Secrets   client.Reader
	InstallID string
	Open      nodegroup.Opener
	// OwnRole means that the Pod has been given a role, by IRSA or Pod Identity.
	OwnRole bool

	mu       sync.Mutex
	settings providers.Settings
	cloud    nodegroup.Cloud
}

// Current returns the account of the latest settings.
func (a *Accounts) Current(ctx context.Context) (nodegroup.Cloud, error) {
	settings, err := a.read(ctx)
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.cloud != nil && reflect.DeepEqual(settings, a.settings) {
		return a.cloud, nil
	}
	cloud, err := a.Open(ctx, a.InstallID, settings)
	if errors.Is(err, providers.ErrNotConfigured) {
		return nil, errors.New("there are no AWS credentials; set instanceGroups.aws, or give the ServiceAccount nebula-instance-groups a role")
	} else if err != nil {
		return nil, fmt.Errorf("signing in to AWS: %w", err)
	}
	a.settings, a.cloud = settings, cloud
	return cloud, nil
}

// read borrows provider aws's keys if there is nothing else to sign in with.
func (a *Accounts) read(ctx context.Context) (providers.Settings, error) {
	var list corev1.SecretList
	if err := a.Secrets.List(ctx, &list); err != nil {
		return nil, err
	}
	secrets := accountstore.ByName(list.Items)
	own, err := accountstore.Merge(accountstore.InstanceGroups, nil, secrets)
	if err != nil || a.OwnRole || hasKeys(own) {
		return own, err
	}
	if shared, err := accountstore.Merge("aws", nil, secrets); err == nil && hasKeys(shared) {
		delete(shared, "regions") // where Pods may go says nothing of where the cluster is
		for key := range own {
			if own.Text(key) != "" {
				shared[key] = own[key]
			}
		}
		return shared, nil
	}
	return own, nil
}

func hasKeys(settings providers.Settings) bool {
	return settings.Text("AWS_ACCESS_KEY_ID")+settings.Text("credentialsFile")+settings.Text(providers.SettingExistingSecret) != ""
}
