package nodeclaim

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/providers"
)

// answerTimeout leaves a step the time to record that the cloud did not answer.
const answerTimeout = time.Minute

// call is one step for one claim, at the account that the claim names.
type call struct {
	*Reconciler
	claim   *v1alpha1.NodeClaim
	account providers.Account
	// heldSince is set for an instance that may have been costing for some time before it was found.
	heldSince time.Time
}

func (c *call) ref() providers.Ref { return claims.Instance(c.InstallID, c.claim) }

func (c *call) raiseDoubt() {
	c.remember(c.claim.Name, func(m *memo) { m.doubted, m.doubtedAt = c.ref().Key, c.Clock.Now() })
}

// doubted returns the last time that the current attempt may have been launched without the claim saying so.
func (c *call) doubted() (when time.Time, doubted bool) {
	when, doubted = c.started, c.claim.Spec.AttemptTime.Time.Before(c.started)
	c.remember(c.claim.Name, func(m *memo) {
		if m.doubted == c.ref().Key {
			when, doubted = m.doubtedAt, true
		}
	})
	return when, doubted
}

// unsettled returns how long it is, from a moment, until the cloud's denial of the instance can be believed.
func (c *call) unsettled(at time.Time) time.Duration {
	delay := c.account.Capabilities.VisibilityDelay
	if launched := c.claim.Status.LaunchTime; launched != nil {
		if delay == 0 {
			return 0 // whatever the clock of the leader that launched it said
		}
		// The stored time is rounded down to the second.
		return launched.Add(delay + time.Second).Sub(at)
	}
	if when, ok := c.doubted(); ok {
		return when.Add(max(delay, c.LostReplyDelay)).Sub(at)
	}
	return 0
}

// unseen is the state of an instance that the cloud denies, while it is too early to believe that.
const unseen providers.State = "Unseen"

// mayHaveTwin reports whether an instance that was found by its key, and has ended, may hide another. Where a key
// holds only while its instance runs, a launch that was repeated has made a second, which may not show yet.
func (c *call) mayHaveTwin(instance providers.Instance, at time.Time) bool {
	return instance.State == providers.Gone && c.claim.Status.InstanceID == "" && c.unsettled(at) > 0
}

// lookUp asks the cloud about the current attempt. It answers Gone only when that is certain.
func (c *call) lookUp(ctx context.Context) (providers.Instance, error) {
	asked := c.Clock.Now()
	instance, err := c.find(ctx)
	switch {
	case errors.Is(err, providers.ErrNotFound) && c.unsettled(asked) > 0, err == nil && c.mayHaveTwin(instance, asked):
		return providers.Instance{State: unseen}, nil
	case errors.Is(err, providers.ErrNotFound):
		return providers.Instance{State: providers.Gone}, nil
	case err != nil:
		return providers.Instance{}, fmt.Errorf("looking up the instance: %w", err)
	}
	return instance, nil
}

func (c *call) find(ctx context.Context) (providers.Instance, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	ref := c.ref()
	instance, err := c.account.Find(ctx, ref)
	if errors.Is(err, providers.ErrNotOwned) && ref.ID != "" {
		// The recorded ID is someone else's. Only the key says what is ours.
		ref.ID = ""
		instance, err = c.account.Find(ctx, ref)
	}
	if errors.Is(err, providers.ErrNotOwned) {
		err = providers.ErrNotFound
	}
	return instance, err
}

// recheck returns when to look again at an instance that is not yet where we want it.
func (c *call) recheck(instance providers.Instance) time.Duration {
	if instance.State == unseen {
		return min(max(c.unsettled(c.Clock.Now()), time.Millisecond), pollInterval)
	}
	return pollInterval
}

// verify checks on a held instance that an event or the sweep has cast doubt on.
func (c *call) verify(ctx context.Context) (time.Duration, error) {
	instance, err := c.lookUp(ctx)
	switch {
	case err != nil:
	case instance.State == providers.Held:
		return 0, nil
	case instance.State == providers.Gone:
		if err = c.cleanUp(ctx, instance); err == nil {
			err = c.save(ctx, c.claim, func(*v1alpha1.NodeClaimStatus) {
				c.terminated(c.claim, explained("the instance ended", instance.Message))
			})
		}
	}
	c.setSuspect(c.claim.Name, true)
	return c.recheck(instance), err
}

func explained(what, why string) string {
	if why == "" {
		return what
	}
	return what + ": " + why
}
