package instancegroup

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/nodegroup"
)

// defaultJoinTimeout is shorter than the 15 minutes after which Cluster Autoscaler removes the evidence.
const defaultJoinTimeout = 10 * time.Minute

// roster is a census, with the Node of each instance that has one.
type roster struct {
	nodegroup.Census
	nodes        map[string]*corev1.Node
	cannotLaunch bool
}

// readRoster goes by provider ID and not by label: what is in the Auto Scaling group is AWS's word, and a label is a kubelet's.
func (p *pass) readRoster(ctx context.Context, fleet nodegroup.Fleet) (roster, error) {
	r := roster{Census: nodegroup.Census{Desired: fleet.Desired}, nodes: map[string]*corev1.Node{}, cannotLaunch: fleet.CannotLaunch}
	for _, instance := range fleet.Instances {
		var found corev1.NodeList
		if err := p.Nodes.List(ctx, &found, client.MatchingFields{indexInstance: instance.ID}); err != nil {
			return r, err
		}
		member := nodegroup.Member{Instance: instance}
		if len(found.Items) > 0 {
			// An instance that has changed its host name has left an older Node behind.
			node := slices.MaxFunc(found.Items, func(a, b corev1.Node) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
			r.nodes[instance.ID] = &node
			member.Ready, member.Cordoned = instance.InService && isReady(&node), node.Spec.Unschedulable
		}
		r.Members = append(r.Members, member)
	}
	return r, nil
}

func readiness(node *corev1.Node) corev1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition
		}
	}
	return corev1.NodeCondition{}
}

func isReady(node *corev1.Node) bool { return readiness(node).Status == corev1.ConditionTrue }

func countReady(nodes []corev1.Node) (n int32) {
	for i := range nodes {
		if isReady(&nodes[i]) {
			n++
		}
	}
	return n
}

// followNodes reports on the nodes of provisioner eks, and upgrades them.
func (p *pass) followNodes(ctx context.Context, fleet nodegroup.Fleet) (time.Duration, error) {
	r, err := p.readRoster(ctx, fleet)
	if err != nil {
		return 0, err
	}
	status := &p.group.Status
	ready := r.Count(func(m nodegroup.Member) bool { return m.Ready })
	joined := ready > status.ReadyNodes
	status.ReadyNodes, status.OutdatedNodes = ready, r.Count(func(m nodegroup.Member) bool { return m.Outdated })
	began := p.trackUpgrade(fleet.Revision, status.OutdatedNodes > 0)
	terminated := status.Upgrade != nil && r.Settle(status.Upgrade)
	// Any progress starts the join timeout anew.
	if joined || began || terminated {
		status.WaitingSince = nil
	}
	overdue, err := p.reportNodes(ctx, r)
	if err != nil {
		return 0, err
	}

	switch {
	case fleet.Busy != "":
		return p.awaitCloud(fleet.Busy), nil
	case status.Upgrade == nil:
		p.setUpToDate()
	case p.group.StrategyType() == v1alpha1.UpgradeCRD:
		status.Upgrade.Draining = nil
		err = p.delegate(ctx)
	default:
		err = p.roll(ctx, r, overdue)
	}
	if err == nil {
		err = p.uncordonSpared(ctx, r)
	}
	if err == nil && status.OutdatedNodes == 0 {
		err = p.retireRoles(ctx)
	}
	return p.nextLook(), err
}

// reportNodes sets NodesReady, and reports whether the join timeout has passed.
func (p *pass) reportNodes(ctx context.Context, r roster) (overdue bool, _ error) {
	status := &p.group.Status
	obstacle := p.obstacle(r)
	if obstacle == "" {
		status.WaitingSince = nil
		p.setCondition(v1alpha1.ConditionNodesReady, true, v1alpha1.ReasonNodesReady, fmt.Sprintf("%d of %d nodes are Ready", status.ReadyNodes, len(r.Members)))
		return false, nil
	}
	if r.Missing() > 0 {
		if failure, err := p.cloud.LaunchFailure(ctx); err != nil {
			return false, err
		} else if failure != "" {
			obstacle = "Auto Scaling cannot launch an instance: " + failure
		}
	}
	if status.WaitingSince == nil {
		status.WaitingSince = new(metav1.NewTime(p.Clock.Now()))
	}
	timeout := defaultJoinTimeout
	if given := p.group.Spec.Strategy.RollingUpdate.JoinTimeout; given != nil {
		timeout = given.Duration
	}
	if overdue = p.Clock.Since(status.WaitingSince.Time) >= timeout; overdue {
		p.setCondition(v1alpha1.ConditionNodesReady, false, v1alpha1.ReasonNodesNotJoining, fmt.Sprintf(
			"after %s, %s; check the image, userData, subnets and security groups, and the instance's console output", timeout, obstacle))
	} else {
		p.setCondition(v1alpha1.ConditionNodesReady, false, v1alpha1.ReasonNodesJoining, obstacle)
	}
	return overdue, nil
}

// obstacle names one reason why the group is short of Ready nodes, or nothing.
func (p *pass) obstacle(r roster) string {
	upgrade := p.group.Status.Upgrade
	for _, m := range slices.SortedFunc(slices.Values(r.Members), func(a, b nodegroup.Member) int { return strings.Compare(a.ID, b.ID) }) {
		switch node := r.nodes[m.ID]; {
		case m.Ready, upgrade != nil && slices.Contains(upgrade.Draining, m.ID):
		case node == nil:
			return "instance " + m.ID + " has not joined the cluster"
		case !m.InService:
			return "instance " + m.ID + " is not in service"
		default:
			return strings.TrimSuffix(fmt.Sprintf("Node %s (%s) is not Ready: %s", node.Name, m.ID, readiness(node).Message), ": ")
		}
	}
	switch {
	case r.Missing() > 0:
		return "Auto Scaling has not launched every instance"
	case upgrade != nil && upgrade.Unproven > 0:
		return "no new node has been Ready, and the group has been scaled down meanwhile, so that none is tried (raise minSize to try one)"
	}
	return ""
}
