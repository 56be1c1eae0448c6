package metrics

import (
	"cmp"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/providers"
)

var (
	launches           = counter("nebula_launches_total", "Attempts to get an instance, by the provider's answer.", "provider", "result")
	claimsByPhase      = gauge("nebula_claims", "NodeClaims, by phase.", "provider", "phase")
	claimsDisconnected = gauge("nebula_claims_disconnected", "NodeClaims whose account is not open, so that nothing can end their instances.", "provider")
	oldestTerminating  = gauge("nebula_oldest_terminating_claim_seconds", "The longest that an instance has been on its way out, or 0.", "provider")

	// The schema allows no others.
	phases  = []v1alpha1.NodeClaimPhase{v1alpha1.ClaimProvisioning, v1alpha1.ClaimBound, v1alpha1.ClaimTerminating, v1alpha1.ClaimTerminated}
	answers = []v1alpha1.AttemptResult{
		v1alpha1.AttemptHeld, v1alpha1.AttemptNoCapacity, v1alpha1.AttemptQuota, v1alpha1.AttemptCredentials,
		v1alpha1.AttemptInvalidRequest, v1alpha1.AttemptUnreachable,
	}
)

// claimCounts follows the NodeClaims.
type claimCounts struct {
	providers values
	clock     clock.PassiveClock

	inPhase map[providerPhase]int
	// inAccount and terminating leave out the claims that are known to have no instance.
	inAccount   map[providers.AccountRef]int
	terminating map[types.UID]termination
}

type providerPhase struct {
	provider string
	phase    v1alpha1.NodeClaimPhase
}

type termination struct {
	provider string
	since    time.Time
}

func newClaimCounts(names values, clock clock.PassiveClock) *claimCounts {
	for _, provider := range names {
		for _, answer := range answers {
			launches.WithLabelValues(provider, string(answer))
		}
	}
	return &claimCounts{
		providers: names, clock: clock,
		inPhase: map[providerPhase]int{}, inAccount: map[providers.AccountRef]int{}, terminating: map[types.UID]termination{},
	}
}

func (c *claimCounts) change(before, after *v1alpha1.NodeClaim) {
	since := c.clock.Now()
	if before != nil {
		c.count(before, -1)
		since = cmp.Or(c.terminating[before.UID].since, since)
		delete(c.terminating, before.UID)
	}
	if after == nil {
		return
	}
	c.count(after, 1)
	if mayBill(after) && (after.DeletionTimestamp != nil || after.Status.Phase == v1alpha1.ClaimTerminating) {
		// Nothing records when the phase began, but a deletion's time outlasts a change of leader.
		if deleted := after.DeletionTimestamp; deleted != nil && deleted.Time.Before(since) {
			since = deleted.Time
		}
		c.terminating[after.UID] = termination{after.Spec.Provider, since}
	}
	if before != nil {
		c.countAnswers(before.Status.Attempts, after.Status.Attempts)
	}
}

func (c *claimCounts) count(claim *v1alpha1.NodeClaim, n int) {
	c.inPhase[providerPhase{claim.Spec.Provider, claim.Status.Phase}] += n
	if account := claims.Account(claim); mayBill(claim) {
		if c.inAccount[account] += n; c.inAccount[account] == 0 {
			delete(c.inAccount, account)
		}
	}
}

func (c *claimCounts) countAnswers(known, all []v1alpha1.Attempt) {
	for _, attempt := range all {
		if len(known) == 0 || attempt.Number > known[len(known)-1].Number {
			launches.WithLabelValues(c.providers.bound(attempt.Provider, noProvider), string(attempt.Result)).Inc()
		}
	}
}

func mayBill(claim *v1alpha1.NodeClaim) bool {
	return !claims.Local(claim) && !claim.Refused() && claim.Status.Phase != v1alpha1.ClaimTerminated
}

func (c *claimCounts) collect(registry *providers.Registry, out chan<- prometheus.Metric) {
	disconnected, oldest := map[string]int{}, map[string]time.Duration{}
	for account, n := range c.inAccount {
		if _, open := registry.Account(account); !open {
			disconnected[account.Provider] += n
		}
	}
	for _, t := range c.terminating {
		oldest[t.provider] = max(oldest[t.provider], c.clock.Since(t.since))
	}
	for _, provider := range registry.Names() {
		out <- reading(claimsDisconnected, float64(disconnected[provider]), provider)
		out <- reading(oldestTerminating, oldest[provider].Seconds(), provider)
	}
	for _, provider := range c.providers {
		for _, phase := range phases {
			out <- reading(claimsByPhase, float64(c.inPhase[providerPhase{provider, phase}]), provider, string(phase))
		}
	}
}
