"""Managed node groups: AWS's defaults and checks, and updates of their version. They launch nothing."""

from moto.core.exceptions import ServiceException
from moto.core.responses import ActionResult
from moto.core.utils import utcnow
from moto.eks import urls
from moto.eks.exceptions import InvalidParameterException, ResourceNotFoundException
from moto.eks.responses import EKSResponse
from moto.moto_api._internal import mock_random

import clusters
from patching import patch

# By the name of a node group, why updates of its version fail.
failures = {}
updates = {}

for path in ("node-groups/(?P<nodegroupName>[^/]+)/update-version", "updates/(?P<updateId>[^/]+)"):
    urls.url_paths["{0}/clusters/(?P<name>[^/]+)/" + path + "$"] = urls.response.dispatch


def named_nodegroup(request):
    return request.eks_backend.describe_nodegroup(request._get_param("name"), request._get_param("nodegroupName"))


def check_sizes(sizes):
    low, desired, high = sizes["minSize"], sizes["desiredSize"], sizes["maxSize"]
    if low > desired:
        raise InvalidParameterException(message=f"Minimum capacity {low} can't be greater than desired size {desired}")
    if desired > high:
        raise InvalidParameterException(message=f"desired capacity {desired} can't be greater than max size {high}")
    if high < 1:
        raise InvalidParameterException(message="maxSize must be at least 1")


def check_version(version, lowest, cluster):
    def numbers(text):
        return [int(part) for part in text.split(".")]

    if not numbers(lowest) <= numbers(version) <= numbers(cluster.version):
        raise InvalidParameterException(message=f"Requested Nodegroup Kubernetes version {version} is invalid. The cluster's version is {cluster.version}")


def template_version(request, spec):
    ec2 = clusters.ec2_of(request)
    try:
        template = ec2.get_launch_template(spec["id"]) if "id" in spec else ec2.get_launch_template_by_name(spec["name"])
        return template.get_version(spec.get("version", "$Default"))
    except ServiceException as e:
        raise InvalidParameterException(message=e.message) from e


def describe_template(version):
    return {"id": version.template.id, "name": version.template.name, "version": str(version.number)}


def release_of(version):
    return f"{version}.0-20260101"


@patch(EKSResponse)
def create_nodegroup(moto, self):
    cluster, spec = clusters.named_cluster(self), self._get_param("launchTemplate")
    version = self._get_param("version", cluster.version)
    check_version(version, "1.0", cluster)
    sizes = {"minSize": 1, "desiredSize": 2, "maxSize": 2, **self._get_param("scalingConfig", {})}
    check_sizes(sizes)
    template = spec and template_version(self, spec)

    result = moto()
    group = result.result["nodegroup"]
    group.version, group.release_version = version, self._get_param("releaseVersion", release_of(version))
    group.scaling_config, group.update_config = sizes, self._get_param("updateConfig", {"maxUnavailable": 1})
    group.ami_type = self._get_param("amiType", "CUSTOM" if template and template.image_id else "AL2023_x86_64_STANDARD")
    group.remote_access, group.disk_size = self._get_param("remoteAccess"), self._get_param("diskSize", None if template else 20)
    if template:
        group.launch_template = describe_template(template)
        if template.instance_type:
            group.instance_types = self._get_param("instanceTypes")
    # EKS admits the role itself.
    if clusters.has_entries(cluster) and group.node_role not in cluster.entries:
        clusters.add_entry(cluster, group.node_role, "EC2_LINUX", {})["managed"] = True
    return result


@patch(EKSResponse)
def delete_nodegroup(moto, self):
    result = moto()
    cluster, role = clusters.named_cluster(self), result.result["nodegroup"].node_role
    if cluster.entries.get(role, {}).get("managed") and all(group.node_role != role for group in cluster.nodegroups.values()):
        del cluster.entries[role]
    return result


@patch(EKSResponse)
def update_nodegroup_config(moto, self):
    check_sizes({**named_nodegroup(self).scaling_config, **self._get_param("scalingConfig", {})})
    result = moto()
    updates[result.result["update"]["id"]] = result.result["update"]
    return result


@patch(EKSResponse)
def update_nodegroup_version(_, self):
    cluster, group, spec = clusters.named_cluster(self), named_nodegroup(self), self._get_param("launchTemplate")
    version = self._get_param("version", group.version if spec else cluster.version)
    check_version(version, group.version, cluster)
    template = spec and template_version(self, spec)

    update = {"id": str(mock_random.uuid4()), "type": "VersionUpdate", "status": "Successful", "createdAt": utcnow(), "errors": []}
    update["params"] = [{"type": "Version", "value": version}]
    updates[update["id"]] = update
    if message := failures.get(group.nodegroup_name):
        update.update(status="Failed", errors=[{"errorCode": "PodEvictionFailure", "errorMessage": message}])
    else:
        group.version, group.release_version = version, self._get_param("releaseVersion", release_of(version))
        group.launch_template = describe_template(template) if template else group.launch_template
    # The outcome is known only to DescribeUpdate.
    return ActionResult({"update": {**update, "status": "InProgress", "errors": []}})


@patch(EKSResponse)
def describe_update(_, self):
    if not (update := updates.get(self._get_param("updateId"))) or not self._get_param("nodegroupName"):
        raise ResourceNotFoundException(message=f"No update found for ID: {self._get_param('updateId')}")
    return ActionResult({"update": update})
