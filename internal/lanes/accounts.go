package lanes

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/nebula/nebula/providers"
)

// RequestFor names an account in a work queue.
func RequestFor(account providers.AccountRef) reconcile.Request {
	return reconcile.Request{NamespacedName: types.NamespacedName{Namespace: account.Provider, Name: account.ID}}
}

// AccountOf is the reverse of RequestFor.
func AccountOf(req reconcile.Request) providers.AccountRef {
	return providers.AccountRef{Provider: req.Namespace, ID: req.Name}
}

// EveryAccount enqueues each account at the start, and a provider's accounts again whenever they change.
func EveryAccount(registry *providers.Registry) source.Source {
	return source.Func(func(_ context.Context, queue Queue) error {
		enqueue := func(provider string) {
			for _, account := range registry.Accounts(provider) {
				queue.Add(RequestFor(account.Ref))
			}
		}
		registry.Listen(providers.Listener{Changed: enqueue})
		for _, provider := range registry.Names() {
			enqueue(provider)
		}
		return nil
	})
}
