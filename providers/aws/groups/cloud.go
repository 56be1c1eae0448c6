// Package groups keeps an InstanceGroup's resources in AWS: a role, an access entry, and either a launch template
// with an Auto Scaling group or a managed node group.
package groups

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/nodegroup"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/providers/aws"
)

const (
	// TagOwner is on all that is made here. It is not providers.TagInstall, which would let the provider's sweep end the nodes.
	TagOwner = v1alpha1.LabelInstanceGroup
	// namePrefix is what the IAM policy confines changes to.
	namePrefix = "nebula-ig-"
	// iamDelay is how long other services may take to learn of a new role.
	iamDelay = 2 * time.Minute
)

type cloud struct {
	install, partition, account, region string

	scaling *autoscaling.Client
	ec2     *ec2.Client
	eks     *eks.Client
	iam     *iam.Client
	ssm     *ssm.Client

	// What never changes is read once.
	images   cache[string, *ec2types.Image]
	families cache[v1alpha1.InstanceType, map[string]machine]
}

// Open is a nodegroup.Opener.
func Open(ctx context.Context, installID string, settings providers.Settings) (nodegroup.Cloud, error) {
	config, err := aws.Connect(ctx, settings)
	if err != nil {
		return nil, err
	}
	caller, err := sts.NewFromConfig(config).GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return nil, translate(err)
	}
	self, err := arn.Parse(sdk.ToString(caller.Arn))
	if err != nil {
		return nil, fmt.Errorf("STS named no caller; check the endpoint: %w", err)
	}
	return &cloud{
		install: installID, partition: self.Partition, account: self.AccountID, region: config.Region,
		scaling: autoscaling.NewFromConfig(config), ec2: ec2.NewFromConfig(config), eks: eks.NewFromConfig(config),
		iam: iam.NewFromConfig(config), ssm: ssm.NewFromConfig(config),
	}, nil
}

func (c *cloud) Account() string { return c.account + "/" + c.region }

// Group goes by name and not by UID, so that a group which is restored from a backup takes over its nodes and does not double them.
func (c *cloud) Group(object *v1alpha1.InstanceGroup, changed func(string)) nodegroup.Group {
	owner := c.install + "/" + object.Namespace + "/" + object.Name
	readable := strings.ReplaceAll(object.Namespace+"-"+object.Name, ".", "-")
	return &group{
		cloud: c, object: object, changed: changed, owner: owner, cluster: object.ClusterName(),
		name: fmt.Sprintf("%s%.42s-%.10s", namePrefix, readable, digest(owner)), // 63 characters, which is EKS's limit
	}
}

type group struct {
	*cloud
	object  *v1alpha1.InstanceGroup
	changed func(string)
	// name is that of each resource, and owner the value of its TagOwner.
	name, owner, cluster string
}

func (g *group) managed() bool { return g.object.Spec.EKSManaged != nil }

// Apply implements nodegroup.Capacity.
func (g *group) Apply(ctx context.Context, inputs nodegroup.Inputs) (nodegroup.Fleet, error) {
	apply := g.applyScalingGroup
	if g.managed() {
		apply = g.applyManaged
	}
	fleet, err := apply(ctx, inputs)
	return fleet, excuseNewRole(err, inputs.Role)
}

// Freeze implements nodegroup.Capacity.
func (g *group) Freeze(ctx context.Context) (nodegroup.Fleet, error) {
	if g.managed() {
		return nodegroup.Fleet{Name: g.name}, nil
	}
	return g.freezeScalingGroup(ctx)
}

// Delete implements nodegroup.Capacity.
func (g *group) Delete(ctx context.Context) (bool, error) {
	if g.managed() {
		return g.deleteManaged(ctx)
	}
	if gone, err := g.deleteScalingGroup(ctx); !gone || err != nil {
		return false, err
	}
	return true, g.deleteTemplate(ctx)
}

// did translates a call's error, and reports the change unless the call failed.
func (g *group) did(err error, what string, harmless ...string) error {
	if err = translate(err, harmless...); err == nil {
		g.changed(what)
	}
	return err
}

// foreign is the error for a resource that has our name and is not ours.
func (g *group) foreign(kind string) error {
	return fmt.Errorf("%w: %s %s lacks the tag %s=%s; delete it, or give the InstanceGroup another name", errForeign, kind, g.name, TagOwner, g.owner)
}

var errForeign = errors.New("not ours")

// ignoreForeign is for deletion, which has nothing to do about what is not ours.
func ignoreForeign(err error) error {
	if errors.Is(err, errForeign) {
		return nil
	}
	return err
}

func translate(err error, harmless ...string) error {
	if err = aws.Translate(err, harmless...); errors.Is(err, providers.ErrThrottled) {
		return fmt.Errorf("%w: %w", nodegroup.ErrNotYet, err)
	}
	return err
}

// excuseNewRole goes by the message, because AWS has no code of its own for a role that it has not heard of yet.
func excuseNewRole(err error, role nodegroup.Role) error {
	if err == nil || time.Since(role.Created) > iamDelay || errors.Is(err, providers.ErrCredentials) {
		return err
	}
	message := strings.ToLower(err.Error())
	if slices.ContainsFunc([]string{"profile", "principal", "role"}, func(word string) bool { return strings.Contains(message, word) }) {
		return fmt.Errorf("%w to learn of the new role: %w", nodegroup.ErrNotYet, err)
	}
	return err
}

// digest identifies a value, which must be plain data.
func digest[T any](value T) string {
	data, _ := json.Marshal(value)
	return fmt.Sprintf("%x", sha256.Sum256(data))[:16]
}

// without returns the items of a that b lacks.
func without(a, b []string) []string {
	return slices.DeleteFunc(slices.Clone(a), func(item string) bool { return slices.Contains(b, item) })
}

func distinct(values []string) []string { return slices.Compact(slices.Sorted(slices.Values(values))) }

// optional leaves a zero value out of a request.
func optional[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
