package groups

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/nodegroup"
)

// versionOf finds the Kubernetes version in an Amazon Linux release, such as 1.34.1-20251108.
var versionOf = regexp.MustCompile(`^(1\.\d+)\.\d+-\d{8}$`)

func (g *group) managedGroup(ctx context.Context) (*ekstypes.Nodegroup, error) {
	out, err := g.eks.DescribeNodegroup(ctx, &eks.DescribeNodegroupInput{ClusterName: &g.cluster, NodegroupName: &g.name})
	if err != nil {
		return nil, translate(err, codeNotFound)
	}
	// Without its tag, it is known by our label.
	if owner := out.Nodegroup.Tags[TagOwner]; owner != g.owner && (owner != "" || out.Nodegroup.Labels[v1alpha1.LabelInstanceGroup] != g.object.Name) {
		return nil, g.foreign("node group")
	}
	return out.Nodegroup, nil
}

func (g *group) applyManaged(ctx context.Context, inputs nodegroup.Inputs) (nodegroup.Fleet, error) {
	spec := g.object.Spec.EKSManaged
	version, release := g.wantedVersion()
	fleet := nodegroup.Fleet{Name: g.name, Min: spec.MinSize, Max: spec.MaxSize, Desired: spec.MinSize, Revision: version + "/" + release}
	have, err := g.managedGroup(ctx)
	if err != nil {
		return fleet, err
	} else if have == nil {
		fleet.Busy = "EKS is creating the node group"
		return fleet, g.createManaged(ctx, inputs)
	}

	size := cmp.Or(have.ScalingConfig, &ekstypes.NodegroupScalingConfig{})
	fleet.Min, fleet.Max, fleet.Desired = sdk.ToInt32(size.MinSize), sdk.ToInt32(size.MaxSize), sdk.ToInt32(size.DesiredSize)
	fleet.Image = sdk.ToString(have.ReleaseVersion)
	fleet.Outdated = version != "" && version != sdk.ToString(have.Version) || release != "" && release != fleet.Image
	switch have.Status {
	case ekstypes.NodegroupStatusCreating, ekstypes.NodegroupStatusUpdating, ekstypes.NodegroupStatusDeleting:
		fleet.Busy = "EKS is " + strings.ToLower(string(have.Status)) + " the node group"
		return fleet, nil
	case ekstypes.NodegroupStatusCreateFailed, ekstypes.NodegroupStatusDeleteFailed:
		return fleet, fmt.Errorf("%s; delete the InstanceGroup, and create it again", complaint(have))
	case ekstypes.NodegroupStatusDegraded:
		fleet.Unhealthy = complaint(have)
	}
	if err := g.tagManaged(ctx, have); err != nil {
		return fleet, err
	}
	if update := g.configUpdate(have, fleet); update != nil {
		fleet.Busy = "EKS is updating the node group"
		_, err = g.eks.UpdateNodegroupConfig(ctx, update)
		return fleet, g.did(err, "Updated node group "+g.name)
	}
	return fleet, nil
}

func complaint(have *ekstypes.Nodegroup) string {
	words := []string{"the node group is " + string(have.Status)}
	if have.Health != nil {
		for _, issue := range have.Health.Issues {
			words = append(words, string(issue.Code), sdk.ToString(issue.Message))
		}
	}
	return strings.Join(words, ": ")
}

// wantedVersion names a release's own version, where EKS would assume the cluster's.
func (g *group) wantedVersion() (version, release string) {
	c := &g.object.Spec.EKSManaged.Configuration
	if match := versionOf.FindStringSubmatch(c.ReleaseVersion); c.Version == "" && match != nil {
		return match[1], c.ReleaseVersion
	}
	return c.Version, c.ReleaseVersion
}

