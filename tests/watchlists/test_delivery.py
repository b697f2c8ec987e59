import base64
import logging
import stat

import pytest

from rfb_assets.errors import RfbError
from rfb_assets.queries.requests import ChangesRequest
from rfb_assets.s3.push import push_data_directory
from rfb_assets.settings import Settings
from rfb_assets.storage.files import list_files
from rfb_assets.storage.releases import roll_back_catalog
from rfb_assets.watchlists import delivery, notifier
from rfb_assets.watchlists.alerts import find_alert_errors, update_alerts
from rfb_assets.watchlists.delivery import deliver_alerts, send_alert
from rfb_assets.watchlists.documents import Alert
from rfb_assets.watchlists.editing import remove_watchlist, save_watchlist
from rfb_assets.watchlists.store import WatchlistStore
from tests.support.notification_servers import SECRET
from tests.support.releases import publish_test_release

REQUEST = ChangesRequest.parse(cnpjs=["00000000000191"])


@pytest.fixture
def store(tmp_path):
    return WatchlistStore(Settings.load(raiz_dados=str(tmp_path / "dados"), rfb_max_tentativas=2))


@pytest.fixture
def store_factory(bucket_client, tmp_path):
    """Return a factory of stores that have separate local directories and share a bucket."""
    values = bucket_client.credential_settings | {"raiz_dados": bucket_client.url}
    return lambda name: WatchlistStore(Settings.load(**values, raiz_dados_local=tmp_path / name))


def send_example(store, attachment=None, key="exemplo"):
    alert = Alert(key=key, title="Título", body="A <b>& B</b>")
    send_alert(store, store.require_watchlist("lista"), alert, attachment)


def test_an_alert_reaches_each_target_once_with_its_attachment(store, mailbox, webhook, tmp_path):
    save_watchlist(store, "lista", REQUEST, [mailbox.url, webhook.url, webhook.url])
    (attachment := tmp_path / "ação.xlsx").write_bytes(b"content")
    send_example(store, attachment)
    send_example(store, attachment)
    update_alerts(store.settings)
    [message], [payload] = mailbox.messages, webhook.payloads
    [part] = message.iter_attachments()
    assert (message["Subject"], part.get_filename(), part.get_content()) == ("Título", "ação.xlsx", b"content")
    assert (message.get_body(["html"]), message.get_body().get_content().strip()) == (None, "A <b>& B</b>")
    assert (payload["message"], base64.b64decode(payload["attachments"][0]["base64"])) == ("A <b>& B</b>", b"content")
    assert find_alert_errors(store) == []


def test_a_spreadsheet_that_a_mail_server_would_reject_is_not_attached(store, mailbox, tmp_path, monkeypatch):
    monkeypatch.setattr(notifier, "MAX_ATTACHMENT_BYTES", 3)
    save_watchlist(store, "lista", REQUEST, [mailbox.url])
    (attachment := tmp_path / "a.xlsx").write_bytes(b"content")
    send_example(store, attachment)
    assert not list(mailbox.messages[0].iter_attachments())
    assert "not attached" in mailbox.messages[0].get_body(["plain"]).get_content()


def test_a_brief_outage_is_retried_at_once(store, webhook):
    save_watchlist(store, "lista", REQUEST, [webhook.url])
    webhook.failure_statuses = [503, 503]
    send_example(store)
    assert (len(webhook.payloads), find_alert_errors(store)) == (1, [])


def test_only_the_failed_delivery_is_retried_up_to_the_attempt_limit(store, mailbox, webhook):
    watchlist = save_watchlist(store, "lista", REQUEST, [webhook.url, mailbox.url])
    webhook.failure_statuses = [500] * 6
    send_example(store)
    assert "#1 (json://...) failed on attempt 1. The service responded with HTTP 500" in find_alert_errors(store)[0]
    update_alerts(store.settings)
    update_alerts(store.settings)
    assert (webhook.failure_statuses, webhook.payloads) == ([], [])
    deliver_alerts(store, watchlist, force=True)
    assert (len(webhook.payloads), len(mailbox.messages), find_alert_errors(store)) == (1, 1, [])


def test_a_corrected_url_gets_the_failed_delivery(store, mailbox, webhook):
    save_watchlist(store, "lista", REQUEST, [mailbox.url.replace(SECRET, "errada"), webhook.url])
    send_example(store)
    assert (mailbox.messages, len(find_alert_errors(store))) == ([], 1)
    save_watchlist(store, "lista", REQUEST, [webhook.url, mailbox.url], replace=True)
    update_alerts(store.settings)
    assert (len(mailbox.messages), len(webhook.payloads)) == (1, 1)
    assert "errada" not in (store.settings.data_paths.secrets_directory / "lista.json").read_text()


def test_an_interrupted_delivery_is_reported_and_not_repeated(store, webhook, monkeypatch):
    def send_and_interrupt(*arguments):
        notifier.send_message(*arguments)
        raise KeyboardInterrupt

    watchlist = save_watchlist(store, "lista", REQUEST, [webhook.url])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(delivery, "send_message", send_and_interrupt)
        send_example(store)
    update_alerts(store.settings)
    assert len(webhook.payloads) == 1
    assert "may not have arrived" in find_alert_errors(store)[0]
    delivery.dismiss_deliveries(store, watchlist)
    assert find_alert_errors(store) == []


