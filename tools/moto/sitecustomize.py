"""Looks up an EC2 resource's tags by its ID. moto scans every tag of the account for each resource that it lists."""

from moto.ec2.models.core import TaggedEC2Resource


def get_tags(resource):
    tags = resource.ec2_backend.tags.get(resource.id, {})
    return [{"resource_id": resource.id, "key": key, "value": value} for key, value in tags.items()]


TaggedEC2Resource.get_tags = get_tags