func (g *group) createManaged(ctx context.Context, inputs nodegroup.Inputs) error {
	spec, c := g.object.Spec.EKSManaged, &g.object.Spec.EKSManaged.Configuration
	version, release := g.wantedVersion()
	request := &eks.CreateNodegroupInput{
		ClusterName: &g.cluster, NodegroupName: &g.name, NodeRole: &inputs.Role.ARN, Subnets: inputs.Subnets,
		ScalingConfig: &ekstypes.NodegroupScalingConfig{MinSize: &spec.MinSize, MaxSize: &spec.MaxSize, DesiredSize: &spec.MinSize},
		AmiType:       ekstypes.AMITypes(inputs.Image), CapacityType: ekstypes.CapacityTypes(c.CapacityType), DiskSize: c.VolSize,
		Labels: g.managedLabels(), Taints: g.managedTaints(), Tags: g.userTags(c.Tags), UpdateConfig: g.updateConfig(),
		Version: optional(version), ReleaseVersion: optional(release),
	}
	if c.InstanceType != "" {
		request.InstanceTypes = []string{string(c.InstanceType)}
	}
	if c.KeyPairName != "" {
		request.RemoteAccess = &ekstypes.RemoteAccessConfig{Ec2SshKey: &c.KeyPairName, SourceSecurityGroups: inputs.SecurityGroups}
	}
	_, err := g.eks.CreateNodegroup(ctx, request)
	return g.did(err, "Created node group "+g.name)
}

func (g *group) managedLabels() map[string]string {
	labels := map[string]string{}
	for key, value := range nodeLabels(g.object) {
		labels[key] = string(value)
	}
	return labels
}

func (g *group) managedTaints() (taints []ekstypes.Taint) {
	effects := map[corev1.TaintEffect]ekstypes.TaintEffect{
		corev1.TaintEffectNoSchedule: ekstypes.TaintEffectNoSchedule, corev1.TaintEffectNoExecute: ekstypes.TaintEffectNoExecute,
		corev1.TaintEffectPreferNoSchedule: ekstypes.TaintEffectPreferNoSchedule,
	}
	for _, taint := range g.object.Spec.EKSManaged.Configuration.Taints {
		taints = append(taints, ekstypes.Taint{Key: &taint.Key, Value: optional(string(taint.Value)), Effect: effects[taint.Effect]})
	}
	return taints
}

func (g *group) updateConfig() *ekstypes.NodegroupUpdateConfig {
	limit := intstr.ValueOrDefault(g.object.Spec.Strategy.RollingUpdate.MaxUnavailable, intstr.FromInt32(1))
	number, _ := intstr.GetScaledValueFromIntOrPercent(limit, 100, false) // admission has checked it
	if strings.HasSuffix(limit.StrVal, "%") {
		return &ekstypes.NodegroupUpdateConfig{MaxUnavailablePercentage: new(int32(number))}
	}
	return &ekstypes.NodegroupUpdateConfig{MaxUnavailable: new(int32(min(number, 100)))} // EKS's limit
}

// configUpdate returns nil if nothing differs.
func (g *group) configUpdate(have *ekstypes.Nodegroup, fleet nodegroup.Fleet) *eks.UpdateNodegroupConfigInput {
	spec, update := g.object.Spec.EKSManaged, &eks.UpdateNodegroupConfigInput{ClusterName: &g.cluster, NodegroupName: &g.name}
	if fleet.Min != spec.MinSize || fleet.Max != spec.MaxSize {
		update.ScalingConfig = &ekstypes.NodegroupScalingConfig{MinSize: &spec.MinSize, MaxSize: &spec.MaxSize}
		// Unlike Auto Scaling, EKS refuses bounds that leave the desired size out.
		if desired := min(max(fleet.Desired, spec.MinSize), spec.MaxSize); desired != fleet.Desired {
			update.ScalingConfig.DesiredSize = &desired
		}
	}
	if set, remove := diffTags(have.Labels, g.managedLabels()); len(set)+len(remove) > 0 {
		update.Labels = &ekstypes.UpdateLabelsPayload{AddOrUpdateLabels: set, RemoveLabels: remove}
	}
	// A taint is known by its key and effect, and may not be in both lists.
	same := func(a ekstypes.Taint, exactly bool) func(ekstypes.Taint) bool {
		return func(b ekstypes.Taint) bool {
			return sdk.ToString(a.Key) == sdk.ToString(b.Key) && a.Effect == b.Effect && (!exactly || sdk.ToString(a.Value) == sdk.ToString(b.Value))
		}
	}
	want := g.managedTaints()
	set := slices.DeleteFunc(slices.Clone(want), func(t ekstypes.Taint) bool { return slices.ContainsFunc(have.Taints, same(t, true)) })
	remove := slices.DeleteFunc(slices.Clone(have.Taints), func(t ekstypes.Taint) bool { return slices.ContainsFunc(want, same(t, false)) })
	if len(set)+len(remove) > 0 {
		update.Taints = &ekstypes.UpdateTaintsPayload{AddOrUpdateTaints: append([]ekstypes.Taint(nil), set...), RemoveTaints: append([]ekstypes.Taint(nil), remove...)}
	}
	if limit, was := g.updateConfig(), have.UpdateConfig; was != nil &&
		(sdk.ToInt32(was.MaxUnavailable) != sdk.ToInt32(limit.MaxUnavailable) || sdk.ToInt32(was.MaxUnavailablePercentage) != sdk.ToInt32(limit.MaxUnavailablePercentage)) {
		update.UpdateConfig = limit
	}
	if update.ScalingConfig == nil && update.Labels == nil && update.Taints == nil && update.UpdateConfig == nil {
		return nil
	}
	return update
}

