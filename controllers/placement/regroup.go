package placement

import (
	"slices"
	"time"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/planner"
)

// regroupLimit is how long a pool and a queue wait for the next member of a gang that is failing over.
const regroupLimit = 2 * time.Second

// regrouping is a launch that got too few instances. Its claims are given up one by one, and the gang
// has no ticket until the last is, so what the first ones free would go to those behind it.
type regrouping struct {
	spec  *v1alpha1.NodeClaimSpec
	until time.Time
}

// noteRevocation is told of each change to a claim.
func (b *board) noteRevocation(before, claim *v1alpha1.NodeClaim) {
	short := claims.RevokedFor(claim, v1alpha1.RevokedGangIncomplete) || claims.RevokedFor(claim, v1alpha1.RevokedGangTimeout)
	if !short || before.Status.Revocation != nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.regrouping[claim.Spec.Gang.Launch] = regrouping{spec: &claim.Spec, until: b.clock.Now().Add(regroupLimit)}
}

// holdForRegrouping leaves out the entries that could take a regrouping gang's turn, and returns when that ends at the latest.
func (b *board) holdForRegrouping(entries []entry, gangs map[gangKey][]*applicant) (_ []entry, resume time.Time) {
	for launch, r := range b.regrouping {
		if r.complete(gangs) || !b.clock.Now().Before(r.until) {
			delete(b.regrouping, launch)
			continue
		}
		resume = planner.Sooner(resume, r.until)
		entries = slices.DeleteFunc(entries, func(e entry) bool {
			return !e.members[0].alone && (e.ticket.Pool == r.spec.PoolRef || e.ticket.Queue != "" && e.ticket.Queue == r.spec.QueueRef)
		})
	}
	return entries, resume
}

func (r regrouping) complete(gangs map[gangKey][]*applicant) bool {
	for key, members := range gangs {
		if key.namespace == r.spec.PodRef.Namespace && key.Name == r.spec.Gang.Name && len(members) >= int(r.spec.Gang.Members) {
			return true
		}
	}
	return false
}
