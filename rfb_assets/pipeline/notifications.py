"""The webhook notification of a failed run."""

import logging

from rfb_assets.errors import RfbError
from rfb_assets.month import Month
from rfb_assets.settings import Settings

log = logging.getLogger(__name__)

TIMEOUT_S = 10


def report_failure(settings: Settings, month: Month, run_id: str, error_message: str) -> None:
    """POST `error_message` to RFB_WEBHOOK_URL, if it is set. A failed request is logged and never raised."""
    if not settings.rfb_webhook_url:
        return
    import httpx

    from rfb_assets.sources.tls import create_tls_context

    # Slack, Mattermost and Google Chat all display the `text` field.
    payload = {"text": f"rfb-assets: the run of {month} failed. {error_message}", "month": month, "run_id": run_id}
    # The URL is a secret, and httpx logs every request URL at INFO level.
    logging.getLogger("httpx").setLevel(logging.WARNING)
    try:
        url = settings.rfb_webhook_url.get_secret_value()
        response = httpx.post(url, json=payload, timeout=TIMEOUT_S, verify=create_tls_context())
    except RfbError as error:
        log.warning("RFB_WEBHOOK_URL was not called. %s", error)
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:  # ValueError: an unsupported proxy scheme
        log.warning("RFB_WEBHOOK_URL could not be reached (%s).", type(error).__name__)
    else:
        if not response.is_success:
            log.warning("RFB_WEBHOOK_URL: expected a 2xx status, got HTTP %d.", response.status_code)
