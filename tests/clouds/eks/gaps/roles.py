"""IAM: an error of AWS's where moto crashes."""

from moto.iam.exceptions import NotFoundException
from moto.iam.models import IAMBackend

from patching import patch


@patch(IAMBackend)
def remove_role_from_instance_profile(moto, self, profile_name, role_name):
    if self.get_role(role_name) not in self.get_instance_profile(profile_name).roles:
        raise NotFoundException(f"The role with name {role_name} cannot be found in instance profile {profile_name}.")
    moto(profile_name, role_name)
