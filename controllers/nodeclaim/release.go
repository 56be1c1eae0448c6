package nodeclaim

import (
	"context"
	"errors"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/providers"
)

// ledgerLag is how long to give a new leader's ledger to see a claim.
const ledgerLag = 100 * time.Millisecond

// release ends the claim's instance, and removes the claim once that is confirmed.
func (c *call) release(ctx context.Context) (time.Duration, error) {
	// Another leader may have got the instance since this claim was read, and its Pod would then look unserved.
	if !claims.Held(c.claim) {
		if current, err := c.current(ctx); !current {
			return ledgerLag, err
		}
		if err := c.Ledger.Leading(ctx); err != nil {
			return 0, err
		}
	}
	instance, err := c.terminate(ctx)
	if err == nil && instance.State == providers.Gone {
		if !c.Ledger.Release(c.claim) {
			return ledgerLag, nil
		}
		return 0, c.remove(ctx, c.claim)
	}
	saveErr := c.save(ctx, c.claim, func(status *v1alpha1.NodeClaimStatus) {
		status.Phase, status.Message = v1alpha1.ClaimTerminating, "waiting for the provider to confirm that the instance is gone"
		if err != nil {
			status.Message = err.Error()
		} else if instance.State != unseen {
			c.identify(status, instance)
		}
	})
	return c.recheck(instance), errors.Join(err, saveErr)
}

// terminate asks for the attempt's instance to end, if there is one, and returns its state after that.
func (c *call) terminate(ctx context.Context) (providers.Instance, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	instance, err := c.lookUp(ctx)
	switch {
	case err != nil, instance.State == unseen:
		return instance, err
	case instance.State == providers.Gone:
		return instance, c.cleanUp(ctx, instance)
	}
	if err := c.account.Terminate(ctx, instance.Ref); err != nil {
		return instance, fmt.Errorf("terminating instance %s: %w", instance.ID, err)
	}
	// Having been seen, it is no longer a lost reply that may yet land.
	after := *c
	after.claim = c.claim.DeepCopy()
	c.identify(&after.claim.Status, instance)
	return after.lookUp(ctx)
}

// cleanUp lets the provider remove what it made for an instance that ended by itself.
func (c *call) cleanUp(ctx context.Context, gone providers.Instance) error {
	ref := c.ref()
	if gone.ID != "" {
		ref = gone.Ref
	}
	if err := c.account.Terminate(ctx, ref); err != nil && !errors.Is(err, providers.ErrNotOwned) {
		return fmt.Errorf("cleaning up after the instance: %w", err)
	}
	return nil
}

// remove deletes a claim that has no instance, once it is not the only record of what that cost, or of
// a failure in its gang. The finalizer goes first because that write carries a lock: it fails if the
// claim has moved on to another attempt since it was read.
func (r *Reconciler) remove(ctx context.Context, claim *v1alpha1.NodeClaim) error {
	if crew, err := claims.CrewOf(ctx, r.Client, claim); err != nil || !crew.Excuses(claim) || !r.Ledger.Settled(claim) {
		return err
	}
	if controllerutil.RemoveFinalizer(claim, v1alpha1.TerminationFinalizer) {
		if err := r.Client.Update(ctx, claim); err != nil {
			return client.IgnoreNotFound(err)
		}
	}
	if claim.DeletionTimestamp == nil {
		unchanged := client.Preconditions{UID: &claim.UID, ResourceVersion: &claim.ResourceVersion}
		if err := r.Client.Delete(ctx, claim, unchanged); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	r.written.Removed(claim)
	if len(claim.Finalizers) == 0 {
		return nil
	}
	// Someone else's finalizer keeps the object, which should not go on saying Bound.
	if err := r.Live.Get(ctx, client.ObjectKeyFromObject(claim), claim); err != nil {
		return client.IgnoreNotFound(err)
	}
	return r.save(ctx, claim, func(*v1alpha1.NodeClaimStatus) { r.terminated(claim, "") })
}
