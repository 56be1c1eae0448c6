package instancegroup

import (
	"context"
	"errors"
	"slices"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/awsauth"
	"github.com/nebula/nebula/internal/nodegroup"
)

// accessError is a failure to admit or dismiss a role.
type accessError struct{ error }

func (e accessError) Unwrap() error { return e.error }

// admit lets the group's role join. The role is recorded first, which is how other groups know that it is shared.
func (p *pass) admit(ctx context.Context) (err error) {
	p.access.Lock()
	defer p.access.Unlock()
	role, status := p.memo.inputs.Role, &p.group.Status
	status.NodesInstanceRoleARN = role.ARN
	if !slices.Contains(status.Roles, role.ARN) {
		status.Roles = append(status.Roles, role.ARN)
		// Or this write would call the new spec Ready.
		p.setCondition(v1alpha1.ConditionProvisioned, false, v1alpha1.ReasonProvisioning, role.ARN+" is being admitted")
		if err := p.save(ctx); err != nil {
			return err
		}
	}
	switch {
	case p.group.Spec.EKSManaged != nil: // EKS admits it
	case p.memo.inputs.Cluster.AccessEntries:
		err = p.cloud.Admit(ctx, role)
	default:
		var added bool
		if added, err = awsauth.Add(ctx, p.Client, role.ARN); added {
			p.changed("Added " + role.ARN + " to aws-auth")
		}
	}
	if err != nil {
		return accessError{err}
	}
	return nil
}

// retireRoles gives up the roles that only outdated instances had.
func (p *pass) retireRoles(ctx context.Context) error {
	for _, arn := range slices.Clone(p.group.Status.Roles) {
		if arn != p.group.Status.NodesInstanceRoleARN {
			if _, err := p.retire(ctx, arn); err != nil {
				return err
			}
		}
	}
	return nil
}

// retire gives up a role, and undoes what Nebula did for it unless another group has it too. It returns that group.
// The record goes under the same lock, or two groups could each leave the work to the other.
func (p *pass) retire(ctx context.Context, arn string) (sharer string, err error) {
	p.access.Lock()
	defer p.access.Unlock()
	var groups v1alpha1.InstanceGroupList
	if err := p.Client.List(ctx, &groups); err != nil {
		return "", err
	}
	for _, other := range groups.Items {
		if other.UID != p.group.UID && slices.Contains(other.Status.Roles, arn) {
			sharer = other.Namespace + "/" + other.Name
		}
	}
	if sharer == "" {
		if err = p.dismiss(ctx, arn); err == nil && arn == p.cloud.OwnRole() {
			err = p.cloud.DeleteOwnRole(ctx)
		}
	}
	if err != nil || !slices.Contains(p.group.Status.Roles, arn) {
		return sharer, err
	}
	p.group.Status.Roles = slices.DeleteFunc(p.group.Status.Roles, func(other string) bool { return other == arn })
	return sharer, p.save(ctx)
}

// dismiss looks in both places, since a cluster may have turned access entries on after the role was admitted.
func (p *pass) dismiss(ctx context.Context, arn string) error {
	cluster, err := p.cloud.Cluster(ctx)
	if err == nil && cluster.AccessEntries {
		err = p.cloud.Dismiss(ctx, arn)
	}
	if err == nil || errors.Is(err, nodegroup.ErrNoCluster) {
		var removed bool
		if removed, err = awsauth.Remove(ctx, p.Client, arn); removed {
			p.changed("Removed " + arn + " from aws-auth")
		}
	}
	if err != nil {
		return accessError{err}
	}
	return nil
}
