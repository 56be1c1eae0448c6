package placement

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/native"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/internal/resolve"
	"github.com/nebula/nebula/internal/vnode"
	"github.com/nebula/nebula/providers"
)

// Tenants' Secrets are not watched, so a missing one is polled for: often at first, then less.
const (
	minReferencePoll = time.Second
	maxReferencePoll = 30 * time.Second
)

// hold is why nothing is spent on a Pod yet. It has no reason while a new leader is finding out.
type hold struct {
	reason, message string
	// retry is when to look again, or zero if an event will tell.
	retry time.Duration
}

func holdf(reason, format string, args ...any) *hold {
	return &hold{reason: reason, message: fmt.Sprintf(format, args...)}
}

// check describes a Pod for the board, or says why it cannot run now. Even then the applicant names its queue.
func (r *Reconciler) check(ctx context.Context, pod *corev1.Pod, claim *v1alpha1.NodeClaim) (*applicant, *hold, error) {
	a := newApplicant(pod, claim, claim != nil && r.spent(claim))
	if others := otherGates(pod); len(others) > 0 {
		return a, holdf(v1alpha1.ReasonOtherGates, "nothing is launched until these scheduling gates are removed: %s", strings.Join(others, ", ")), nil
	}
	// Labels can change after admission, so its checks are repeated.
	_, errs := podspec.Needs(pod)
	report := r.Policy.Check(pod)
	if errs = append(errs, report.Errors...); len(errs) > 0 {
		return a, holdf(v1alpha1.ReasonInvalidPod, "%v", errs.ToAggregate()), nil
	}
	for _, step := range []func(context.Context, *corev1.Pod, *applicant) (*hold, error){r.checkPool, r.checkPodGroup, r.checkQueue, r.checkDisks} {
		if held, err := step(ctx, pod, a); held != nil || err != nil {
			return a, held, err
		}
	}
	if errs := report.ForbiddenBy(a.pool); len(errs) > 0 {
		return a, holdf(v1alpha1.ReasonPoolForbidden, "%v", errs.ToAggregate()), nil
	}
	report.Uses = append(report.Uses, podspec.PoolUses(a.pool)...)
	if a.gang.podGroup {
		report.Uses = append(report.Uses, podspec.Use{Feature: providers.FeatureGang, Path: field.NewPath("PodGroup", "spec", "minMember")})
	}
	job, err := r.jobOf(ctx, pod, a)
	if err != nil {
		return a, nil, err
	}
	a.follow(job)
	report.Uses = append(report.Uses, podspec.LifetimeUse(pod, field.NewPath("Job", "spec", "activeDeadlineSeconds"), job.Spec.ActiveDeadlineSeconds)...)

	for _, entry := range a.pool.Spec.Providers {
		why, known, err := r.passedOver(ctx, pod, a, entry.Name, report)
		if !known || err != nil {
			// A new leader must not take a later provider or region only because it registered first.
			return a, &hold{}, err
		}
		a.PassedOver[entry.Name] = why
	}
	a.finish(pod, r.market.bounded(a.pool))
	return a, nil, nil
}

func otherGates(pod *corev1.Pod) []string {
	var names []string
	for _, gate := range pod.Spec.SchedulingGates {
		if gate.Name != v1alpha1.SchedulingGate {
			names = append(names, gate.Name)
		}
	}
	return names
}

// passedOver returns why a provider cannot run the Pod at all, if that is known yet.
func (r *Reconciler) passedOver(ctx context.Context, pod *corev1.Pod, a *applicant, provider string, report podspec.Report) (why string, known bool, err error) {
	if provider == v1alpha1.ProviderLocal {
		return notLocal(pod, a, report), r.market.nodes.Room() != nil, r.market.useNodes()
	}
	health := r.Registry.Health(provider)
	accounts := r.Registry.Active(provider)
	if len(accounts) == 0 || !health.Checked {
		return "not registered (" + health.Problem + ")", health.Checked, nil
	}
	if lacking := report.Lacking(accounts[0].Capabilities); len(lacking) > 0 {
		return fmt.Sprintf("cannot honour %v", lacking), true, nil
	}
	node := &corev1.Node{}
	switch err := r.Client.Get(ctx, client.ObjectKey{Name: v1alpha1.VirtualNodeName(provider)}, node, client.UnsafeDisableDeepCopy); {
	case err != nil:
		return "its node does not exist yet", true, client.IgnoreNotFound(err)
	case pod.Spec.NodeName == "":
		return vnode.Obstacle(pod, node), true, nil
	case pod.Spec.NodeName != node.Name:
		return "the Pod is bound to node " + pod.Spec.NodeName, true, nil
	}
	return "", true, nil
}

func notLocal(pod *corev1.Pod, a *applicant, report podspec.Report) string {
	switch lacking := report.Lacking(native.Capabilities); {
	case len(lacking) > 0:
		return fmt.Sprintf("cannot honour %v", lacking)
	case pod.Spec.NodeName != "":
		return "the Pod is bound to node " + pod.Spec.NodeName
	case a.gang.Name != "" && podspec.GangSecret(pod) == "":
		return "the Pod was created before it had both a gang and a pool that lists local; create it again"
	}
	return ""
}

// references holds a Pod back until the Secrets and ConfigMaps that it names exist and can be used.
func (r *Reconciler) references(ctx context.Context, pod *corev1.Pod) (*hold, error) {
	err := r.Resolver.Check(ctx, pod)
	var held *hold
	if missing, ok := errors.AsType[*resolve.MissingError](err); ok {
		held = holdf(v1alpha1.ReasonMissingReference, "%v", missing)
	} else if unusable, ok := errors.AsType[*resolve.UnusableError](err); ok {
		held = holdf(v1alpha1.ReasonInvalidPod, "%v", unusable)
	} else {
		return nil, err
	}
	held.retry = min(max(r.Clock.Since(pod.CreationTimestamp.Time)/4, minReferencePoll), maxReferencePoll)
	return held, nil
}
