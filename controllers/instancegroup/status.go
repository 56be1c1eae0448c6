package instancegroup

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/nodegroup"
	"github.com/nebula/nebula/internal/text"
)

// The reasons that keep a group from being Ready, those that are most in the way first.
var (
	failureReasons = []string{
		v1alpha1.ReasonDeletionFailed, v1alpha1.ReasonNamespaceNotAllowed, v1alpha1.ReasonProvisioningFailed, v1alpha1.ReasonAccessFailed,
		v1alpha1.ReasonNodesNotJoining, v1alpha1.ReasonUpgradeFailed,
	}
	progressReasons = []string{v1alpha1.ReasonProvisioning, v1alpha1.ReasonNodesJoining, v1alpha1.ReasonUpgrading}
)

func (p *pass) setCondition(conditionType string, holds bool, reason, message string) {
	status := metav1.ConditionFalse
	if holds {
		status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&p.group.Status.Conditions, metav1.Condition{
		Type: conditionType, Status: status, Reason: reason, Message: text.Message(message),
		ObservedGeneration: p.group.Generation, LastTransitionTime: metav1.NewTime(p.Clock.Now()),
	})
}

func (p *pass) fail(err error) {
	conditionType, waiting, reason := v1alpha1.ConditionProvisioned, v1alpha1.ReasonProvisioning, v1alpha1.ReasonProvisioningFailed
	if p.group.DeletionTimestamp != nil {
		conditionType, waiting, reason = v1alpha1.ConditionReady, v1alpha1.ReasonDeleting, v1alpha1.ReasonDeletionFailed
	} else if _, ok := errors.AsType[accessError](err); ok {
		reason = v1alpha1.ReasonAccessFailed
	}
	if errors.Is(err, nodegroup.ErrNotYet) {
		reason = waiting
	}
	p.setCondition(conditionType, false, reason, err.Error())
}

func (p *pass) recordFleet(fleet nodegroup.Fleet) {
	status := &p.group.Status
	status.CurrentMin, status.CurrentMax, status.DesiredNodes = fleet.Min, fleet.Max, fleet.Desired
	status.ActiveScalingGroupName, status.ActiveLaunchTemplateName = fleet.Name, fleet.Template
	status.LatestTemplateVersion, status.Image = fleet.Version, fleet.Image
	if fleet.Busy != "" {
		p.setCondition(v1alpha1.ConditionProvisioned, false, v1alpha1.ReasonProvisioning, fleet.Busy)
	} else {
		p.setCondition(v1alpha1.ConditionProvisioned, true, v1alpha1.ReasonProvisioned, "AWS matches the spec")
	}
}

// firstCondition returns the condition with the earliest of some reasons, or nil.
func (p *pass) firstCondition(reasons ...string) *metav1.Condition {
	for _, reason := range reasons {
		for _, condition := range p.group.Status.Conditions {
			if condition.Reason == reason && condition.Type != v1alpha1.ConditionReady {
				return &condition
			}
		}
	}
	return nil
}

// nextLook is slow for a group that waits for a person. A change to its Nodes wakes it anyway.
func (p *pass) nextLook() time.Duration {
	upgrade := p.group.Status.Upgrade
	if p.firstCondition(progressReasons...) != nil && p.firstCondition(failureReasons...) == nil || upgrade != nil && len(upgrade.Draining) > 0 {
		return p.Poll
	}
	return p.Resync
}

// summarize sets Ready and the state from the other conditions.
func (p *pass) summarize() {
	status := &p.group.Status
	status.ObservedGeneration, status.Provisioner = p.group.Generation, p.group.Spec.Provisioner
	status.Strategy, status.Lifecycle = p.group.StrategyType(), p.group.Lifecycle()
	switch obstacle := p.firstCondition(slices.Concat(failureReasons, progressReasons, []string{v1alpha1.ReasonUpgradePaused})...); {
	case p.group.DeletionTimestamp != nil:
		status.CurrentState = v1alpha1.GroupDeleting
	case obstacle == nil:
		status.CurrentState = v1alpha1.GroupReady
		if nodes := p.firstCondition(v1alpha1.ReasonNodesLeftBehind, v1alpha1.ReasonNodesReady); nodes != nil {
			p.setCondition(v1alpha1.ConditionReady, true, nodes.Reason, nodes.Message)
		}
	default:
		status.CurrentState = v1alpha1.GroupModifying
		if slices.Contains(failureReasons, obstacle.Reason) {
			status.CurrentState = v1alpha1.GroupError
		}
		p.setCondition(v1alpha1.ConditionReady, false, obstacle.Reason, obstacle.Message)
	}
}

// save writes the status if it has changed. The lock makes sure that no step follows from a spec that has changed since.
func (p *pass) save(ctx context.Context) error {
	if p.group.DeletionTimestamp != nil && len(p.group.Finalizers) == 0 {
		return nil
	}
	p.summarize()
	if equality.Semantic.DeepEqual(p.saved, &p.group.Status) {
		return nil
	}
	written := p.group.DeepCopy()
	if err := p.Client.Status().Update(ctx, written); err != nil {
		return err
	}
	was, now := meta.FindStatusCondition(p.saved.Conditions, v1alpha1.ConditionReady), meta.FindStatusCondition(written.Status.Conditions, v1alpha1.ConditionReady)
	if now != nil && (was == nil || was.Reason != now.Reason) {
		kind := corev1.EventTypeNormal
		if slices.Contains(failureReasons, now.Reason) {
			kind = corev1.EventTypeWarning
		}
		p.Recorder.Eventf(written, nil, kind, now.Reason, "Reconcile", "%s", now.Message)
	}
	p.group.ResourceVersion, p.saved = written.ResourceVersion, p.group.Status.DeepCopy()
	return nil
}
