"""Keys for an S3 URL that has none, from the places where AWS's own tools look."""

import os
from contextlib import suppress

import urllib3
from minio.credentials.providers import AWSConfigProvider, EnvAWSProvider, IamAwsProvider, Provider

from rimscreen.core.problems import Problem


def find_keys(http: urllib3.PoolManager) -> Provider:
    """A role's keys are renewed as they expire. No service is asked unless the environment names it."""
    given = os.environ.get
    if given("AWS_ACCESS_KEY_ID"):
        return EnvAWSProvider()
    if given("AWS_WEB_IDENTITY_TOKEN_FILE"):
        return IamAwsProvider(custom_endpoint=given("AWS_ENDPOINT_URL_STS"), http_client=http)
    with suppress(ValueError):
        profile = AWSConfigProvider()
        profile.retrieve()
        return profile
    if given("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") or given("AWS_CONTAINER_CREDENTIALS_FULL_URI"):
        return IamAwsProvider(http_client=http)
    if instance := given("AWS_EC2_METADATA_SERVICE_ENDPOINT"):
        return IamAwsProvider(custom_endpoint=instance.rstrip("/"), http_client=http)
    raise Problem(
        "RIMSCREEN_S3_URL has no keys, and no AWS variable or profile gives any."
        " For an EC2 instance's role, set AWS_EC2_METADATA_SERVICE_ENDPOINT."
    )
