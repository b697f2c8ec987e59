"""Status codes and file responses that the HTTP API and the explorer share."""

import tempfile
from collections.abc import Callable, Mapping
from http import HTTPStatus
from pathlib import Path

from starlette.background import BackgroundTask
from starlette.responses import FileResponse

from rfb_assets.queries.errors import Code

_STATUS_BY_CODE = {
    Code.TOO_LARGE: HTTPStatus.CONTENT_TOO_LARGE,
    Code.NOT_COMPUTED: HTTPStatus.CONFLICT,
    Code.UNAVAILABLE: HTTPStatus.SERVICE_UNAVAILABLE,
    Code.TIMEOUT: HTTPStatus.GATEWAY_TIMEOUT,
}


def get_http_status(code: Code) -> HTTPStatus:
    """Return the HTTP status for the error `code`. An invalid, unknown or ambiguous value is a 400."""
    return _STATUS_BY_CODE.get(code, HTTPStatus.BAD_REQUEST)


def create_download_response(
    file_name: str, write_file: Callable[[Path], object], headers: Mapping[str, str] | None = None
) -> FileResponse:
    """Call `write_file` with a temporary path, and return a response that streams that file as `file_name`.

    The file is removed after it is sent. If the client disconnects, the directory's finalizer removes it.
    """
    directory = tempfile.TemporaryDirectory(prefix="rfb-")
    try:
        write_file(path := Path(directory.name, "download" + Path(file_name).suffix))
    except BaseException:
        directory.cleanup()
        raise
    return FileResponse(path, headers=headers, filename=file_name, background=BackgroundTask(directory.cleanup))
