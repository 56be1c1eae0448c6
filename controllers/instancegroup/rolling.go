package instancegroup

import (
	"cmp"
	"context"
	"slices"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/nodegroup"
)

// roll takes one step of strategy rollingUpdate. All that it needs to go on is in the status, the Nodes and AWS.
func (p *pass) roll(ctx context.Context, r roster, overdue bool) error {
	upgrade := p.group.Status.Upgrade
	switch {
	case p.group.Paused():
		upgrade.Draining = nil
		p.setPaused()
		return nil
	case r.cannotLaunch:
		upgrade.Draining = nil
		p.setOutdated(v1alpha1.ReasonUpgradePaused, "none could be replaced, so none is taken until suspendProcesses leaves out Launch")
		return nil
	case overdue && max(r.Awaited(), upgrade.Unproven) > 0:
		// The group is short, so the nodes that were to go next are needed.
		upgrade.Draining = nil
		p.setOutdated(v1alpha1.ReasonUpgrading, "no other is taken until the new ones are Ready, or the spec is changed")
		return nil
	}

	before := len(upgrade.Draining)
	r.Choose(upgrade, p.group.Spec.Strategy.RollingUpdate.MaxUnavailable)
	if len(upgrade.Draining) > before {
		p.setOutdated(v1alpha1.ReasonUpgrading, "the next are being cordoned")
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
	p.setOutdated(v1alpha1.ReasonUpgrading, cmp.Or(waiting, "waiting for a replacement to be Ready"))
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

// uncordonSpared uncordons the nodes that are no longer to go: after a pause, a stall, or a change that was undone.
func (p *pass) uncordonSpared(ctx context.Context, r roster) error {
	for id, node := range r.nodes {
		if upgrade := p.group.Status.Upgrade; upgrade == nil || !slices.Contains(upgrade.Draining, id) {
			if err := p.Drainer.Release(ctx, node); err != nil {
				return err
			}
		}
	}
	return nil
}
