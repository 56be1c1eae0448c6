package groups

import (
	"context"
	"maps"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/nebula/nebula/api/v1alpha1"
)

// The settings of an Auto Scaling group that each have calls of their own.

var (
	allProcesses = []string{
		"AddToLoadBalancer", "AlarmNotification", "AZRebalance", "HealthCheck", "InstanceRefresh", "Launch", "ReplaceUnhealthy", "ScheduledActions", "Terminate",
	}
	allMetrics = []string{
		"GroupMinSize", "GroupMaxSize", "GroupDesiredCapacity", "GroupInServiceInstances", "GroupPendingInstances", "GroupStandbyInstances",
		"GroupTerminatingInstances", "GroupTotalInstances", "GroupInServiceCapacity", "GroupPendingCapacity", "GroupStandbyCapacity",
		"GroupTerminatingCapacity", "GroupTotalCapacity",
	}
)

func (g *group) wantedTags() map[string]string {
	c := &g.object.Spec.EKS.Configuration
	tags := map[string]string{"Name": g.name, "kubernetes.io/cluster/" + g.cluster: "owned"}
	if g.object.Flag(v1alpha1.AnnotationClusterAutoscaler) {
		// With these it finds the group, and knows what a node would be like while there is none.
		const prefix = "k8s.io/cluster-autoscaler/"
		tags[prefix+"enabled"], tags[prefix+g.cluster] = "true", "owned"
		for key, value := range nodeLabels(g.object) {
			tags[prefix+"node-template/label/"+key] = string(value)
		}
		for _, taint := range c.Taints {
			tags[prefix+"node-template/taint/"+taint.Key] = string(taint.Value) + ":" + string(taint.Effect)
		}
	}
	maps.Copy(tags, g.userTags(c.Tags))
	return tags
}

func scalingTags(have *astypes.AutoScalingGroup) map[string]string {
	tags := map[string]string{}
	for _, tag := range have.Tags {
		tags[sdk.ToString(tag.Key)] = sdk.ToString(tag.Value)
	}
	return tags
}

func (g *group) asScalingTags(tags map[string]string) (list []astypes.Tag) {
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		list = append(list, astypes.Tag{
			Key: &key, Value: new(tags[key]), PropagateAtLaunch: new(true), ResourceId: &g.name, ResourceType: new("auto-scaling-group"),
		})
	}
	return list
}

func (g *group) setTags(ctx context.Context, have *astypes.AutoScalingGroup) error {
	current, want := scalingTags(have), g.wantedTags()
	_, remove := diffTags(current, want)
	if len(remove) > 0 {
		unwanted := maps.Clone(current)
		maps.DeleteFunc(unwanted, func(key, _ string) bool { return !slices.Contains(remove, key) })
		_, err := g.scaling.DeleteTags(ctx, &autoscaling.DeleteTagsInput{Tags: g.asScalingTags(unwanted)})
		if err := g.did(err, "Removed tags from Auto Scaling group "+g.name); err != nil {
			return err
		}
	}
	for _, tag := range have.Tags {
		if !sdk.ToBool(tag.PropagateAtLaunch) {
			delete(current, sdk.ToString(tag.Key))
		}
	}
	set, _ := diffTags(current, want)
	if len(set) == 0 {
		return nil
	}
	_, err := g.scaling.CreateOrUpdateTags(ctx, &autoscaling.CreateOrUpdateTagsInput{Tags: g.asScalingTags(set)})
	return g.did(err, "Set the tags of Auto Scaling group "+g.name)
}

// suspended leaves out RemoveFromLoadBalancerLowPriority, which AWS lists and says to ignore.
func suspended(have *astypes.AutoScalingGroup) (names []string) {
	for _, process := range have.SuspendedProcesses {
		if name := sdk.ToString(process.ProcessName); slices.Contains(allProcesses, name) {
			names = append(names, name)
		}
	}
	return names
}

func expand(given, all []string) []string {
	if slices.ContainsFunc(given, equalFold("all")) {
		return all
	}
	return distinct(given)
}

func (g *group) wantedSuspended() []string {
	return expand(g.object.Spec.EKS.Configuration.SuspendProcesses, allProcesses)
}

func (g *group) setProcesses(ctx context.Context, have *astypes.AutoScalingGroup) (err error) {
	want := g.wantedSuspended()
	if names := without(want, suspended(have)); len(names) > 0 {
		_, err = g.scaling.SuspendProcesses(ctx, &autoscaling.SuspendProcessesInput{AutoScalingGroupName: &g.name, ScalingProcesses: names})
		err = g.did(err, "Suspended processes of Auto Scaling group "+g.name)
	}
	if names := without(suspended(have), want); len(names) > 0 && err == nil {
		_, err = g.scaling.ResumeProcesses(ctx, &autoscaling.ResumeProcessesInput{AutoScalingGroupName: &g.name, ScalingProcesses: names})
		err = g.did(err, "Resumed processes of Auto Scaling group "+g.name)
	}
	return err
}

func (g *group) setMetrics(ctx context.Context, have *astypes.AutoScalingGroup) (err error) {
	var enabled []string
	for _, metric := range have.EnabledMetrics {
		enabled = append(enabled, sdk.ToString(metric.Metric))
	}
	want := expand(g.object.Spec.EKS.Configuration.MetricsCollection, allMetrics)
	if names := without(want, enabled); len(names) > 0 {
		_, err = g.scaling.EnableMetricsCollection(ctx, &autoscaling.EnableMetricsCollectionInput{
			AutoScalingGroupName: &g.name, Granularity: new("1Minute"), Metrics: names,
		})
		err = g.did(err, "Enabled metrics of Auto Scaling group "+g.name)
	}
	if names := without(enabled, want); len(names) > 0 && err == nil {
		_, err = g.scaling.DisableMetricsCollection(ctx, &autoscaling.DisableMetricsCollectionInput{AutoScalingGroupName: &g.name, Metrics: names})
		err = g.did(err, "Disabled metrics of Auto Scaling group "+g.name)
	}
	return err
}
