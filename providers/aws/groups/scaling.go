package groups

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/nebula/nebula/internal/nodegroup"
)

func (g *group) scalingGroup(ctx context.Context) (*astypes.AutoScalingGroup, error) {
	out, err := g.scaling.DescribeAutoScalingGroups(ctx, &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{g.name}})
	if err != nil || len(out.AutoScalingGroups) == 0 {
		return nil, translate(err)
	}
	have := &out.AutoScalingGroups[0]
	// Without its tag, it is known by our template.
	if owner := scalingTags(have)[TagOwner]; owner != g.owner && (owner != "" || sdk.ToString(templateOf(have).LaunchTemplateName) != g.name) {
		return nil, g.foreign("Auto Scaling group")
	}
	return have, nil
}

func (g *group) applyScalingGroup(ctx context.Context, inputs nodegroup.Inputs) (nodegroup.Fleet, error) {
	l, err := g.launch(inputs)
	if err != nil {
		return nodegroup.Fleet{}, err
	}
	t, err := g.ensureTemplate(ctx, l)
	if err != nil {
		return nodegroup.Fleet{}, err
	}
	have, err := g.scalingGroup(ctx)
	if err != nil {
		return nodegroup.Fleet{}, err
	}
	want := g.shape(t, inputs)
	fleet := nodegroup.Fleet{
		Name: g.name, Template: g.name, Version: want.Version, Image: l.Image, Min: want.Min, Max: want.Max, Desired: want.Min,
		Revision: digest([][]string{{want.TemplateID, want.Version}, want.Subnets, want.Types}),
	}
	plain, mixed := want.request()
	if have == nil {
		_, err := g.scaling.CreateAutoScalingGroup(ctx, &autoscaling.CreateAutoScalingGroupInput{
			AutoScalingGroupName: &g.name, MinSize: &want.Min, MaxSize: &want.Max, VPCZoneIdentifier: new(strings.Join(want.Subnets, ",")),
			LaunchTemplate: plain, MixedInstancesPolicy: mixed, Tags: g.asScalingTags(g.wantedTags()), LifecycleHookSpecificationList: g.wantedHooks(),
		})
		fleet.Busy = "the Auto Scaling group is being created"
		return fleet, g.did(err, "Created Auto Scaling group "+g.name)
	}

	fleet.Desired, fleet.CannotLaunch = sdk.ToInt32(have.DesiredCapacity), slices.Contains(g.wantedSuspended(), "Launch")
	fleet.Instances = instances(have, func(i *astypes.Instance) bool { return want.outdates(i, have.AvailabilityZones) })
	switch {
	case have.Status != nil:
		fleet.Busy = "someone has deleted the Auto Scaling group, which will be made again"
		return fleet, nil
	case digest(shapeOf(have)) != digest(want):
		if mixed != nil {
			mixed.InstancesDistribution.SpotMaxPrice = &want.SpotPrice // only an empty one removes it
		}
		_, err := g.scaling.UpdateAutoScalingGroup(ctx, &autoscaling.UpdateAutoScalingGroupInput{
			AutoScalingGroupName: &g.name, MinSize: &want.Min, MaxSize: &want.Max, VPCZoneIdentifier: new(strings.Join(want.Subnets, ",")),
			LaunchTemplate: plain, MixedInstancesPolicy: mixed,
		})
		// Until the change reads back, a replacement might be launched from the old version.
		fleet.Busy = "the Auto Scaling group is being updated"
		return fleet, g.did(err, "Updated Auto Scaling group "+g.name)
	}
	return fleet, cmp.Or(g.setTags(ctx, have), g.setProcesses(ctx, have), g.setMetrics(ctx, have), g.pruneTemplate(ctx, t))
}

// instances leaves out those that are leaving or on standby, which Auto Scaling does not count either.
func instances(have *astypes.AutoScalingGroup, outdated func(*astypes.Instance) bool) (all []nodegroup.Instance) {
	for _, i := range have.Instances {
		inService := i.LifecycleState == astypes.LifecycleStateInService
		if inService || strings.HasPrefix(string(i.LifecycleState), "Pending") {
			weight, _ := strconv.ParseInt(sdk.ToString(i.WeightedCapacity), 10, 32)
			all = append(all, nodegroup.Instance{ID: sdk.ToString(i.InstanceId), InService: inService, Outdated: outdated(&i), Weight: max(int32(weight), 1)})
		}
	}
	return all
}

// Terminate implements nodegroup.Capacity.
func (g *group) Terminate(ctx context.Context, id string) error {
	_, err := g.scaling.TerminateInstanceInAutoScalingGroup(ctx, &autoscaling.TerminateInstanceInAutoScalingGroupInput{
		InstanceId: &id, ShouldDecrementDesiredCapacity: new(false),
	})
	if err = g.did(err, "Terminated outdated instance "+id); err == nil {
		return nil
	} else if translate(err, "ScalingActivityInProgress", "ResourceContention") == nil {
		return fmt.Errorf("%w: %w", nodegroup.ErrNotYet, err)
	}
	// It may have left since the group was read.
	if have, failure := g.scalingGroup(ctx); failure == nil && (have == nil || !slices.ContainsFunc(have.Instances, func(i astypes.Instance) bool {
		return sdk.ToString(i.InstanceId) == id && !strings.HasPrefix(string(i.LifecycleState), "Terminat")
	})) {
		return nil
	}
	return err
}

// LaunchFailure implements nodegroup.Capacity.
func (g *group) LaunchFailure(ctx context.Context) (string, error) {
	out, err := g.scaling.DescribeScalingActivities(ctx, &autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: &g.name, MaxRecords: new(int32(3))})
	if err != nil {
		return "", translate(err)
	}
	// The newest come first, and may be the termination that the launch was to make up for.
	for _, activity := range out.Activities {
		if activity.StatusCode == astypes.ScalingActivityStatusCodeFailed || activity.StatusCode == astypes.ScalingActivityStatusCodeCancelled {
			return sdk.ToString(activity.StatusMessage), nil
		} else if strings.HasPrefix(sdk.ToString(activity.Description), "Launching") {
			break
		}
	}
	return "", nil
}

func (g *group) freezeScalingGroup(ctx context.Context) (nodegroup.Fleet, error) {
	have, err := g.scalingGroup(ctx)
	if have == nil || have.Status != nil {
		return nodegroup.Fleet{}, ignoreForeign(err)
	}
	// Or an autoscaler would answer the evictions with more nodes.
	if !slices.Contains(suspended(have), "Launch") {
		_, err = g.scaling.SuspendProcesses(ctx, &autoscaling.SuspendProcessesInput{AutoScalingGroupName: &g.name, ScalingProcesses: []string{"Launch"}})
	}
	var fleet nodegroup.Fleet
	for _, i := range have.Instances {
		fleet.Instances = append(fleet.Instances, nodegroup.Instance{ID: sdk.ToString(i.InstanceId), InService: true})
	}
	return fleet, translate(err)
}

func (g *group) deleteScalingGroup(ctx context.Context) (gone bool, _ error) {
	have, err := g.scalingGroup(ctx)
	if err = ignoreForeign(err); have == nil || have.Status != nil {
		return have == nil && err == nil, err
	}
	_, err = g.scaling.DeleteAutoScalingGroup(ctx, &autoscaling.DeleteAutoScalingGroupInput{AutoScalingGroupName: &g.name, ForceDelete: new(true)})
	return false, g.did(err, "Deleted Auto Scaling group "+g.name)
}