def test_rolling_back_a_republication_restores_the_first_alert_and_its_spreadsheet(store, webhook, tmp_path):
    data_paths, watchlist = store.settings.data_paths, save_watchlist(store, "lista", REQUEST, [webhook.url])
    report_path = data_paths.get_alert_reports_directory("lista") / "2026-07.xlsx"
    for build in ("first", "second"):
        release = publish_test_release(data_paths, "2026-07", build)
        (attachment := tmp_path / "a.xlsx").write_text(build)
        alert = Alert(key=build, title=build, body="-", month="2026-07", release_id=release.id)
        send_alert(store, watchlist, alert, attachment)
        update_alerts(store.settings)
        assert report_path.read_text() == build
    report_path.write_text("annotated")
    update_alerts(store.settings)
    assert report_path.read_text() == "annotated"

    roll_back_catalog(data_paths, None)
    assert [alert.key for _, alert in update_alerts(store.settings)] == ["second"]
    assert report_path.read_text() == "first"
    assert len(webhook.payloads) == 3 and "Disregard the alert 'second'" in webhook.payloads[2]["message"]


def test_a_url_is_stored_only_in_a_private_file_and_is_never_logged(store, mailbox, webhook, caplog):
    caplog.set_level(logging.DEBUG)
    logging.getLogger("mail.log").setLevel(logging.ERROR)  # the test's own SMTP server
    save_watchlist(store, "lista", REQUEST, [mailbox.url, webhook.url])
    webhook.failure_statuses, mailbox.is_available = [403] * 3, False
    send_example(store)
    error_messages = find_alert_errors(store)
    assert len(error_messages) == 2
    product_log = [record.getMessage() for record in caplog.records if not record.name.startswith("apprise")]
    assert SECRET not in str(product_log) + str(error_messages)
    assert not logging.getLogger("apprise").propagate
    [path] = [path for path in list_files(store.settings.data_paths.root) if SECRET.encode() in path.read_bytes()]
    assert (stat.S_IMODE(path.stat().st_mode), stat.S_IMODE(path.parent.stat().st_mode)) == (0o600, 0o700)
    remove_watchlist(store, "lista")
    assert SECRET not in path.read_text()


@pytest.mark.parametrize(
    ("url", "message"),
    [
        (f"nada://{SECRET}", "Expected an Apprise URL"),
        (SECRET, "Expected an Apprise URL"),
        ("", "--notify number 1"),
        (f"mailto://a:{SECRET}@127.0.0.1?from=a@example.com&to=b@example.com,c@example.com", "one recipient"),
    ],
)
def test_an_invalid_url_is_rejected_without_quoting_it(store, url, message):
    with pytest.raises(RfbError, match=message) as raised:
        save_watchlist(store, "lista", REQUEST, [url])
    assert SECRET not in str(raised.value)
    assert store.list_watchlists() == []


@pytest.mark.parametrize("name", ["../fora", "Lista", "", "nul", "a/b", "ação"])
def test_a_name_that_is_not_a_portable_directory_is_rejected(store, name):
    with pytest.raises(RfbError, match="NAME: expected"):
        save_watchlist(store, name, REQUEST)


def test_machines_that_share_a_bucket_send_an_alert_once(store_factory, bucket_client, webhook, mailbox, monkeypatch):
    first, second = store_factory("a"), store_factory("b")
    monkeypatch.setenv("URL_DO_ALERTA", webhook.url)
    save_watchlist(first, "lista", REQUEST, ["env:URL_DO_ALERTA", mailbox.url])
    update_alerts(second.settings)
    # The first machine sends the alert between the second machine's read and its conditional write.
    bucket_client.server.add_hook("PUT", "entregas/exemplo.1.json", lambda: send_example(first))
    send_example(second)
    for machine_store in (first, second, store_factory("new")):
        update_alerts(machine_store.settings)
        assert find_alert_errors(machine_store) == []
    assert (len(webhook.payloads), len(mailbox.messages)) == (1, 1)
    assert not any(SECRET.encode() in content for content in bucket_client.read_contents().values())

    remove_watchlist(second, "lista")
    update_alerts(first.settings)
    assert first.list_watchlists() == []


def test_a_machine_without_the_url_leaves_the_delivery_to_the_one_that_has_it(store_factory, mailbox):
    first, second = store_factory("a"), store_factory("b")
    save_watchlist(first, "lista", REQUEST, [mailbox.url])
    update_alerts(second.settings)
    send_example(second)
    assert "stored only on the machine that added" in find_alert_errors(second)[0]
    update_alerts(first.settings)
    assert len(mailbox.messages) == 1


@pytest.mark.parametrize("is_public", [False, True])
def test_a_sync_uploads_watchlists_only_to_a_private_prefix(store, bucket_client, is_public):
    save_watchlist(store, "lista", REQUEST)
    if is_public:
        bucket_client.client.put_bucket_policy(Bucket=bucket_client.bucket, Policy=PUBLIC_POLICY % bucket_client.bucket)
    settings = Settings.load(raiz_dados=store.settings.raiz_dados, **bucket_client.credential_settings)
    push_data_directory(settings.data_paths, settings, bucket_client.url)
    expected = set() if is_public else {"_listas/lista/lista.json", "_listas/lista/selecao.json"}
    assert bucket_client.list_keys("_listas") == expected


PUBLIC_POLICY = """{"Version": "2012-10-17", "Statement": [
    {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::%s/*"}]}"""