func (g *group) tagManaged(ctx context.Context, have *ekstypes.Nodegroup) (err error) {
	set, remove := diffTags(have.Tags, g.userTags(g.object.Spec.EKSManaged.Configuration.Tags))
	if len(set) > 0 {
		_, err = g.eks.TagResource(ctx, &eks.TagResourceInput{ResourceArn: have.NodegroupArn, Tags: set})
		err = g.did(err, "Set the tags of node group "+g.name)
	}
	if len(remove) > 0 && err == nil {
		_, err = g.eks.UntagResource(ctx, &eks.UntagResourceInput{ResourceArn: have.NodegroupArn, TagKeys: remove})
		err = g.did(err, "Removed tags from node group "+g.name)
	}
	return err
}

// StartUpdate implements nodegroup.Capacity. It never forces its way past a disruption budget.
func (g *group) StartUpdate(ctx context.Context, token string) (string, error) {
	version, release := g.wantedVersion()
	out, err := g.eks.UpdateNodegroupVersion(ctx, &eks.UpdateNodegroupVersionInput{
		ClusterName: &g.cluster, NodegroupName: &g.name, Version: optional(version), ReleaseVersion: optional(release),
		ClientRequestToken: new(digest(g.owner) + "-" + digest(token)),
	})
	if err := g.did(err, "Started the update of node group "+g.name+" to "+cmp.Or(release, version)); err != nil {
		return "", err
	}
	return sdk.ToString(out.Update.Id), nil
}

// UpdateFailure implements nodegroup.Capacity.
func (g *group) UpdateFailure(ctx context.Context, id string) (string, error) {
	out, err := g.eks.DescribeUpdate(ctx, &eks.DescribeUpdateInput{Name: &g.cluster, NodegroupName: &g.name, UpdateId: &id})
	if err != nil || out.Update.Status != ekstypes.UpdateStatusFailed && out.Update.Status != ekstypes.UpdateStatusCancelled {
		return "", translate(err, codeNotFound)
	}
	words := []string{"EKS's update is " + string(out.Update.Status)}
	for _, detail := range out.Update.Errors {
		words = append(words, string(detail.ErrorCode), sdk.ToString(detail.ErrorMessage))
	}
	return strings.Join(words, ": "), nil
}

func (g *group) deleteManaged(ctx context.Context) (gone bool, _ error) {
	have, err := g.managedGroup(ctx)
	if err = ignoreForeign(err); have == nil || have.Status == ekstypes.NodegroupStatusDeleting {
		return have == nil && err == nil, err
	}
	_, err = g.eks.DeleteNodegroup(ctx, &eks.DeleteNodegroupInput{ClusterName: &g.cluster, NodegroupName: &g.name})
	if err = g.did(err, "Deleted node group "+g.name, codeNotFound); err == nil && have.Status == ekstypes.NodegroupStatusDeleteFailed {
		err = fmt.Errorf("trying again, since %s", complaint(have))
	}
	return false, err
}
