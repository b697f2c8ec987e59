"""A prefix of an S3-compatible bucket, with the same layout as the data directory."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rfb_assets.errors import RfbError, TransientError, is_certificate_error
from rfb_assets.s3.clients import MAX_PARALLEL_PARTS, S3Credentials, get_client
from rfb_assets.settings import Settings, strip_credentials

if TYPE_CHECKING:
    from boto3.s3.transfer import TransferConfig
    from mypy_boto3_s3 import S3Client

PART_BYTES = 64 << 20
# The S3 error codes returned when another client wrote (409) or deleted (404) the object during the request.
CONFLICT_CODES = {"ConditionalRequestConflict", "NoSuchKey"}
PROBE_PREFIX = "_sonda."
ACCESS_DENIED_STATUSES = {401, 403, 404}
# R2 returns this status for every unsigned request, and serves a public bucket at another URL.
INCONCLUSIVE_STATUS = 400
ADVICE_BY_STATUS = {
    400: "Check AWS_REGION, AWS_ENDPOINT_URL and AWS_SESSION_TOKEN.",
    403: "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and that they may list, read, write and delete there.",
    404: "Check the bucket's name and AWS_ENDPOINT_URL, or create the bucket.",
    501: "The store has to support conditional writes.",
}


class ObjectNotFoundError(TransientError):
    pass


@dataclass(frozen=True)
class ObjectSummary:
    size: int
    etag: str
    last_modified: datetime


@dataclass(frozen=True)
class ObjectMetadata:
    """The user metadata stored on each object. A multipart or encrypted object's ETag is not a content hash."""

    sha256: str
    mtime_ns: int

    @property
    def headers(self) -> dict[str, str]:
        return {"sha256": self.sha256, "mtime-ns": str(self.mtime_ns)}


@contextmanager
def open_bucket(url: str, settings: Settings) -> Iterator[Bucket]:
    """Yield the bucket at `url`, and translate boto3 exceptions in the context into `RfbError` or `TransientError`."""
    bucket_name, _, prefix = url.removeprefix("s3://").partition("/")
    if not (url.startswith("s3://") and bucket_name):
        raise RfbError(f"'{strip_credentials(url)}' is not a bucket. Write it as s3://bucket/prefix.")
    # boto3 is imported lazily, because the import is slow and most runs do not use S3.
    from boto3.exceptions import Boto3Error
    from botocore.exceptions import BotoCoreError, ClientError, ParamValidationError

    try:
        yield Bucket(S3Credentials.from_settings(settings), bucket_name, f"{prefix.strip('/')}/".lstrip("/"))
    except ParamValidationError as error:
        raise RfbError(f"'{strip_credentials(url)}' is not a valid bucket and prefix.") from error
    except (Boto3Error, BotoCoreError, ClientError) as error:
        # upload_file wraps the ClientError in another exception.
        client_error = error if isinstance(error, ClientError) else error.__context__
        if not isinstance(client_error, ClientError):
            if is_certificate_error(error):
                raise RfbError(f"The certificate of {url} is not trusted. Set AWS_CA_BUNDLE to its CA file.") from error
            raise TransientError(
                f"Cannot reach {url}: {strip_credentials(str(error))}. Check AWS_ENDPOINT_URL, or try again later."
            ) from error
        code, status = (
            client_error.response["Error"].get("Code"),
            client_error.response["ResponseMetadata"]["HTTPStatusCode"],
        )
        message = f"{url}: {client_error.operation_name} failed with {code} (HTTP {status})."
        if status in ADVICE_BY_STATUS and code != "RequestTimeout":
            raise RfbError(f"{message} {ADVICE_BY_STATUS[status]}") from error
        raise TransientError(f"{message} Try again later.") from error


def _unquote_etag(etag: str) -> str:
    return etag.strip('"')


def _build_transfer_config() -> TransferConfig:
    from boto3.s3.transfer import TransferConfig

    return TransferConfig(
        multipart_threshold=PART_BYTES, multipart_chunksize=PART_BYTES, max_concurrency=MAX_PARALLEL_PARTS
    )


