package workload

import (
	"context"
	"fmt"
	"time"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/internal/podstatus"
	"github.com/nebula/nebula/providers"
)

// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=nodeclaims/status,verbs=update

// bindableSince returns when a Pod that holds an instance could first have been ungated. A member of a
// gang waits for the last of the others, under the gang's own deadline.
func (w *work) bindableSince(ctx context.Context) (since time.Time, ready bool, err error) {
	crew, err := claims.CrewOf(ctx, w.Client, w.claim)
	if podspec.Gated(w.pod) && (claims.Ending(w.claim) || w.claim.Spec.Gang != nil && !crew.Bound()) {
		return time.Time{}, false, err // it may yet be placed again
	}
	since = w.claim.Answer().Time.Time
	for i := range crew {
		if !claims.Held(&crew[i]) {
			return time.Time{}, false, err
		}
		since = podstatus.Later(since, crew[i].Answer().Time.Time)
	}
	return since, true, err
}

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
