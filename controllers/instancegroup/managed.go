package instancegroup

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/nodegroup"
)

// labelManagedGroup is what EKS puts on the nodes of a managed group.
const labelManagedGroup = "eks.amazonaws.com/nodegroup"

func (p *pass) managedNodes(ctx context.Context, name string) ([]corev1.Node, error) {
	var list corev1.NodeList
	err := p.Nodes.List(ctx, &list, client.MatchingLabels{labelManagedGroup: name})
	return list.Items, err
}

// followManaged reports on a managed group, whose nodes EKS watches and replaces.
func (p *pass) followManaged(ctx context.Context, fleet nodegroup.Fleet) (time.Duration, error) {
	nodes, err := p.managedNodes(ctx, fleet.Name)
	if err != nil {
		return 0, err
	}
	status := &p.group.Status
	status.ReadyNodes, status.OutdatedNodes = countReady(nodes), 0
	if fleet.Outdated {
		status.OutdatedNodes = fleet.Desired
	}
	switch count := fmt.Sprintf("%d of %d nodes are Ready", status.ReadyNodes, fleet.Desired); {
	case fleet.Unhealthy != "":
		p.setCondition(v1alpha1.ConditionNodesReady, false, v1alpha1.ReasonNodesNotJoining, fleet.Unhealthy)
	case fleet.Busy == "":
		p.setCondition(v1alpha1.ConditionNodesReady, true, v1alpha1.ReasonNodesReady, "EKS finds it healthy, and "+count)
	case status.ReadyNodes < fleet.Desired:
		p.setCondition(v1alpha1.ConditionNodesReady, false, v1alpha1.ReasonNodesJoining, count)
	default:
		p.setCondition(v1alpha1.ConditionNodesReady, true, v1alpha1.ReasonNodesReady, count)
	}

	p.trackUpgrade(fleet.Revision, fleet.Outdated)
	switch {
	case fleet.Busy != "":
		return p.awaitCloud(fleet.Busy), nil
	case !fleet.Outdated:
		p.setUpToDate()
	case p.group.Paused():
		p.setPaused()
	default:
		err = p.updateManaged(ctx)
	}
	return p.nextLook(), err
}

func (p *pass) updateManaged(ctx context.Context) (err error) {
	upgrade := p.group.Status.Upgrade
	if upgrade.UpdateID != "" {
		failure, err := p.cloud.UpdateFailure(ctx, upgrade.UpdateID)
		if err != nil {
			return err
		}
		if failure != "" && upgrade.FailureTime == nil {
			upgrade.FailureTime = new(metav1.NewTime(p.Clock.Now()))
		}
		// Each try evicts Pods, so a failed one is not repeated at once, however long it ran.
		if p.Clock.Since(cmp.Or(upgrade.FailureTime, &upgrade.StartTime).Time) < p.UpdateRetry {
			if failure != "" {
				p.setOutdated(v1alpha1.ReasonUpgradeFailed, failure+"; it will be tried again")
			}
			return nil
		}
		upgrade.UpdateID, upgrade.FailureTime, upgrade.StartTime = "", nil, metav1.NewTime(p.Clock.Now())
	}
	p.setOutdated(v1alpha1.ReasonUpgrading, "EKS is replacing them")
	if err := p.save(ctx); err != nil {
		return err
	}
	upgrade.UpdateID, err = p.cloud.StartUpdate(ctx, fmt.Sprint(upgrade.Revision, upgrade.StartTime.Unix()))
	return err
}
