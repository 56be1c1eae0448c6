"""Lifecycle hooks: notifications, creation and deletion with their group, and updates that keep what they leave out. They hold no instance."""

from moto.autoscaling.responses import AutoScalingResponse
from moto.core.responses import ActionResult, EmptyResult

from groups import named_group
from patching import patch

FIELDS = ("LifecycleHookName", "LifecycleTransition", "DefaultResult", "HeartbeatTimeout", "NotificationTargetARN", "RoleARN", "NotificationMetadata")


def hooks_of(request):
    return vars(named_group(request)).setdefault("hooks", {})


def put(request, given):
    hook = hooks_of(request).setdefault(given["LifecycleHookName"], {"DefaultResult": "ABANDON", "HeartbeatTimeout": 3600})
    hook.update((field, given[field]) for field in FIELDS if field in given)


@patch(AutoScalingResponse)
def create_auto_scaling_group(moto, self):
    result = moto()
    for given in self._get_param("LifecycleHookSpecificationList", []):
        put(self, given)
    return result


@patch(AutoScalingResponse)
def put_lifecycle_hook(_, self):
    put(self, self.params)
    return EmptyResult()


@patch(AutoScalingResponse)
def describe_lifecycle_hooks(_, self):
    return ActionResult({"LifecycleHooks": list(hooks_of(self).values())})


@patch(AutoScalingResponse)
def delete_lifecycle_hook(_, self):
    hooks_of(self).pop(self._get_param("LifecycleHookName"), None)
    return EmptyResult()
