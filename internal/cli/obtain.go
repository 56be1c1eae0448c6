package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/warm"
)

// obtain takes a warm Sandbox, reopens the named one, or creates one. fresh means that nobody has worked in it.
func (r *runner) obtain(ctx context.Context, name string) (sandbox *v1alpha1.Sandbox, fresh bool, err error) {
	if r.from != "" {
		sandbox, err = r.take(ctx)
		return sandbox, true, err
	}
	if sandbox = (&v1alpha1.Sandbox{}); name != "" {
		if err := r.Get(ctx, client.ObjectKey{Namespace: r.namespace, Name: name}, sandbox); err == nil {
			return sandbox, false, r.reopen(ctx, sandbox)
		} else if !apierrors.IsNotFound(err) {
			return nil, false, err
		}
	}
	if sandbox, err = r.sandbox(r.namespace, name); err != nil {
		return nil, false, err
	}
	if err := r.preflight(ctx, sandbox); err != nil {
		return nil, false, err
	}
	creating, cancel := uninterrupted(ctx)
	defer cancel()
	return sandbox, true, r.Create(creating, sandbox)
}

// uninterrupted is for a write that starts a bill. Stopped half-way, it could leave a Sandbox that nobody knows of.
func uninterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), answerTimeout)
}

func (r *runner) reopen(ctx context.Context, sandbox *v1alpha1.Sandbox) error {
	switch name := sandbox.Name; {
	case r.fixedFlag != "":
		return fmt.Errorf("sandbox %s exists, and --%s cannot change it; leave the flag out, or choose another name", name, r.fixedFlag)
	case r.remove:
		return fmt.Errorf("sandbox %s exists, and --rm is only for a new one; leave the flag out", name)
	case sandbox.Ended(), sandbox.DeletionTimestamp != nil:
		return fmt.Errorf("sandbox %s has ended; delete it, or choose another name", name)
	case sandbox.MemberOf() != "":
		return fmt.Errorf("sandbox %s belongs to SandboxSet %s, which may give it away or delete it; use --from %[2]s", name, sandbox.MemberOf())
	}
	before := sandbox.DeepCopy()
	r.resumed = sandbox.Spec.Suspend
	if r.adjust(sandbox); equality.Semantic.DeepEqual(before, sandbox) {
		return nil
	}
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	return r.Patch(ctx, sandbox, client.MergeFrom(before))
}

// take waits for a member while its set has some on the way.
func (r *runner) take(ctx context.Context) (sandbox *v1alpha1.Sandbox, err error) {
	key, set := client.ObjectKey{Namespace: r.namespace, Name: r.from}, &v1alpha1.SandboxSet{}
	err = poll(ctx, func(ctx context.Context) (done bool, err error) {
		taking, cancel := uninterrupted(ctx)
		defer cancel()
		if sandbox, err = warm.Take(taking, r.cluster, key, r.adjust); !errors.Is(err, warm.ErrNoneReady) {
			return true, err
		}
		if err := r.Get(ctx, key, set); err != nil {
			return false, err
		}
		if ptr.Deref(set.Spec.Replicas, 1) == 0 {
			return false, fmt.Errorf("SandboxSet %s has no members; give it some with kubectl scale", set.Name)
		}
		r.progress("Waiting for a member of SandboxSet "+set.Name, set.Status.Conditions)
		return false, nil
	})
	if err == nil {
		r.say("Took Sandbox %s from SandboxSet %s.", sandbox.Name, r.from)
	}
	return sandbox, err
}

// preflight chooses the pool if there is no choice, says the price, and refuses a Sandbox that no wait would start.
func (r *runner) preflight(ctx context.Context, sandbox *v1alpha1.Sandbox) error {
	if sandbox.Spec.NodePoolRef == "" {
		answer, err := r.ask(ctx, r.namespace, v1alpha1.ReviewSpec{Topic: v1alpha1.TopicPlan})
		switch {
		case err != nil:
			return fmt.Errorf("looking for a NodePool, since --pool names none: %w", err)
		case len(answer.NodePools) == 0:
			return fmt.Errorf("namespace %s may use no NodePool; ask an administrator for one", r.namespace)
		case len(answer.NodePools) > 1:
			return fmt.Errorf("choose a NodePool with --pool: %s", strings.Join(answer.NodePools, ", "))
		}
		sandbox.Spec.NodePoolRef = answer.NodePools[0]
	}
	if err := r.Create(ctx, sandbox.DeepCopy(), client.DryRunAll); err != nil {
		return err
	}
	answer, err := r.ask(ctx, r.namespace, v1alpha1.ReviewSpec{Topic: v1alpha1.TopicPlan, Objects: []runtime.RawExtension{{Object: sandbox}}})
	if apierrors.IsForbidden(err) {
		return nil // a Sandbox needs no right to ask
	} else if err != nil {
		return err
	}
	for _, plan := range answer.Workloads {
		for _, at := range plan.Placements {
			r.say("Trying %s, for %s an hour.", strings.Join(quoteCells(at.Quote)[:5], " "), dollars(at.HourlyPrice))
		}
		// A loser with a region is an offer, which may come back.
		offered := slices.ContainsFunc(plan.Losers, func(l v1alpha1.Loser) bool { return l.Region != "" })
		// A Disk is in use for some time after its last Sandbox was deleted.
		if len(plan.Waits) > 0 && !offered && plan.Waits[0].Reason != v1alpha1.ReasonDiskInUse {
			return errors.New(plan.Waits[0].Message)
		}
	}
	return nil
}
