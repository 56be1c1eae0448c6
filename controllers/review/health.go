package review

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/finding"
	"github.com/nebula/nebula/internal/ledger"
	"github.com/nebula/nebula/internal/planner"
	"github.com/nebula/nebula/providers"
)

// recently is how long a provider's refusal for quota is worth reporting.
const recently = time.Hour

// health makes the checks that need the providers or the ledger. The plugin makes the rest.
func (r *Reconciler) health(ctx context.Context, v *view) ([]v1alpha1.Finding, error) {
	var list v1alpha1.NodeClaimList
	if err := r.Client.List(ctx, &list); err != nil {
		return nil, err
	}
	inView := slices.DeleteFunc(list.Items, func(claim v1alpha1.NodeClaim) bool { return !v.covers(claim.Spec.PodRef.Namespace) })
	return slices.Concat(r.checkProviders(ctx, v), checkPools(v), r.checkQuotas(v, inView), r.checkOrphans(ctx, v, inView)), nil
}

// checkProviders looks at those that the view's pools list, and for an administrator at those that have settings too.
func (r *Reconciler) checkProviders(ctx context.Context, v *view) []v1alpha1.Finding {
	check := finding.Check{Name: "providers"}
	listedBy := map[string][]string{}
	for _, pool := range v.pools {
		for _, entry := range pool.Spec.Providers {
			listedBy[entry.Name] = append(listedBy[entry.Name], pool.Name)
		}
	}
	delete(listedBy, v1alpha1.ProviderLocal)
	names := slices.Collect(maps.Keys(listedBy))
	if v.whole() {
		names = append(names, r.Registry.Names()...)
	}
	slices.Sort(names)

	var registered []string
	for _, name := range slices.Compact(names) {
		_, _ = r.Placement.Accelerators(ctx, name) // waits for a new leader's first try
		health, accounts := r.Registry.Health(name), r.Registry.Active(name)
		_, known := r.Registry.Driver(name)
		fix := "correct its credentials or settings with helm upgrade; no restart is needed"
		switch unused := len(listedBy[name]) == 0; {
		case len(accounts) > 0 && health.Faulty && v.whole():
			check.Fail(fix, "provider %s is registered, but: %s", name, health.Problem)
		case len(accounts) > 0:
			registered = append(registered, name)
		case !health.Checked:
			check.Warn("run this again in a minute", "provider %s has not answered yet", name)
		case unused && !health.Faulty:
		case unused:
			check.Fail(fix, "provider %s is not registered: %s", name, health.Problem)
		case !known:
			check.Fail("correct the name in spec.providers", "NodePool %s lists provider %s: %s", finding.Some(listedBy[name]), name, health.Problem)
		default:
			check.Fail(fix+", or take it out of the pool", "provider %s, of NodePool %s, is not registered: %s", name, finding.Some(listedBy[name]), health.Problem)
		}
		for _, account := range accounts {
			checkAccount(&check, v, account)
		}
	}
	if len(registered) == 0 && len(check.Findings) == 0 && v.whole() {
		check.Warn("give one its credentials with helm upgrade", "no provider is registered")
	}
	return check.Or("registered: %s", cmp.Or(strings.Join(registered, ", "), "none that this namespace's pools list"))
}

func checkAccount(check *finding.Check, v *view, account providers.Account) {
	if reporter, ok := account.Provider.(providers.BillingReporter); ok && reporter.BillingLimit() != "" {
		check.Fail("raise the limit at the provider", "a spending limit at %s stops launches: %s", account.Ref.Provider, reporter.BillingLimit())
	}
	for _, offer := range account.Offers(providers.Needs{}) {
		if offer.Unavailable != "" && v.reaches(account.Ref.Provider, offer.Region) {
			check.Fail("restore the route to it, or give it new credentials", "%s %s: %s", account.Ref.Provider, offer.Region, offer.Unavailable)
			return
		}
	}
}

func checkPools(v *view) []v1alpha1.Finding {
	check := finding.Check{Name: "pools"}
	for _, pool := range v.pools {
		if pool.Spec.RequireQueue && len(v.queues) == 0 {
			check.Fail("create a Queue whose namespaceSelector admits the Pods' namespace", "NodePool %s requires a Queue, and there is none to use", pool.Name)
		}
	}
	switch {
	case len(v.pools) > 0:
	case v.whole():
		check.Warn("create one: every Pod names its pool", "there is no NodePool")
	default:
		check.Fail("have one created, or have this namespace labelled to match one's namespaceSelector", "namespace %s may use no NodePool", v.namespace)
	}
	return check.Or("usable: %s", finding.Some(v.poolNames()))
}

// checkQuotas looks for what keeps Pods waiting until someone raises it.
func (r *Reconciler) checkQuotas(v *view, inView []v1alpha1.NodeClaim) []v1alpha1.Finding {
	check := finding.Check{Name: "quotas"}
	state := planner.State{Pools: map[string]planner.Pool{}, Queues: map[string]planner.Queue{}}
	for i, pool := range v.pools {
		state.Pools[pool.Name] = planner.Pool{Spec: &v.pools[i].Spec}
	}
	for i, queue := range v.queues {
		state.Queues[queue.Name] = planner.Queue{Spec: &v.queues[i].Spec}
	}
	r.Ledger.Snapshot(&state)
	book := func(key ledger.Key, tally planner.Tally, limit planner.Usage, budget *v1alpha1.Budget) {
		if !tally.ExhaustedUntil.IsZero() {
			check.Fail("raise spec.budget.amount, or wait", "%s", planner.SpentMessage(key.String(), budget, tally.ExhaustedUntil))
		}
		if what := tally.Used.Fills(limit); what != "" {
			check.Warn("raise it, or wait for Pods to end", "all the %s of %s is in use", what, key)
		}
	}
	for _, pool := range v.pools {
		book(ledger.Key{Kind: ledger.Pool, Name: pool.Name}, state.Pools[pool.Name].Tally, planner.PoolLimit(&pool.Spec), pool.Spec.Budget)
	}
	for _, queue := range v.queues {
		book(ledger.Key{Kind: ledger.Queue, Name: queue.Name}, state.Queues[queue.Name].Tally, planner.QueueLimit(&queue.Spec), queue.Spec.Budget)
		if queue.Spec.State == v1alpha1.QueueClosed {
			check.Warn("set its spec.state to Open", "Queue %s is closed", queue.Name)
		}
	}

	refused := map[v1alpha1.Target]bool{}
	for i := range inView {
		for _, attempt := range inView[i].Status.Attempts {
			if attempt.Result == v1alpha1.AttemptQuota && r.Clock.Since(attempt.Time.Time) < recently && !refused[attempt.Target] {
				refused[attempt.Target] = true
				check.Fail("ask the provider for more, or add regions to the pool", "%s refused Pod %s for quota: %s",
					claims.Describe(attempt.Target), claims.PodKey(&inView[i]), attempt.Message)
			}
		}
	}
	return check.Or("no budget is spent, no limit is reached, and no provider has refused a Pod for quota")
}
