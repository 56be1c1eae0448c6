"""Auto Scaling groups: updates that keep what they do not name, and the requests that AWS refuses."""

from moto.autoscaling.exceptions import AutoscalingClientError, ValidationError
from moto.autoscaling.models import AutoScalingBackend, FakeAutoScalingGroup
from moto.autoscaling.responses import AutoScalingResponse
from moto.core.exceptions import ServiceException
from moto.core.responses import ActionResult, EmptyResult

import launches
from patching import patch

DISTRIBUTION = {
    "OnDemandAllocationStrategy": "prioritized",
    "OnDemandBaseCapacity": 0,
    "OnDemandPercentageAboveBaseCapacity": 100,
    "SpotAllocationStrategy": "lowest-price",
}
METRICS = ["GroupMinSize", "GroupMaxSize", "GroupDesiredCapacity", "GroupInServiceCapacity", "GroupAndWarmPoolDesiredCapacity"] + [
    f"Group{state}Instances" for state in ("InService", "Pending", "Standby", "Terminating", "Total")
]

# A group has a template or a mixed policy, and never both.
plain_template = FakeAutoScalingGroup.launch_template.fget
FakeAutoScalingGroup.launch_template = property(lambda self: None if self.mixed_instances_policy else plain_template(self))


def converge(group):
    group.set_desired_capacity(group.desired_capacity)


def find(backend, name):
    if name not in backend.autoscaling_groups:
        raise ValidationError(f"AutoScalingGroup name not found - AutoScalingGroup '{name}' not found")
    return backend.autoscaling_groups[name]


def named_group(request):
    return find(request.autoscaling_backend, request._get_param("AutoScalingGroupName"))


def check_sizes(low, desired, high):
    if low > high:
        raise ValidationError(f"Max bound, {high}, must be greater than or equal to min bound, {low}")
    if desired is not None and not low <= desired <= high:
        raise ValidationError(f"Desired capacity:{desired} must be between the specified min size:{low} and max size:{high}")


def check_source(backend, template, policy):
    """AWS tries a launch before it accepts a template."""
    if template and policy:
        raise ValidationError("Valid requests must contain either LaunchTemplate or MixedInstancesPolicy parameter.")
    spec = policy["LaunchTemplate"]["LaunchTemplateSpecification"] if policy else template
    if not spec:
        return
    try:
        template_id = spec.get("LaunchTemplateId") or backend.ec2_backend.get_launch_template_by_name(spec.get("LaunchTemplateName")).id
        version = launches.launchable(backend, template_id, spec.get("Version") or "$Default")
    except ServiceException as e:
        raise ValidationError(f"You must use a valid fully-formed launch template. {e.message}") from e
    if policy and version.data.get("InstanceMarketOptions"):
        raise AutoscalingClientError("InvalidQueryParameter", "Incompatible launch template: a template that requests Spot Instances cannot be used with a mixed instances policy.")


def merge_policy(old, new):
    """Fills in what a request leaves out of a mixed policy, from the group or else from AWS's defaults."""
    if not new:
        return None
    old, given = old or {}, new.get("InstancesDistribution", {})
    distribution = {**DISTRIBUTION, **old.get("InstancesDistribution", {}), **given}
    if distribution["SpotAllocationStrategy"] == "lowest-price":
        distribution.setdefault("SpotInstancePools", 2)
    elif "SpotInstancePools" in given:
        raise ValidationError("SpotInstancePools option is only available with the lowest-price allocation strategy.")
    else:
        distribution.pop("SpotInstancePools", None)
    if not distribution.get("SpotMaxPrice"):
        distribution.pop("SpotMaxPrice", None)
    template = {"Overrides": [], **old.get("LaunchTemplate", {}), **new.get("LaunchTemplate", {})}
    spec = template["LaunchTemplateSpecification"] = dict(template["LaunchTemplateSpecification"])
    if "LaunchTemplateSpecification" not in new.get("LaunchTemplate", {}):
        del spec["LaunchTemplateName"]
    return {"LaunchTemplate": template, "InstancesDistribution": distribution}


