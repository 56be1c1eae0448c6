package instancegroup

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
)

const defaultRetries = 3

// delegate takes one step of strategy crd. What is wrong with the resource is the upgrade's failure, not the group's.
func (p *pass) delegate(ctx context.Context) error {
	status := &p.group.Status
	if !status.Upgrade.Succeeded {
		// The resource's name comes from the record, so the record is saved first.
		if p.saved.Upgrade == nil || p.saved.Upgrade.Revision != status.Upgrade.Revision {
			p.setOutdated(v1alpha1.ReasonUpgrading, "the resource of strategy crd is being created")
			if err := p.save(ctx); err != nil {
				return err
			}
		}
		if err := p.followResource(ctx); err != nil && status.OutdatedNodes == 0 {
			status.Upgrade = nil
		} else if err != nil {
			p.setOutdated(v1alpha1.ReasonUpgradeFailed, err.Error())
		}
	}
	switch {
	case status.Upgrade == nil, status.Upgrade.Succeeded && status.OutdatedNodes == 0:
		status.Upgrade = nil
		p.setUpToDate()
	case status.Upgrade.Succeeded:
		p.setOutdated(v1alpha1.ReasonNodesLeftBehind, status.StrategyResourceName+" has succeeded without replacing them")
	}
	return nil
}

func (p *pass) followResource(ctx context.Context) error {
	strategy, status := p.group.Spec.Strategy.CRD, &p.group.Status
	wanted, err := p.render()
	if err != nil {
		return err
	}
	title, found := wanted.GetKind()+" "+wanted.GetName(), wanted.DeepCopy()
	switch err := p.Client.Get(ctx, client.ObjectKeyFromObject(wanted), found); {
	case apierrors.IsNotFound(err) && status.OutdatedNodes == 0:
		status.Upgrade = nil
		return nil
	case apierrors.IsNotFound(err):
		return p.createResource(ctx, wanted)
	case err != nil:
		return err
	case !metav1.IsControlledBy(found, p.group):
		return fmt.Errorf("%s belongs to someone else; delete it", title)
	}

	status.StrategyResourceName = found.GetName()
	state, err := stateOf(found, strategy)
	retries := ptr.Deref(strategy.MaxRetries, defaultRetries)
	switch {
	case err != nil:
		return err
	case strings.EqualFold(state, strategy.StatusSuccessString):
		status.Upgrade.Succeeded = true
	case !strings.EqualFold(state, strategy.StatusFailureString):
		p.setOutdated(v1alpha1.ReasonUpgrading, fmt.Sprintf("%s has the state %q", title, state))
	case retries >= 0 && status.Upgrade.Retries >= retries:
		return fmt.Errorf("%s has the state %q, and no retry is left; delete it to try again", title, state)
	default:
		status.Upgrade.Retries++
		p.setOutdated(v1alpha1.ReasonUpgrading, title+" has failed, and another is made")
	}
	return nil
}

// createResource first clears away the group's earlier resources, as far as they have ended or the policy allows.
func (p *pass) createResource(ctx context.Context, wanted *unstructured.Unstructured) error {
	if p.group.Paused() {
		p.setPaused()
		return nil
	}
	strategy, earlier := p.group.Spec.Strategy.CRD, &unstructured.UnstructuredList{}
	earlier.SetGroupVersionKind(wanted.GroupVersionKind().GroupVersion().WithKind(wanted.GetKind() + "List"))
	if err := p.Client.List(ctx, earlier, client.InNamespace(p.group.Namespace), client.MatchingLabels{v1alpha1.LabelInstanceGroup: p.group.Name}); err != nil {
		return err
	}
	for i := range earlier.Items {
		other := &earlier.Items[i]
		state, err := stateOf(other, strategy)
		ended := strings.EqualFold(state, strategy.StatusSuccessString) || strings.EqualFold(state, strategy.StatusFailureString)
		switch policy := strings.ToLower(strategy.ConcurrencyPolicy); {
		case err != nil:
			return err
		case !metav1.IsControlledBy(other, p.group), !ended && policy == "allow":
		case ended, policy == "replace":
			if err := p.Client.Delete(ctx, other, client.PropagationPolicy(metav1.DeletePropagationBackground)); client.IgnoreNotFound(err) != nil {
				return err
			}
		default:
			p.setOutdated(v1alpha1.ReasonUpgrading, "waiting for the earlier "+other.GetKind()+" "+other.GetName()+" to end")
			return nil
		}
	}
	title := wanted.GetKind() + " " + wanted.GetName()
	if err := p.Client.Create(ctx, wanted, client.FieldValidation(metav1.FieldValidationStrict)); err != nil {
		return fmt.Errorf("creating %s: %w", title, err)
	}
	p.changed("Created " + title)
	p.group.Status.StrategyResourceName = wanted.GetName()
	p.setOutdated(v1alpha1.ReasonUpgrading, title+" has been created")
	return nil
}
