"""Send HTTP requests to one host, with credentials, same-origin redirects, and retries with backoff."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager

import httpx
import tenacity

from rfb_assets.errors import RfbError, TransientError, is_certificate_error
from rfb_assets.settings import strip_credentials
from rfb_assets.sources.policy import DownloadPolicy
from rfb_assets.sources.tls import create_tls_context

logger = logging.getLogger(__name__)

HEADERS = {
    "User-Agent": "rfb-assets (CNPJ open data pipeline)",
    # Compression would shift byte ranges and alter ETags.
    "Accept-Encoding": "identity",
    # Nextcloud with federation disabled rejects public-share requests that lack this header.
    "X-Requested-With": "XMLHttpRequest",
}
MAX_REDIRECTS = 5
OVERLOAD_STATUSES = {408, 429, 503, 504}
LOCKED_STATUS = 423  # Nextcloud returns this status while the file is being written.


class RetryableHttpError(Exception):
    """A request failed with a transient error."""


class ServerOverloadedError(RetryableHttpError):
    """A request timed out or got an overload status, so concurrency should be reduced."""

    def __init__(self, reason: str, retry_after_s: float = 0) -> None:
        super().__init__(reason)
        self.retry_after_s = retry_after_s


class HttpClientError(RfbError):
    """The server returned a 4xx status that is not retryable."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class HttpClient:
    def __init__(self, origin: str, setting_name: str, error_hint: str, policy: DownloadPolicy) -> None:
        try:
            parsed_url = httpx.URL(origin)
        except httpx.InvalidURL:
            # httpx's error message may contain part of the password.
            raise RfbError(f"{setting_name} is not a valid URL. Percent-encode any / ? or # in its password.") from None
        # httpx logs every URL, so the credentials are passed separately.
        self.url = parsed_url.copy_with(userinfo=b"")
        self.location = strip_credentials(origin)
        self.policy = policy
        self._auth = (parsed_url.username, parsed_url.password) if parsed_url.userinfo else None
        self._setting_name = setting_name
        self._error_hint = error_hint
        self._tls_context = create_tls_context()
        self._last_activity_time = -math.inf

    def open_session(self) -> httpx.Client:
        try:
            return httpx.Client(
                auth=self._auth,
                headers=HEADERS,
                verify=self._tls_context,
                timeout=httpx.Timeout(self.policy.read_timeout_s, connect=self.policy.connect_timeout_s),
                # Plain HTTP is allowed only on loopback, so it must not use a proxy.
                trust_env=self.url.scheme == "https",
            )
        except ValueError, httpx.InvalidURL:
            raise RfbError("HTTPS_PROXY and ALL_PROXY must be http://, https:// or socks5:// URLs.") from None

    @contextmanager
    def send_request(
        self,
        session: httpx.Client,
        method: str,
        url: httpx.URL,
        headers: Mapping[str, str] | None = None,
        content: str | None = None,
    ) -> Iterator[httpx.Response]:
        """Yield a streaming 2xx response from `url`. A network error during the read raises `RetryableHttpError`."""
        try:
            for _ in range(1 + MAX_REDIRECTS):
                request = session.build_request(method, url, headers=headers, content=content)
                with closing(session.send(request, stream=True)) as response:
                    self._last_activity_time = time.monotonic()
                    if response.next_request is None:
                        self._raise_for_status(response)
                        yield response
                        return
                    url = self._validate_redirect(response.next_request.url)
            raise RetryableHttpError(f"redirect loop: exceeded the limit of {MAX_REDIRECTS} redirects")
        except httpx.TimeoutException as error:
            raise ServerOverloadedError(f"{type(error).__name__}: the request to {self.url.host} timed out") from error
        except httpx.RequestError as error:
            if is_certificate_error(error):
                raise RfbError(
                    f"The certificate of {self.url.host} is not trusted: {error}. If your network inspects HTTPS, add "
                    "the proxy's CA certificate to the system trust store, or set SSL_CERT_FILE to its PEM file."
                ) from error
            raise RetryableHttpError(f"the connection failed or was reset: {error}") from error

    def iter_chunks(self, response: httpx.Response) -> Iterator[bytes]:
        for chunk in response.iter_raw():
            self._last_activity_time = time.monotonic()
            yield chunk

    def iter_bounded_chunks(self, response: httpx.Response, max_bytes: int, timeout_s: float) -> Iterator[bytes]:
        """Yield the body of `response`, and raise if it exceeds `max_bytes` or `timeout_s`."""
        deadline = time.monotonic() + timeout_s
        for chunk in self.iter_chunks(response):
            if response.num_bytes_downloaded > max_bytes:
                raise RfbError(
                    f"{self.location}: expected a response of at most {max_bytes:,} bytes, "
                    f"got at least {response.num_bytes_downloaded:,}. Check {self._setting_name}."
                )
            if time.monotonic() > deadline:
                raise RetryableHttpError(f"the response exceeded its timeout of {timeout_s:g} s")
            yield chunk

    def call_with_retries[T](
        self,
        function: Callable[[], T],
        operation: str,
        *,
        max_attempts: int | None = None,
        timeout_s: float = math.inf,
        sleep: Callable[[float], None] = time.sleep,
    ) -> T:
        """Call `function`, retrying on `RetryableHttpError` with exponential backoff.

        Raises `TransientError` after `max_attempts` or `timeout_s`. `operation` is the verb phrase in the message
        "Could not <operation>".
        """
        policy = self.policy
        backoff = tenacity.wait_random_exponential(2 * policy.initial_backoff_s, policy.max_backoff_s)

        def compute_delay(state: tenacity.RetryCallState) -> float:
            error = _get_last_error(state)
            retry_after_s = error.retry_after_s if isinstance(error, ServerOverloadedError) else 0
            return max(backoff(state), min(retry_after_s, policy.max_retry_after_s))

        def should_stop(state: tenacity.RetryCallState) -> bool:
            now = time.monotonic()
            return (
                state.attempt_number >= (max_attempts or policy.max_attempts_without_progress)
                or now + state.upcoming_sleep - state.start_time >= timeout_s
                or now - max(state.start_time, self._last_activity_time) >= policy.unreachable_timeout_s
            )

        def log_retry(state: tenacity.RetryCallState) -> None:
            logger.warning(
                "Could not %s: %s. Retrying in %.1f s.", operation, _get_last_error(state), state.upcoming_sleep
            )

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(RetryableHttpError),
            wait=compute_delay,
            stop=should_stop,
            sleep=sleep,
            before_sleep=log_retry,
        )
        try:
            return retrying(function)
        except tenacity.RetryError as error:
            last_attempt = error.last_attempt
            raise self.build_retries_exhausted_error(
                operation, f"{last_attempt.exception()} (attempt {last_attempt.attempt_number})"
            ) from last_attempt.exception()

    def build_retries_exhausted_error(self, operation: str, reason: str) -> TransientError:
        return TransientError(f"Could not {operation}: {reason}. {self._error_hint}")

    def _raise_for_status(self, response: httpx.Response) -> None:
        status = response.status_code
        status_text = f"returned {status} {httpx.codes.get_reason_phrase(status)}"
        if status in OVERLOAD_STATUSES:
            retry_after = response.headers.get("Retry-After", "")
            raise ServerOverloadedError(
                f"the server {status_text}", float(retry_after) if retry_after.isdecimal() else 0
            )
        if response.is_server_error or status == LOCKED_STATUS:
            raise RetryableHttpError(f"the server {status_text}")
        if not response.is_success:
            raise HttpClientError(
                f"{response.url.copy_with(query=None)} {status_text}. The URL may have changed: the files "
                f"may have moved, or need other credentials. Set {self._setting_name} to the current URL, "
                "or to a local directory.",
                status,
            )

    def _validate_redirect(self, redirect_url: httpx.URL) -> httpx.URL:
        if (redirect_url.scheme, redirect_url.netloc) != (self.url.scheme, self.url.netloc):
            raise RfbError(
                f"{self.location} redirects to another host, {redirect_url.scheme}://{redirect_url.netloc.decode()}, "
                f"which is never followed. If the URL has changed and you trust the new host, "
                f"set {self._setting_name} to the new URL."
            )
        return redirect_url.copy_with(userinfo=b"")


def _get_last_error(state: tenacity.RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None
