package workload

import (
	"context"
	"fmt"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/providers"
)

// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=nodeclaims/status,verbs=update

// introduced reports whether a Pod has all that it needs of its gang, or has none.
func (w *work) introduced(ctx context.Context) (bool, error) {
	if w.claim.Spec.Gang == nil {
		return true, nil
	}
	crew, err := claims.CrewOf(ctx, w.Client, w.claim)
	return crew.Introduced() && len(w.claim.Status.Gang.Peers) > 0, err
}

// reportAddress tells the gang where this member will be.
func (w *work) reportAddress(ctx context.Context, in providers.Inputs) error {
	addresser, ok := w.account.Provider.(providers.Addresser)
	if !ok {
		return fmt.Errorf("%w: %s cannot connect the members of a gang", providers.ErrInvalidRequest, w.claim.Spec.Provider)
	}
	address, err := addresser.Address(ctx, w.ref, w.Policy.Portable(w.pod), in)
	if err != nil {
		return err
	}
	return claims.Edit(ctx, w.Client, w.claim, func(claim *v1alpha1.NodeClaim) { claim.Status.Gang.Address = address })
}
