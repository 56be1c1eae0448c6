// Package nodegroup is what the InstanceGroup controller asks of a cloud, and the rule by which it replaces nodes.
package nodegroup

import (
	"context"
	"errors"
	"time"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

var (
	// ErrNotYet means that the same call will work shortly, so that nobody needs to be told.
	ErrNotYet = errors.New("waiting for AWS")
	// ErrNoCluster means that the account has no cluster of that name in its region.
	ErrNoCluster = errors.New("no such EKS cluster")
)

// Opener signs in.
type Opener func(ctx context.Context, installID string, settings providers.Settings) (Cloud, error)

// Cloud is one region of one account.
type Cloud interface {
	// Account names both.
	Account() string
	// Group returns the resources that belong to a group's name. They tell changed of each change that they make.
	Group(group *v1alpha1.InstanceGroup, changed func(what string)) Group
}

// Group is a group's resources. Each call can be repeated, only reads if nothing differs, and changes nothing that is someone else's.
type Group interface {
	Identity
	Capacity
	// Cluster returns ErrNoCluster if there is none.
	Cluster(ctx context.Context) (Cluster, error)
	// Resolve turns the spec's names into IDs.
	Resolve(ctx context.Context, cluster Cluster) (Resolved, error)
}

// Identity is who the nodes are.
type Identity interface {
	// EnsureRole returns the role that the spec names, or else makes and repairs the group's own.
	EnsureRole(ctx context.Context) (Role, error)
	// OwnRole is the ARN that the group's own role has, or would have.
	OwnRole() string
	// DeleteOwnRole succeeds if there is none.
	DeleteOwnRole(ctx context.Context) error
	// Admit gives a role an access entry, unless it has one that lets nodes join.
	Admit(ctx context.Context, role Role) error
	// Dismiss deletes a role's access entry if Admit made it.
	Dismiss(ctx context.Context, roleARN string) error
}

// Capacity is the nodes' instances.
type Capacity interface {
	// Apply makes or repairs what launches them. It replaces none.
	Apply(ctx context.Context, inputs Inputs) (Fleet, error)
	// EnsureHooks repairs the lifecycle hooks of what Apply has made. They take a read of their own, so Apply leaves them.
	EnsureHooks(ctx context.Context) error
	// Terminate ends an instance of provisioner eks, and leaves the desired capacity as it is.
	Terminate(ctx context.Context, id string) error
	// LaunchFailure says why the latest launch failed, or nothing.
	LaunchFailure(ctx context.Context) (string, error)
	// StartUpdate has EKS move a managed group to the spec's version. A token starts one update, however often it is given.
	StartUpdate(ctx context.Context, token string) (id string, err error)
	// UpdateFailure says why that update failed, or nothing.
	UpdateFailure(ctx context.Context, id string) (string, error)
	// Freeze stops launches where it can, and returns what runs.
	Freeze(ctx context.Context) (Fleet, error)
	// Delete ends the instances without a drain, and reports whether all that Apply made is gone.
	Delete(ctx context.Context) (gone bool, err error)
}

// Inputs are what the spec refers to. They seldom change, so they are read less often than the fleet.
type Inputs struct {
	Cluster Cluster
	Role    Role
	Resolved
}

// Cluster is an EKS cluster.
type Cluster struct {
	Version, Endpoint string
	// CA is in base64.
	CA                              string
	ServiceCIDR, VPC, SecurityGroup string
	AccessEntries                   bool
}

// Role is an IAM role, with its instance profile. One that is made again has the same ARN and another ID.
type Role struct {
	ARN, ID               string
	ProfileARN, ProfileID string
	// Created is when the later of the two was.
	Created time.Time
}

// Resolved is a spec's names, looked up.
type Resolved struct {
	Subnets, SecurityGroups []string
	// Image is an AMI, or a managed group's AMI type.
	Image      string
	RootDevice string
	RootGiB    int32
	// Pool is the instance types of a mixed policy's instancePool.
	Pool []string
}

// Fleet is a group as the cloud has it.
type Fleet struct {
	Name, Template, Version, Image string
	Min, Max, Desired              int32
	// Revision changes when that makes the instances outdated.
	Revision string
	// Instances are those of provisioner eks that count toward Desired.
	Instances []Instance
	// CannotLaunch means that the spec has suspended launches.
	CannotLaunch bool
	// Busy says what the cloud is changing. Nothing may be replaced meanwhile.
	Busy string
	// Unhealthy is EKS's complaint about a managed group, and Outdated means that its version is not the spec's.
	Unhealthy string
	Outdated  bool
}

// Instance is a member of an Auto Scaling group.
type Instance struct {
	ID                  string
	InService, Outdated bool
	// Weight is how much of Desired it counts for.
	Weight int32
}
