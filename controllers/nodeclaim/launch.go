package nodeclaim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/internal/podstatus"
	"github.com/nebula/nebula/providers"
)

// provision takes the current attempt one step towards an answer: held, or certainly not.
func (c *call) provision(ctx context.Context) (time.Duration, error) {
	switch {
	case c.claim.Status.Phase == v1alpha1.ClaimTerminating:
		return c.abandon(ctx)
	case c.claim.Status.InstanceID == "":
		return c.launch(ctx)
	}
	instance, err := c.lookUp(ctx)
	if err != nil {
		return 0, c.stalled(ctx, err)
	}
	return c.accept(ctx, instance)
}

func (c *call) launch(ctx context.Context) (time.Duration, error) {
	pod, err := c.confirmIntent(ctx)
	if pod == nil || err != nil {
		return pollInterval, err
	}

	asked := c.Clock.Now()
	if _, doubted := c.doubted(); doubted {
		instance, err := c.find(ctx)
		if err == nil && c.mayHaveTwin(instance, asked) {
			return c.recheck(providers.Instance{State: unseen}), nil
		}
		if err == nil {
			c.heldSince = c.claim.Spec.AttemptTime.Time
			return c.accept(ctx, instance)
		}
		if !errors.Is(err, providers.ErrNotFound) {
			return 0, c.stalled(ctx, fmt.Errorf("looking up an earlier launch: %w", err))
		}
	}

	instance, err := c.request(ctx, pod)
	_, _, refused := providers.Refusal(err)
	switch {
	case err == nil:
		twinned := c.mayHaveTwin(instance, asked)
		if c.raiseDoubt(); twinned { // the doubt lasts until the claim has the instance's ID
			instance = providers.Instance{State: unseen}
		}
		return c.accept(ctx, instance)
	case refused && c.unsettled(asked) > 0:
		// This call left nothing, but an earlier one with the same key may yet show up.
		return c.recheck(providers.Instance{State: unseen}), nil
	case refused:
		return 0, c.refuse(ctx, err)
	case errors.Is(err, providers.ErrThrottled):
		if after := providers.RetryDelay(err); after > 0 {
			// The provider is pacing itself, which is no failure and needs no back-off.
			return after, c.save(ctx, c.claim, func(status *v1alpha1.NodeClaimStatus) { status.Message = err.Error() })
		}
	default:
		c.raiseDoubt()
		if c.Clock.Since(podstatus.Later(c.claim.Spec.AttemptTime.Time, c.started)) >= c.claim.Spec.Failover.CapacityTimeout.Duration {
			return 0, c.save(ctx, c.claim, func(status *v1alpha1.NodeClaimStatus) {
				status.Phase, status.Message = v1alpha1.ClaimTerminating, explained("no answer within failover.capacityTimeout", err.Error())
			})
		}
	}
	return 0, c.stalled(ctx, fmt.Errorf("launching: %w", err))
}

// confirmIntent returns the claim's Pod if, at this moment, both still ask for the launch. The step
// may have waited for its lane, and the cache may be behind.
func (c *call) confirmIntent(ctx context.Context) (*corev1.Pod, error) {
	if current, err := c.current(ctx); !current {
		return nil, err
	}
	pod, err := claims.PodOf(ctx, c.claim, c.Live)
	if err != nil || !needed(c.claim, pod) {
		return nil, err
	}
	return pod, nil
}

// current reports whether the claim is still as the step has it.
func (c *call) current(ctx context.Context) (bool, error) {
	live := &metav1.PartialObjectMetadata{}
	live.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("NodeClaim"))
	err := c.Live.Get(ctx, client.ObjectKeyFromObject(c.claim), live)
	return err == nil && live.ResourceVersion == c.claim.ResourceVersion, client.IgnoreNotFound(err)
}

