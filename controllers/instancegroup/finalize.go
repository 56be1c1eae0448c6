package instancegroup

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/nebula/nebula/api/v1alpha1"
)

// finalize drains the nodes and removes what the group made. It goes by what AWS has, so that it works from any state.
func (p *pass) finalize(ctx context.Context) (time.Duration, error) {
	if p.memo.deletingSince.IsZero() {
		p.memo.deletingSince = p.Clock.Now()
	}
	// Absence counts only if it is seen after this.
	visible := p.Clock.Since(p.memo.deletingSince) >= p.VisibilityDelay
	wait := func(what string) (time.Duration, error) {
		p.setCondition(v1alpha1.ConditionReady, false, v1alpha1.ReasonDeleting, what)
		return p.Poll, nil
	}
	// Nothing keeps these true from here on.
	status := &p.group.Status
	status.Upgrade, status.WaitingSince, status.OutdatedNodes = nil, nil, 0
	status.Conditions = slices.DeleteFunc(status.Conditions, func(c metav1.Condition) bool { return c.Type != v1alpha1.ConditionReady })
	if err := p.signIn(ctx); err != nil {
		return 0, err
	}
	if left, err := p.drainAll(ctx); err != nil {
		return 0, err
	} else if left != "" {
		return wait(left)
	}
	if gone, err := p.cloud.Delete(ctx); err != nil {
		return 0, err
	} else if !gone || !visible {
		return wait("waiting for AWS to confirm that the instances are gone")
	}

	// Its own role may have been made and never recorded.
	own := p.cloud.OwnRole()
	others := slices.DeleteFunc(slices.Clone(status.Roles), func(arn string) bool { return arn == own })
	for _, arn := range append(others, own) {
		if sharer, err := p.retire(ctx, arn); err != nil {
			return 0, err
		} else if sharer != "" && arn == own {
			return wait("its IAM role is used by InstanceGroup " + sharer + "; delete that group, or give it another role")
		}
	}
	return 0, p.patchFinalizer(ctx, controllerutil.RemoveFinalizer)
}

// drainAll says what is left on the group's nodes.
func (p *pass) drainAll(ctx context.Context) (left string, _ error) {
	fleet, err := p.cloud.Freeze(ctx)
	if err != nil {
		return "", err
	}
	var nodes []corev1.Node
	if p.group.Spec.EKSManaged != nil {
		nodes, err = p.managedNodes(ctx, fleet.Name)
	} else {
		var r roster
		r, err = p.readRoster(ctx, fleet)
		for _, node := range r.nodes {
			nodes = append(nodes, *node)
		}
	}
	if err != nil {
		return "", err
	}
	p.group.Status.ReadyNodes = countReady(nodes)
	slices.SortFunc(nodes, func(a, b corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	for i := range nodes {
		if err := p.Drainer.Cordon(ctx, &nodes[i]); err != nil {
			return "", err
		}
	}
	for i := range nodes {
		waiting, err := p.Drainer.Evict(ctx, &nodes[i])
		if err != nil {
			return "", err
		}
		left = cmp.Or(left, waiting)
	}
	return left, nil
}
