package instancegroup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/nodegroup"
)

// roll takes one step of strategy rollingUpdate. All that it needs to go on is in the status, the Nodes and AWS.
func (p *pass) roll(ctx context.Context, r roster, overdue bool) error {
	upgrade := p.group.Status.Upgrade
	switch {
	case p.group.Paused():
		upgrade.Draining = nil
		p.paused()
		return nil
	case r.cannotLaunch:
		upgrade.Draining = nil
		p.upgrading(v1alpha1.ReasonUpgradePaused, "none could be replaced, so none is taken until suspendProcesses leaves out Launch")
		return nil
	case overdue && max(r.Awaited(), upgrade.Unproven) > 0:
		// The group is short, so the nodes that were to go next are needed.
		upgrade.Draining = nil
		p.upgrading(v1alpha1.ReasonUpgrading, "no other is taken until the new ones are Ready, or the spec is changed")
		return nil
	}

	before := len(upgrade.Draining)
	if r.Choose(upgrade, p.group.Spec.Strategy.RollingUpdate.MaxUnavailable); len(upgrade.Draining) > before {
		p.upgrading(v1alpha1.ReasonUpgrading, "the next are being cordoned")
		if err := p.save(ctx); err != nil {
			return err
		}
	}
	// The whole batch is cordoned first, so that no Pod moves to a node that is about to go.
	for _, id := range upgrade.Draining {
		if node := r.nodes[id]; node != nil {
			if err := p.Drainer.Cordon(ctx, node); err != nil {
				return err
			}
		}
	}
	var waiting string
	for _, id := range upgrade.Draining {
		left, err := p.replace(ctx, r, id)
		if err != nil {
			return err
		}
		waiting = cmp.Or(waiting, left)
	}
	if i := slices.IndexFunc(r.Members, func(m nodegroup.Member) bool { return !m.Outdated && m.Ready && m.Cordoned }); i >= 0 && len(upgrade.Draining) == 0 {
		waiting = "Node " + r.nodes[r.Members[i].ID].Name + " is cordoned, which counts against maxUnavailable"
	}
	p.upgrading(v1alpha1.ReasonUpgrading, cmp.Or(waiting, "waiting for a replacement to be Ready"))
	return nil
}

// replace terminates an instance once its Node is empty, and until then says what is left.
func (p *pass) replace(ctx context.Context, r roster, id string) (string, error) {
	if node := r.nodes[id]; node != nil {
		if left, err := p.Drainer.Evict(ctx, node); left != "" || err != nil {
			return left, err
		}
	}
	return "", p.cloud.Terminate(ctx, id)
}

// giveBack uncordons the nodes that are no longer to go: after a pause, a stall, or a change that was undone.
func (p *pass) giveBack(ctx context.Context, r roster) error {
	for id, node := range r.nodes {
		if upgrade := p.group.Status.Upgrade; upgrade == nil || !slices.Contains(upgrade.Draining, id) {
			if err := p.Drainer.Release(ctx, node); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *pass) upgrading(reason, detail string) {
	status := &p.group.Status
	p.set(v1alpha1.ConditionUpToDate, false, reason, fmt.Sprintf("%d of %d nodes are outdated; %s", status.OutdatedNodes, status.DesiredNodes, detail))
}

// awaitCloud keeps UpToDate true to the count while no step can be taken, and returns when to look again.
func (p *pass) awaitCloud(busy string) time.Duration {
	if p.group.Status.Upgrade != nil {
		p.upgrading(v1alpha1.ReasonUpgrading, busy)
	} else {
		p.upToDate()
	}
	return p.Poll
}

func (p *pass) paused() {
	p.upgrading(v1alpha1.ReasonUpgradePaused, "the upgrade is paused by spec.strategy.paused or the annotation "+v1alpha1.AnnotationLockUpgrades)
}

func (p *pass) upToDate() {
	p.set(v1alpha1.ConditionUpToDate, true, v1alpha1.ReasonUpToDate, "no node is outdated")
}
