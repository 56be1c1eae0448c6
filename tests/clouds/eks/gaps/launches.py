"""The instances of Auto Scaling groups: what each is launched from, and the activities that record it."""

from moto.autoscaling.models import ASG_NAME_TAG, Activity, FakeAutoScalingGroup, InstanceState
from moto.core.exceptions import ServiceException
from moto.iam.models import iam_backends

from patching import patch

# By the name of a group, why its launches fail.
failures = {}

# moto reports the template's default version, whichever was launched.
InstanceState.launch_template = property(lambda self: getattr(self, "launched_from", None))
InstanceState.launch_configuration_name = None


def overrides(group):
    return group.mixed_instances_policy["LaunchTemplate"]["Overrides"] if group.mixed_instances_policy else []


def role_of(group, data):
    """Returns the role in a version's instance profile. The profile must exist, but may be empty."""
    if not (profile := data.get("IamInstanceProfile")):
        return ""
    name = profile.get("Name") or profile["Arn"].rsplit("/", 1)[-1]
    found = iam_backends[group.account_id]["aws"].instance_profiles.get(name)
    if not found:
        raise ServiceException("InvalidParameterValue", f"Value ({name}) for parameter iamInstanceProfile.name is invalid. Invalid IAM Instance Profile name")
    return found.roles[0].arn if found.roles else ""


def launchable(group, template_id, number):
    """Returns a version of a template, or raises what a launch from it would."""
    version = group.ec2_backend.get_launch_template(template_id).get_version(number)
    group.ec2_backend.describe_images(ami_ids=[version.image_id])
    role_of(group, version.data)
    return version


def record(group, description, status, message=None):
    activity = Activity(description, "A difference between desired and actual capacity.", group, status_code=status)
    activity.status_message, activity.progress = message, 100
    vars(group).setdefault("activities", []).insert(0, activity)


def launch(group):
    """Adds an instance, or records why it could not and returns False."""
    try:
        if message := failures.get(group.name):
            raise ServiceException(message)
        version = launchable(group, group.ec2_launch_template.id, group.launch_template_version)
    except ServiceException as e:
        record(group, f"Launching a new EC2 instance.  Status Reason: {e.message}", "Failed", e.message)
        return False

    first = next(iter(overrides(group)), {})
    subnets = group.vpc_zone_identifier.split(",") if group.vpc_zone_identifier else [None]
    source = {"LaunchTemplateId": version.template.id, "LaunchTemplateName": version.template.name, "Version": str(version.number)}
    instance = group.ec2_backend.run_instances(
        version.image_id,
        1,
        version.user_data,
        [],
        security_group_ids=version.data.get("SecurityGroupIds", []),
        instance_type=first.get("InstanceType") or version.instance_type,
        is_instance_type_default=True,
        tags={"instance": {**group.get_propagated_tags(), ASG_NAME_TAG: group.name}},
        launch_template=source,
        subnet_id=min(subnets, key=lambda subnet: sum(s.instance.subnet_id == subnet for s in group.instance_states)),
    ).instances[0]
    instance.autoscaling_group = group

    state = InstanceState(instance, protected_from_scale_in=group.new_instances_protected_from_scale_in)
    state.availability_zone, state.launched_from = instance._placement.zone, source
    state.weighted_capacity = first.get("WeightedCapacity")
    state.launched = {
        "ID": instance.id,
        "Group": group.name,
        "Zone": state.availability_zone,
        "Type": instance.instance_type,
        "Image": version.image_id,
        "RoleARN": role_of(group, version.data),
        "TemplateVersion": version.number,
        "UserData": str(version.user_data or ""),
    }
    group.instance_states.append(state)
    record(group, f"Launching a new EC2 instance: {instance.id}", "Successful")
    return True


def weight(state):
    return int(getattr(state, "weighted_capacity", None) or 1)


def capacity(group):
    return sum(map(weight, group.active_instances()))


@patch(FakeAutoScalingGroup)
def replace_autoscaling_group_instances(_, self, *_args):
    while capacity(self) < self.desired_capacity and "Launch" not in self._suspended_processes and launch(self):
        pass


@patch(FakeAutoScalingGroup)
def set_desired_capacity(_, self, desired):
    """moto's own loses an instance to rounding under a mixed policy, and ignores suspended processes."""
    self.desired_capacity = self.min_size if desired is None else desired
    self.replace_autoscaling_group_instances()
    if "Terminate" in self._suspended_processes:
        return
    for state in self.active_instances():
        if not state.protected_from_scale_in and capacity(self) - weight(state) >= self.desired_capacity:
            self.ec2_backend.terminate_instances([state.instance.id])
            self.instance_states.remove(state)
            record(self, f"Terminating EC2 instance: {state.instance.id}", "Successful")