// request calls Launch, if the account still makes the offer that placement chose and the limits allow it.
func (c *call) request(ctx context.Context, pod *corev1.Pod) (providers.Instance, error) {
	spec := c.claim.Spec
	needs, errs := podspec.Needs(pod)
	alternatives, _ := podspec.Alternatives(pod)
	if chosen, _ := claims.Accelerator(c.claim); slices.Contains(alternatives, chosen) {
		needs.Accelerator = chosen
	}
	if len(errs) > 0 || needs.GPUString() != spec.Accelerator {
		return providers.Instance{}, fmt.Errorf("%w: the Pod's accelerator changed after this offer was chosen", providers.ErrInvalidRequest)
	}
	offers := c.account.Offers(needs)
	i := slices.IndexFunc(offers, func(o providers.Offer) bool {
		return o.Region == spec.Region && o.CapacityType == spec.CapacityType && o.InstanceType == spec.InstanceType
	})
	if i < 0 {
		return providers.Instance{}, providers.WithScope(fmt.Errorf("%w: no longer on offer", providers.ErrNoCapacity), v1alpha1.ScopeClaim)
	}
	if offers[i].Price > claims.Price(c.claim) {
		// The limits were checked at the old price.
		return providers.Instance{}, providers.WithScope(fmt.Errorf("%w: its price has risen", providers.ErrNoCapacity), v1alpha1.ScopeClaim)
	}
	req := providers.LaunchRequest{
		Key: c.ref().Key, Offer: offers[i], Needs: needs, Pod: c.Policy.Portable(pod), Egress: spec.Egress, SharedVolumes: spec.SharedVolumes,
	}
	if spec.Gang != nil {
		req.Gang = spec.Gang.Launch
	}
	if err := c.Ledger.Permit(ctx, c.claim); err != nil {
		return providers.Instance{}, err
	}
	var err error
	if c.account.Capabilities.PullsAtLaunch {
		if req.RegistryAuth, err = c.Resolver.RegistryAuth(ctx, pod); err != nil {
			return providers.Instance{}, fmt.Errorf("%w: %w", providers.ErrInvalidRequest, err)
		}
	}
	if req.Disks, err = c.takeDisks(ctx); err != nil {
		return providers.Instance{}, err
	}
	launching, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	instance, err := c.account.Launch(launching, req)
	return instance, c.noteLoss(ctx, err)
}

// accept records what the cloud says of the attempt's instance.
func (c *call) accept(ctx context.Context, instance providers.Instance) (time.Duration, error) {
	if instance.State == unseen {
		return c.recheck(instance), nil
	}
	if instance.State == providers.Held && len(c.claim.Spec.Disks) > 0 {
		c.noteHeld()
		if err := c.bindDisks(ctx, instance.Ref); err != nil {
			return c.awaitDisks(ctx, instance, err)
		}
	}
	patience := c.claim.Spec.Failover.CapacityTimeout.Duration
	err := c.save(ctx, c.claim, func(status *v1alpha1.NodeClaimStatus) {
		c.identify(status, instance)
		patience -= c.Clock.Since(status.LaunchTime.Time)
		switch {
		case instance.State == providers.Held:
			status.Phase, status.Message, status.HourlyPrice = v1alpha1.ClaimBound, "", c.claim.Spec.HourlyPrice
			claims.Answer(c.claim, v1alpha1.Attempt{Result: v1alpha1.AttemptHeld}, c.Clock.Now())
			status.Billing = &v1alpha1.Billing{From: metav1.NewMicroTime(cmp.Or(c.heldSince, c.Clock.Now()))}
			claims.SetSpent(c.claim, c.Clock.Now())
			if !instance.Expiry.IsZero() {
				status.ExpiryTime = new(metav1.NewTime(instance.Expiry))
			}
		case instance.State != providers.Queued:
			status.Phase, status.Message = v1alpha1.ClaimTerminating, explained("the instance ended before it was ready", instance.Message)
		case instance.Full:
			status.Phase, status.Message = v1alpha1.ClaimTerminating, explained("no room", instance.Message)
		case patience <= 0:
			status.Phase, status.Message = v1alpha1.ClaimTerminating, explained("still queued after failover.capacityTimeout", instance.Message)
		default:
			status.Message = explained("queued", instance.Message)
		}
	})
	if c.claim.Status.Phase == v1alpha1.ClaimProvisioning {
		return min(patience, pollInterval), err
	}
	return 0, err
}

// abandon ends an instance that never became capacity. Phase Terminating was saved first, so that
// the instance is not taken for held if it gets room at the last moment. The Pod moves on only
// when it is confirmed gone.
func (c *call) abandon(ctx context.Context) (time.Duration, error) {
	instance, err := c.terminate(ctx)
	if err != nil || instance.State != providers.Gone {
		return c.recheck(instance), err
	}
	return 0, c.refuse(ctx, fmt.Errorf("%w: %s", providers.ErrNoCapacity, c.claim.Status.Message))
}
