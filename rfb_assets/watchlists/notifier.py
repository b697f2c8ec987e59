"""Notification URLs, and the calls to Apprise. No function here logs a URL, or includes one in an error."""

import logging
import re
import uuid
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field
from pydantic_settings import DotEnvSettingsSource, EnvSettingsSource

from rfb_assets.errors import RfbError
from rfb_assets.settings import Settings
from rfb_assets.storage.documents import StoredDocument
from rfb_assets.storage.files import atomic_write
from rfb_assets.storage.paths import DataPaths, make_private
from rfb_assets.watchlists.documents import NotificationTarget

if TYPE_CHECKING:
    from apprise import NotifyBase

VARIABLE_REFERENCE = re.compile(r"env:([A-Za-z_][A-Za-z0-9_]*)")
RETRY_COUNT, RETRY_WAIT_S = 2, 2.0
# Mail servers commonly reject 20 MB, and base64 adds a third to an attachment.
MAX_ATTACHMENT_BYTES = 10 * 10**6


class NotificationSecrets(StoredDocument):
    """The notification URLs of one watchlist, by secret id, in an owner-only file that is never synced."""

    urls: dict[str, str] = Field(default={}, repr=False)

    @classmethod
    def read(cls, data_paths: DataPaths, name: str) -> NotificationSecrets:
        try:
            return cls.load(data_paths.secrets_directory / f"{name}.json") or cls()
        except RfbError as error:
            message = str(error)
        raise RfbError(message)  # outside the handler, because a validation error quotes the file's content

    def write(self, data_paths: DataPaths, name: str) -> None:
        make_private(data_paths.secrets_directory)
        with atomic_write(data_paths.secrets_directory / f"{name}.json") as temporary_path:
            temporary_path.touch(0o600)
            temporary_path.write_text(self.model_dump_json(), encoding="utf-8")


def build_targets(
    references: Sequence[str], previous_targets: Sequence[NotificationTarget], secrets: NotificationSecrets
) -> list[NotificationTarget]:
    """Return a target for each URL or `env:VARIABLE` in `references`, and add the new URLs to `secrets`.

    An unchanged target keeps its number. A new one takes the number of a dropped one, and so its pending deliveries.
    """
    references = list(dict.fromkeys(reference.strip() for reference in references))
    previous = {
        f"env:{target.variable}" if target.variable else secrets.urls.get(str(target.secret_id)): target
        for target in previous_targets
    }
    kept_numbers = {previous[reference].number for reference in references if reference in previous}
    free_numbers = (number for number in count(1) if number not in kept_numbers)
    targets = []
    for position, reference in enumerate(references, 1):
        target = previous.get(reference) or NotificationTarget(number=next(free_numbers))
        if variable := VARIABLE_REFERENCE.fullmatch(reference):
            target.variable = variable[1]
        elif not target.secret_id:
            target.scheme, target.secret_id = reference.partition("://")[0], uuid.uuid4().hex
            secrets.urls[target.secret_id] = reference
        try:
            # A variable may be set only on the machine that runs the pipeline.
            if not target.variable or _read_variable(target.variable):
                open_service(target, secrets)
        except RfbError as error:
            raise RfbError(f"--notify number {position}: {error}") from None
        targets.append(target)
    return targets


def _read_variable(name: str) -> str | None:
    return {**DotEnvSettingsSource(Settings).env_vars, **EnvSettingsSource(Settings).env_vars}.get(name.lower())


def open_service(target: NotificationTarget, secrets: NotificationSecrets) -> NotifyBase:
    """Return the Apprise service of `target`, without connecting to it."""
    import apprise  # imported lazily, because the import takes longer than most commands

    # Apprise logs hosts, recipients and response bodies, and urllib3 logs request paths, which hold webhook tokens.
    logging.getLogger("apprise").propagate = False
    logging.getLogger("urllib3").setLevel(logging.ERROR)
    if not (url := _read_variable(target.variable) if target.variable else secrets.urls.get(str(target.secret_id))):
        raise RfbError(
            f"The variable {target.variable} is not set, in the environment or in .env."
            if target.variable
            else "The URL is stored only on the machine that added the watchlist. Use --notify env:VARIABLE instead."
        )
    if not (service := apprise.Apprise.instantiate(url, apprise.AppriseAsset(app_id="rfb-assets"))):
        raise RfbError(
            "Expected an Apprise URL, such as mailtos://user:password@example.com or jsons://example.com/path, "
            "or env:VARIABLE. The value is not shown, because it may be a secret."
        )
    recipient_count = len(service) + len(getattr(service, "cc", ())) + len(getattr(service, "bcc", ()))
    if recipient_count > 1:
        raise RfbError(
            f"Expected one recipient in the URL, got {recipient_count}. "
            "Repeat --notify for each, so that a retry for one recipient does not repeat the message to the others."
        )
    return service


def send_message(service: NotifyBase, title: str, body: str, attachment: tuple[Path, str] | None) -> None:
    """Send a plain-text message, or raise `RfbError`. `attachment` is a file's path and the name to send it under."""
    import apprise
    from apprise.attachment.file import AttachFile

    file = None
    if attachment and service.attachment_support:
        path, name = attachment
        if path.stat().st_size <= MAX_ATTACHMENT_BYTES:
            file = AttachFile(str(path), name=name)  # type: ignore[no-untyped-call]
        else:
            body += f"\nThe spreadsheet is not attached, because it exceeds {MAX_ATTACHMENT_BYTES // 10**6} MB."
    service.retry, service.wait = RETRY_COUNT, RETRY_WAIT_S
    with apprise.Apprise(service).notify(body, title, body_format=apprise.NotifyFormat.TEXT, attach=file) as result:
        if result:
            return
        # Only a status code is taken from Apprise's log, whose text may quote the URL.
        status = re.search(r"error=([1-5][0-9]{2})\b", " ".join(entry.message for entry in result.logs()))
    cause = f"responded with HTTP {status[1]}" if status else "could not be reached, or rejected the login or message"
    raise RfbError(f"The service {cause}.")
