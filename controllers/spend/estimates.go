package spend

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/lanes"
	"github.com/nebula/nebula/providers"
)

// batch is the most claims that are written in one interval, however large the fleet.
const batch = 60

// Estimator brings the spend that claims show up to date, the stalest first. Nothing is decided by it:
// budgets go by the ledger.
type Estimator struct {
	Client   client.Client
	Clock    clock.PassiveClock
	Interval time.Duration
}

// Start implements manager.Runnable.
func (e *Estimator) Start(ctx context.Context) error {
	// A new leader waits first, so that a restart rewrites nothing.
	_ = wait.PollUntilContextCancel(ctx, e.Interval, false, func(ctx context.Context) (bool, error) {
		e.refresh(ctx)
		return false, nil
	})
	return nil
}

func (e *Estimator) refresh(ctx context.Context) {
	var list v1alpha1.NodeClaimList
	if err := e.Client.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		lanes.Report(ctx, err)
	}
	var due []*v1alpha1.NodeClaim
	for i := range list.Items {
		if claim := &list.Items[i]; e.outdated(claim) {
			due = append(due, claim)
		}
	}
	slices.SortFunc(due, func(a, b *v1alpha1.NodeClaim) int { return estimated(a).Compare(estimated(b)) })
	for _, claim := range due[:min(len(due), batch)] {
		if err := claims.Edit(ctx, e.Client, claim, func(c *v1alpha1.NodeClaim) { claims.SetSpent(c, e.Clock.Now()) }); err != nil {
			lanes.Report(ctx, err)
		}
	}
}

// outdated reports whether a claim that is running has gained a cent, and is not about to be written anyway.
func (e *Estimator) outdated(claim *v1alpha1.NodeClaim) bool {
	price := claims.Price(claim)
	if claim.Status.Phase != v1alpha1.ClaimBound || claims.Ending(claim) || price == providers.PriceUnknown || e.Clock.Since(estimated(claim)) < e.Interval/2 {
		return false
	}
	from, _ := claims.Billed(claim)
	return claim.Status.Billing == nil || claim.Status.Billing.Spent != providers.Cents(price.For(e.Clock.Since(from)))
}

func estimated(claim *v1alpha1.NodeClaim) time.Time {
	if billing := claim.Status.Billing; billing != nil && billing.SpentTime != nil {
		return billing.SpentTime.Time
	}
	return time.Time{}
}
