"""EKS clusters: a real API server's address, authentication modes, access entries, and tags on anything."""

import json
from urllib.parse import unquote

from moto.core.responses import ActionResult, EmptyResult
from moto.core.utils import utcnow
from moto.ec2 import ec2_backends
from moto.eks import urls
from moto.eks.exceptions import InvalidParameterException, InvalidRequestException, ResourceInUseException, ResourceNotFoundException
from moto.eks.responses import EKSResponse
from moto.iam.models import iam_backends
from moto.moto_api._internal import mock_random

from patching import patch

api_server = {}

for path in ("access-entries", "access-entries/(?P<principalArn>.+)"):
    urls.url_paths["{0}/clusters/(?P<name>[^/]+)/" + path + "$"] = urls.response.dispatch


@patch(EKSResponse)
def create_cluster(moto, self):
    if (name := self._get_param("name")) in self.eks_backend.clusters:
        return moto()
    result = moto()
    cluster = self.eks_backend.clusters[name]
    cluster.endpoint, cluster.certificate_authority = api_server["endpoint"], {"data": api_server["ca"]}
    cluster.access_config, cluster.entries = self._get_param("accessConfig") or {"authenticationMode": "CONFIG_MAP"}, {}
    vpc = ec2_of(self).get_subnet(cluster.resources_vpc_config["subnetIds"][0]).vpc_id
    group = ec2_of(self).create_security_group(f"eks-cluster-sg-{name}", "The cluster's own", vpc_id=vpc)
    cluster.resources_vpc_config.update(vpcId=vpc, clusterSecurityGroupId=group.id)
    return result


@patch(EKSResponse)
def update_cluster_config(moto, self):
    cluster = named_cluster(self)
    cluster.access_config = self._get_param("accessConfig") or cluster.access_config
    return moto()


def ec2_of(request):
    return ec2_backends[request.current_account][request.region]


def named_cluster(request):
    return request.eks_backend.describe_cluster(request.uri_match.group(1))


def has_entries(cluster):
    return cluster.access_config["authenticationMode"] != "CONFIG_MAP"


def cluster_with_entries(request):
    if not has_entries(cluster := named_cluster(request)):
        raise InvalidRequestException(message="The cluster's authentication mode must be set to one of [API, API_AND_CONFIG_MAP] to perform this operation.")
    return cluster


def add_entry(cluster, principal, kind, tags):
    nodes = kind == "EC2_LINUX"
    cluster.entries[principal] = {
        "clusterName": cluster.name,
        "principalArn": principal,
        "type": kind,
        "tags": tags,
        "username": "system:node:{{EC2PrivateDNSName}}" if nodes else principal,
        "kubernetesGroups": ["system:nodes"] if nodes else [],
        "accessEntryArn": f"{cluster.arn.replace(':cluster/', ':access-entry/')}/role/{principal.rsplit('/', 1)[-1]}/{mock_random.uuid4()}",
        "createdAt": utcnow(),
        "modifiedAt": utcnow(),
    }
    return cluster.entries[principal]


def named_entry(request):
    entry = cluster_with_entries(request).entries.get(unquote(request.uri_match.group("principalArn")))
    if not entry:
        raise ResourceNotFoundException(message="The specified principalArn could not be found. You can view your available access entries with 'list-access-entries'.")
    return entry


@patch(EKSResponse)
def create_access_entry(_, self):
    cluster, principal = cluster_with_entries(self), self._get_param("principalArn")
    if all(role.arn != principal for role in iam_backends[self.current_account]["aws"].get_roles()):
        raise InvalidParameterException(message="The specified principalArn is invalid: invalid principal.")
    if principal in cluster.entries:
        raise ResourceInUseException(message="The specified access entry resource is already in use on this cluster.")
    return ActionResult({"accessEntry": add_entry(cluster, principal, self._get_param("type", "STANDARD"), self._get_param("tags", {}))})


@patch(EKSResponse)
def describe_access_entry(_, self):
    return ActionResult({"accessEntry": named_entry(self)})


@patch(EKSResponse)
def list_access_entries(_, self):
    return ActionResult({"accessEntries": list(cluster_with_entries(self).entries)})


@patch(EKSResponse)
def delete_access_entry(_, self):
    del named_cluster(self).entries[named_entry(self)["principalArn"]]
    return EmptyResult()


def tags_of(request):
    """moto tags only clusters."""
    arn = request._extract_arn_from_path()
    for cluster in request.eks_backend.clusters.values():
        tagged = {cluster.arn: cluster.tags}
        tagged.update((group.arn, group.tags) for group in cluster.nodegroups.values())
        tagged.update((entry["accessEntryArn"], entry["tags"]) for entry in cluster.entries.values())
        if arn in tagged:
            return tagged[arn]
    raise ResourceNotFoundException(message="Resource was not found")


@patch(EKSResponse)
def tag_resource(_, self):
    tags_of(self).update(json.loads(self.body)["tags"])
    return EmptyResult()


@patch(EKSResponse)
def untag_resource(_, self):
    for key in self.querystring["tagKeys"]:
        tags_of(self).pop(key, None)
    return EmptyResult()


@patch(EKSResponse)
def list_tags_for_resource(_, self):
    return ActionResult({"tags": tags_of(self)})
