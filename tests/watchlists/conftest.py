import pytest

from rfb_assets.watchlists import notifier
from tests.s3.conftest import bucket_client, s3_server  # noqa: F401
from tests.support.notification_servers import run_smtp_server, run_webhook_server


@pytest.fixture(autouse=True)
def immediate_retries(monkeypatch):
    monkeypatch.setattr(notifier, "RETRY_WAIT_S", 0)
    monkeypatch.setattr("apprise.URLBase.throttle", lambda *_, **__: None)


@pytest.fixture
def mailbox():
    with run_smtp_server() as server:
        yield server


@pytest.fixture
def webhook():
    with run_webhook_server() as server:
        yield server
