package groups

import (
	"cmp"
	"context"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
)

// wantedHooks are also part of the group's creation, so that the first instances do not miss them.
func (g *group) wantedHooks() (hooks []astypes.LifecycleHookSpecification) {
	for _, hook := range g.object.Spec.EKS.Configuration.LifecycleHooks {
		transition := "autoscaling:EC2_INSTANCE_TERMINATING"
		if strings.EqualFold(hook.Lifecycle, "launch") {
			transition = "autoscaling:EC2_INSTANCE_LAUNCHING"
		}
		hooks = append(hooks, astypes.LifecycleHookSpecification{
			LifecycleHookName: &hook.Name, LifecycleTransition: &transition,
			DefaultResult: new(strings.ToUpper(cmp.Or(hook.DefaultResult, "abandon"))), HeartbeatTimeout: new(cmp.Or(hook.HeartbeatTimeout, 300)),
			NotificationTargetARN: optional(hook.NotificationARN), RoleARN: optional(hook.RoleARN), NotificationMetadata: optional(hook.Metadata),
		})
	}
	return hooks
}

// EnsureHooks implements nodegroup.Capacity.
func (g *group) EnsureHooks(ctx context.Context) error {
	if g.managed() {
		return nil
	}
	out, err := g.scaling.DescribeLifecycleHooks(ctx, &autoscaling.DescribeLifecycleHooksInput{AutoScalingGroupName: &g.name})
	if err != nil {
		return translate(err)
	}
	want := g.wantedHooks()
	for _, have := range out.LifecycleHooks {
		name := sdk.ToString(have.LifecycleHookName)
		i := slices.IndexFunc(want, func(hook astypes.LifecycleHookSpecification) bool { return *hook.LifecycleHookName == name })
		switch {
		// An update keeps what it leaves out.
		case i < 0, have.RoleARN != nil && want[i].RoleARN == nil, have.NotificationMetadata != nil && want[i].NotificationMetadata == nil:
			_, err := g.scaling.DeleteLifecycleHook(ctx, &autoscaling.DeleteLifecycleHookInput{AutoScalingGroupName: &g.name, LifecycleHookName: &name})
			if err := g.did(err, "Deleted lifecycle hook "+name); err != nil {
				return err
			}
		case digest(want[i]) == digest(astypes.LifecycleHookSpecification{
			LifecycleHookName: &name, LifecycleTransition: have.LifecycleTransition, DefaultResult: have.DefaultResult, HeartbeatTimeout: have.HeartbeatTimeout,
			NotificationTargetARN: have.NotificationTargetARN, RoleARN: have.RoleARN, NotificationMetadata: have.NotificationMetadata,
		}):
			want = slices.Delete(want, i, i+1)
		}
	}
	for _, hook := range want {
		_, err := g.scaling.PutLifecycleHook(ctx, &autoscaling.PutLifecycleHookInput{
			AutoScalingGroupName: &g.name, LifecycleHookName: hook.LifecycleHookName, LifecycleTransition: hook.LifecycleTransition,
			DefaultResult: hook.DefaultResult, HeartbeatTimeout: hook.HeartbeatTimeout,
			NotificationTargetARN: hook.NotificationTargetARN, RoleARN: hook.RoleARN, NotificationMetadata: hook.NotificationMetadata,
		})
		if err := g.did(err, "Set lifecycle hook "+*hook.LifecycleHookName); err != nil {
			return err
		}
	}
	return nil
}
