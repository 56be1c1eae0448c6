// Package notebook keeps small records, which belong to no API object, in ConfigMaps of the manager's namespace.
// They outlive a leader, and go at uninstall.
package notebook

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// +kubebuilder:rbac:groups="",namespace=system,resources=configmaps,verbs=create
// +kubebuilder:rbac:groups="",namespace=system,resources=serviceaccounts,verbs=get,resourceNames=nebula-controller-manager

// owner is the ServiceAccount with which the ConfigMaps go.
const owner = "nebula-controller-manager"

// Notebook reads and writes the records.
type Notebook struct {
	// Client is uncached.
	Client    client.Client
	Namespace string
}

// Read returns what a ConfigMap holds, which is nothing if it does not exist.
func (n Notebook) Read(ctx context.Context, name string) (map[string]string, error) {
	var stored corev1.ConfigMap
	err := n.Client.Get(ctx, client.ObjectKey{Namespace: n.Namespace, Name: name}, &stored)
	return stored.Data, client.IgnoreNotFound(err)
}

// Edit changes what a ConfigMap holds. It fails if another does so meanwhile, and does nothing after an uninstall.
func (n Notebook) Edit(ctx context.Context, name string, change func(data map[string]string)) error {
	var account corev1.ServiceAccount
	if err := n.Client.Get(ctx, client.ObjectKey{Namespace: n.Namespace, Name: owner}, &account); err != nil {
		return client.IgnoreNotFound(err)
	}
	stored := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: n.Namespace, Name: name}}
	_, err := controllerutil.CreateOrUpdate(ctx, n.Client, stored, func() error {
		stored.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ServiceAccount", Name: account.Name, UID: account.UID}}
		if stored.Data == nil {
			stored.Data = map[string]string{}
		}
		change(stored.Data)
		return nil
	})
	return err
}