@patch(AutoScalingBackend)
def create_auto_scaling_group(moto, self, **request):
    if request["name"] in self.autoscaling_groups:
        raise AutoscalingClientError("AlreadyExists", f"AutoScalingGroup by this name already exists - A group with the name {request['name']} already exists")
    check_sizes(request["min_size"], request["desired_capacity"], request["max_size"])
    request["mixed_instances_policy"] = merge_policy(None, request["mixed_instances_policy"])
    check_source(self, request["launch_template"], request["mixed_instances_policy"])
    return moto(**request)


@patch(FakeAutoScalingGroup)
def update(moto, self, **request):
    low, high = (getattr(self, key) if request[key] is None else request[key] for key in ("min_size", "max_size"))
    check_sizes(low, request["desired_capacity"], high)
    if request["desired_capacity"] is None:
        request["desired_capacity"] = min(max(self.desired_capacity, low), high)
    policy = merge_policy(self.mixed_instances_policy, request["mixed_instances_policy"])
    check_source(self, request["launch_template"], policy)
    if not policy and not request["launch_template"] and self.mixed_instances_policy:
        policy = merge_policy(self.mixed_instances_policy, {"LaunchTemplate": {}})
    moto(**{**request, "mixed_instances_policy": policy})


@patch(AutoScalingResponse)
def update_auto_scaling_group(moto, self):
    result, group = moto(), named_group(self)
    for key, field in (("CapacityRebalance", "capacity_rebalance"), ("DefaultCooldown", "default_cooldown"), ("TerminationPolicies", "termination_policies")):
        setattr(group, field, self._get_param(key, getattr(group, field)))
    return result


@patch(AutoScalingResponse)
def delete_auto_scaling_group(_, self):
    group = named_group(self)
    if group.instance_states and not self._get_param("ForceDelete"):
        raise AutoscalingClientError("ResourceInUse", "You cannot delete an AutoScalingGroup while there are instances still in the group.")
    if group.instance_states:
        group.ec2_backend.terminate_instances([state.instance.id for state in group.instance_states])
    del self.autoscaling_backend.autoscaling_groups[group.name]
    return EmptyResult()


@patch(AutoScalingResponse)
def set_desired_capacity(moto, self):
    group = named_group(self)
    check_sizes(group.min_size, self._get_int_param("DesiredCapacity"), group.max_size)
    return moto()


@patch(AutoScalingBackend)
def terminate_instance(moto, self, instance_id, should_decrement):
    if not (states := self.describe_auto_scaling_instances([instance_id])):
        raise ValidationError(f"Instance Id not found - No managed instance found for instance ID: {instance_id}")
    group = states[0].auto_scaling_group
    if should_decrement and group.desired_capacity <= group.min_size:
        raise ValidationError(f"Currently, desiredSize equals minSize ({group.min_size}). Terminating instance without replacement will violate group's min size constraint.")
    launches.record(group, f"Terminating EC2 instance: {instance_id}", "Successful")
    return moto(instance_id, should_decrement)


@patch(AutoScalingResponse)
def describe_scaling_activities(_, self):
    group = self.autoscaling_backend.autoscaling_groups.get(self._get_param("AutoScalingGroupName"))
    return ActionResult({"Activities": getattr(group, "activities", [])[: self._get_int_param("MaxRecords", 100)]})


@patch(AutoScalingResponse)
def suspend_processes(moto, self):
    named_group(self)
    return moto()


@patch(AutoScalingResponse)
def resume_processes(moto, self):
    group, result = named_group(self), moto()
    converge(group)
    return result


@patch(AutoScalingResponse)
def enable_metrics_collection(_, self):
    group = named_group(self)
    group.metrics = sorted({*group.metrics, *(self._get_param("Metrics") or METRICS)})
    return EmptyResult()


@patch(AutoScalingResponse)
def disable_metrics_collection(_, self):
    group = named_group(self)
    group.metrics = sorted({*group.metrics} - {*(self._get_param("Metrics") or group.metrics)})
    return EmptyResult()


@patch(AutoScalingBackend)
def create_or_update_tags(moto, self, tags):
    for tag in tags:
        find(self, tag["ResourceId"])
    moto(tags)


@patch(AutoScalingBackend)
def delete_tags(moto, self, tags):
    for tag in tags:
        find(self, tag["ResourceId"])
    moto(tags)