@dataclass(frozen=True)
class Bucket:
    """A bucket and a prefix. Each key is relative to `prefix`, and equals the file's path in the data directory."""

    credentials: S3Credentials
    name: str
    prefix: str

    @cached_property
    def client(self) -> S3Client:
        return get_client(self.credentials)

    def get_url(self, key: str = "") -> str:
        return f"s3://{self.name}/{self.prefix}{key}"

    def list_objects(self, directory: str) -> dict[str, ObjectSummary]:
        pages = self.client.get_paginator("list_objects_v2").paginate(
            Bucket=self.name, Prefix=f"{self.prefix}{directory}/"
        )
        return {
            item["Key"].removeprefix(self.prefix): ObjectSummary(item["Size"], item["ETag"], item["LastModified"])
            for page in pages
            for item in page.get("Contents", [])
        }

    def head_object(self, key: str) -> tuple[ObjectSummary, ObjectMetadata | None]:
        """Return the summary and metadata of `key`. The metadata is None if another program wrote the object."""
        with self._translate_not_found(key):
            response = self.client.head_object(Bucket=self.name, Key=self.prefix + key)
        headers = {header.lower(): value for header, value in response["Metadata"].items()}
        sha256, mtime_ns = headers.get("sha256"), headers.get("mtime-ns", "")
        metadata = ObjectMetadata(sha256, int(mtime_ns)) if sha256 and mtime_ns.isdecimal() else None
        return ObjectSummary(response["ContentLength"], response["ETag"], response["LastModified"]), metadata

    def read_object(self, key: str) -> tuple[bytes, str] | None:
        """Return the content and ETag of the small object `key`, or None if it does not exist."""
        try:
            response = self.client.get_object(Bucket=self.name, Key=self.prefix + key)
        except self.client.exceptions.NoSuchKey:
            return None
        return response["Body"].read(), response["ETag"]

    def put_if_match(self, key: str, content: bytes, etag: str | None) -> bool:
        """Write `content` to `key` if its ETag is `etag` (None requires an absent object). Return True if written."""
        # Ceph RGW and DigitalOcean Spaces return a quoted ETag, but match only an unquoted one.
        conditions: list[dict[str, Any]] = (
            [{"IfMatch": f'"{_unquote_etag(etag)}"'}, {"IfMatch": _unquote_etag(etag)}]
            if etag
            else [{"IfNoneMatch": "*"}]
        )
        for condition in conditions:
            try:
                self.client.put_object(Bucket=self.name, Key=self.prefix + key, Body=content, **condition)
                return True
            except self.client.exceptions.ClientError as error:
                if (code := error.response["Error"].get("Code")) in CONFLICT_CODES:
                    return False
                if code != "PreconditionFailed":
                    raise
            # Check the ETag before retrying without quotes, because a strict store may ignore an unquoted If-Match
            # header as malformed.
            if not self._has_etag(key, etag):
                return False
        header, state = ("If-Match", f"its ETag is still {etag}") if etag else ("If-None-Match", "it does not exist")
        raise RfbError(
            f"The store rejected a PUT of {self.get_url(key)} with PreconditionFailed (HTTP 412), although {state}. "
            f"Sync requires a store that supports {header} on PUT."
        )

    def _has_etag(self, key: str, expected_etag: str | None) -> bool:
        """Return whether `key` has `expected_etag`. None matches an absent object."""
        if not (stored_object := self.read_object(key)):
            return expected_etag is None
        return expected_etag is not None and _unquote_etag(stored_object[1]) == _unquote_etag(expected_etag)

    def upload_file(self, path: Path, key: str, metadata: ObjectMetadata) -> None:
        extra_args = {"Metadata": metadata.headers}
        self.client.upload_file(str(path), self.name, self.prefix + key, extra_args, Config=_build_transfer_config())

    def download_file(self, key: str, path: Path) -> None:
        with self._translate_not_found(key), path.open("wb") as file:
            self.client.download_fileobj(self.name, self.prefix + key, file, Config=_build_transfer_config())

    def copy_object(self, source_key: str, target_key: str, metadata: ObjectMetadata | None) -> None:
        """Copy `source_key` to `target_key` server-side. A multipart copy does not inherit `metadata`."""
        copy_source: Any = {"Bucket": self.name, "Key": self.prefix + source_key}
        extra_args = {"Metadata": metadata.headers if metadata else {}, "MetadataDirective": "REPLACE"}
        with self._translate_not_found(source_key):
            self.client.copy(
                copy_source, self.name, self.prefix + target_key, extra_args, Config=_build_transfer_config()
            )

    def is_public(self, directory: str) -> bool | None:
        """Return whether an unsigned request can read a probe object in `directory`, or None if that is unknown."""
        key, unsigned_client = (
            f"{directory}{PROBE_PREFIX}{uuid.uuid4().hex}",
            get_client(self.credentials, signed=False),
        )
        self.client.put_object(Bucket=self.name, Key=self.prefix + key)
        try:
            unsigned_client.get_object(Bucket=self.name, Key=self.prefix + key)["Body"].close()
        except unsigned_client.exceptions.ClientError as error:
            if (status := error.response["ResponseMetadata"]["HTTPStatusCode"]) in ACCESS_DENIED_STATUSES:
                return False
            if status == INCONCLUSIVE_STATUS:
                return None
            raise
        finally:
            self.delete_object(key)
        return True

    def delete_object(self, key: str) -> None:
        # Send one request per object, because DeleteObjects requires a checksum header that some stores reject.
        self.client.delete_object(Bucket=self.name, Key=self.prefix + key)

    @contextmanager
    def _translate_not_found(self, key: str) -> Iterator[None]:
        try:
            yield
        except self.client.exceptions.ClientError as error:
            if error.response["ResponseMetadata"]["HTTPStatusCode"] in (404, 412):
                raise ObjectNotFoundError(
                    f"{self.get_url(key)} was deleted or replaced during the transfer. Try again."
                ) from error
            raise
