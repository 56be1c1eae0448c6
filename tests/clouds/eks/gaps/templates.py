"""Launch templates: versions that can be deleted, launched from and listed in full."""

from moto.core.responses import ActionResult
from moto.ec2.exceptions import InvalidLaunchTemplateVersionNotFound
from moto.ec2.models.launch_templates import LaunchTemplate, LaunchTemplateBackend, LaunchTemplateVersion
from moto.ec2.responses.launch_templates import LaunchTemplates
from moto.ec2.utils import parse_user_data

from patching import patch

# moto copies the tags once, and misses later changes.
LaunchTemplate.tags = property(lambda self: self.get_tags(), lambda self, _: None)


@patch(LaunchTemplate)
def create_version(_, self, data, description):
    if isinstance(data.get("UserData"), (str, bytes)):
        data["UserData"] = parse_user_data(data["UserData"])
    # moto adds the template's own tags to its data.
    data["TagSpecifications"] = [spec for spec in data.get("TagSpecifications", []) if spec["ResourceType"] != "launch-template"]
    self.versions_made = getattr(self, "versions_made", 0) + 1
    self.versions.append(LaunchTemplateVersion(self, self.versions_made, data, description))
    return self.versions[-1]


@patch(LaunchTemplate)
def get_version(_, self, number):
    number = {"$Latest": self.latest_version_number, "$Default": self.default_version_number}.get(number, number)
    for version in self.versions:
        if str(version.number) == str(number):
            return version
    raise InvalidLaunchTemplateVersionNotFound(template_id=self.id, version=number)


@patch(LaunchTemplate)
def default_version(_, self):
    return self.get_version("$Default")


@patch(LaunchTemplateBackend)
def delete_launch_template(moto, self, name, template_id):
    if name:
        self.get_launch_template_by_name(name)
    return moto(name, template_id)


def named_template(request):
    if name := request._get_param("LaunchTemplateName"):
        return request.ec2_backend.get_launch_template_by_name(name)
    return request.ec2_backend.get_launch_template(request._get_param("LaunchTemplateId"))


@patch(LaunchTemplates)
def create_launch_template_version(moto, self):
    if source := self._get_param("SourceVersion"):
        self.params["LaunchTemplateData"] = {**named_template(self).get_version(source).data, **self._get_param("LaunchTemplateData", {})}
    return moto()


@patch(LaunchTemplates)
def delete_launch_template_versions(_, self):
    template, deleted, kept = named_template(self), [], []
    for number in map(int, self._get_param("Versions", [])):
        item = {"LaunchTemplateId": template.id, "LaunchTemplateName": template.name, "VersionNumber": number}
        if number == template.default_version_number:
            kept.append({**item, "ResponseError": {"Code": "unexpectedError", "Message": "The default version cannot be deleted."}})
        elif all(version.number != number for version in template.versions):
            kept.append({**item, "ResponseError": {"Code": "launchTemplateVersionDoesNotExist", "Message": "The version does not exist."}})
        else:
            template.versions.remove(template.get_version(number))
            deleted.append(item)
    return ActionResult({"SuccessfullyDeletedLaunchTemplateVersions": deleted, "UnsuccessfullyDeletedLaunchTemplateVersions": kept})


def paged(moto, request, key, order):
    """moto cuts a list at 15, and gives no token for the rest."""
    start, size = int(request._get_param("NextToken") or 0), request._get_int_param("MaxResults", 200)
    request.params["MaxResults"] = 1 << 30
    items = order(moto().result[key])
    return ActionResult({key: items[start : start + size], "NextToken": str(start + size) if start + size < len(items) else None})


@patch(LaunchTemplates)
def describe_launch_templates(moto, self):
    return paged(moto, self, "LaunchTemplates", list)


@patch(LaunchTemplates)
def describe_launch_template_versions(moto, self):
    return paged(moto, self, "LaunchTemplateVersions", lambda versions: versions[::-1])
