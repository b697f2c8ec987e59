"""Create boto3 clients that are configured for S3-compatible stores."""

from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import SecretStr

from rfb_assets.errors import RfbError
from rfb_assets.settings import Settings

if TYPE_CHECKING:
    from boto3 import Session
    from mypy_boto3_s3 import S3Client

MAX_PARALLEL_OBJECTS = 4
MAX_PARALLEL_PARTS = 4
MAX_REQUEST_ATTEMPTS = 5
# Tigris does not support path-style addressing, which is boto3's default for any store but AWS.
VIRTUAL_HOSTED_DOMAINS = (".storage.dev", ".tigris.dev")


@dataclass(frozen=True)
class S3Credentials:
    """The S3 connection settings. boto3 resolves each None field from its profiles, roles and defaults."""

    key_id: SecretStr | None
    secret_key: SecretStr | None
    token: SecretStr | None
    profile: str | None
    region: str | None
    endpoint: str | None
    addressing_style: Literal["path", "virtual"] | None

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        return cls(
            settings.aws_access_key_id,
            settings.aws_secret_access_key,
            settings.aws_session_token,
            settings.aws_profile,
            settings.aws_region or settings.aws_default_region,
            settings.aws_endpoint_url_s3 or settings.aws_endpoint_url,
            settings.aws_s3_addressing_style,
        )


def check_credentials(settings: Settings) -> None:
    _get_session(S3Credentials.from_settings(settings))


@cache
def _get_session(credentials: S3Credentials) -> Session:
    import boto3
    from botocore.exceptions import BotoCoreError

    key_id, secret_key, token = (
        secret and secret.get_secret_value()
        for secret in (credentials.key_id, credentials.secret_key, credentials.token)
    )
    if bool(key_id) != bool(secret_key):
        missing_setting = "AWS_SECRET_ACCESS_KEY" if key_id else "AWS_ACCESS_KEY_ID"
        raise RfbError(f"S3 needs {missing_setting}, which is not set. Set it in the environment or in .env.")
    try:
        session = boto3.Session(
            key_id or None, secret_key or None, token or None, credentials.region, profile_name=credentials.profile
        )
        resolved_credentials = session.get_credentials()
    except BotoCoreError as error:
        raise RfbError(f"The credentials for S3 cannot be used: {error}.") from error
    if not resolved_credentials:
        raise RfbError("S3 needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or an IAM role.")
    return session


@cache
def get_client(credentials: S3Credentials, *, signed: bool = True) -> S3Client:
    from botocore import UNSIGNED
    from botocore.config import Config

    session = _get_session(credentials)
    region = session.region_name or "us-east-1"
    try:
        # An AWS profile may also set the endpoint URL, so boto3 resolves the endpoint.
        host = (
            urlsplit(session.client("s3", region, endpoint_url=credentials.endpoint).meta.endpoint_url).hostname or ""
        )
    except ValueError:
        raise RfbError("AWS_ENDPOINT_URL must be an http(s):// URL, and AWS_REGION a region name.") from None
    is_aws = host.endswith(".amazonaws.com")
    addressing_style = credentials.addressing_style or ("virtual" if host.endswith(VIRTUAL_HOSTED_DOMAINS) else None)
    config = Config(
        signature_version=None if signed else UNSIGNED,
        s3={"addressing_style": addressing_style} if addressing_style else None,
        retries={"mode": "standard", "total_max_attempts": MAX_REQUEST_ATTEMPTS},
        connect_timeout=10,
        max_pool_connections=MAX_PARALLEL_OBJECTS * MAX_PARALLEL_PARTS,
        # Several S3-compatible stores reject the checksum headers that boto3 adds by default.
        request_checksum_calculation="when_supported" if is_aws else "when_required",
        response_checksum_validation="when_required",
    )
    client = session.client("s3", region, endpoint_url=credentials.endpoint, config=config)
    client.meta.events.register("before-parameter-build.s3.UploadPartCopy", _remove_copy_condition)
    return client


def _remove_copy_condition(params: dict[str, Any], **_: object) -> None:
    """Remove CopySourceIfMatch from `params`. R2 does not support it, and the copied objects are immutable."""
    params.pop("CopySourceIfMatch", None)
