//go:build e2e

package e2e

import (
	"context"
	"testing"
)

// providers are those that run real containers. One that is added here, and given its values in
// install, gets every test that calls onEachProvider.
var providers = []provider{kubernetesProvider, modalProvider}

var (
	kubernetesProvider = provider{name: "kubernetes", ledger: member}
	modalProvider      = provider{name: "modal", ledger: standIn, sandboxed: true, abrupt: true}
)

type provider struct {
	name string
	ledger
	// sandboxed is a provider with no kubelet of its own. It runs one container, with no security context; its
	// volumes are copies, neither read-only nor in memory.
	sandboxed bool
	// abrupt is one that takes an instance back without a SIGTERM.
	abrupt bool
}

// ledger is a provider's own record, which decides whether anything leaked or ran twice.
// An empty namespace means all of them.
type ledger interface {
	// Launched returns the ID of each instance that there ever was for a namespace's Pods.
	Launched(namespace string) []string
	// Running returns those that still exist.
	Running(namespace string) []string
	// Reclaim ends an instance behind Nebula's back.
	Reclaim(ctx context.Context, id string) error
}

// onEachProvider runs a test in parallel, with a namespace of its own for each provider.
func onEachProvider(t *testing.T, test func(*tenant)) {
	t.Parallel()
	for _, provider := range providers {
		t.Run(provider.name, func(t *testing.T) {
			t.Parallel()
			test(newTenant(t, provider))
		})
	}
}

func onKubernetes(t *testing.T) *tenant { return newTenant(t, kubernetesProvider) }

func onModal(t *testing.T) *tenant { return newTenant(t, modalProvider) }

// onFake has no ledger: the fake provider's instances exist only in the manager.
func onFake(t *testing.T) *tenant { return newTenant(t, provider{name: "fake"}) }
