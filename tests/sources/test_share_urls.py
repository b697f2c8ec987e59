"""Test that the two URLs of a Nextcloud public share are treated as the same source."""

import pytest

from rfb_assets.errors import TransientError
from rfb_assets.pipeline.scheduler import Scheduler
from rfb_assets.settings import Settings
from rfb_assets.sources import open_rfb_source
from tests.sources.support import KIB, LARGE_ZIP, download_month, list_requested_ranges, open_source, publish_files
from tests.support.ingest import get_file_identities, ingest_rfb
from tests.support.releases import publish_test_release
from tests.support.servers import LEGACY_SHARE_PATH, SHARE_PATH, StubResponse, run_webdav_server


def to_legacy_url(url):
    return url.replace(SHARE_PATH, LEGACY_SHARE_PATH).replace("://", "://TestToken:@")


def test_default_url_has_the_token_in_its_path():
    expected_url = "https://arquivos.receitafederal.gov.br/public.php/dav/files/YggdBLfdninEJX9/"
    assert Settings.model_fields["rfb_origem"].default == expected_url


def test_partial_download_from_the_legacy_url_resumes_at_the_current_url(
    share_directory, url, fault_config, cache_directory
):
    contents = publish_files(share_directory, {LARGE_ZIP: 256 * KIB})
    fault_config.intercept = lambda _: StubResponse(500) if len(fault_config.downloads) > 2 else None
    with pytest.raises(TransientError):
        download_month(open_source(to_legacy_url(url), rfb_conexoes=1), cache_directory)
    fault_config.intercept = None
    fault_config.requests.clear()

    assert download_month(open_source(url), cache_directory) == contents

    assert min(list_requested_ranges(fault_config))[0] == 128 * KIB
    assert all(
        request.path.startswith(SHARE_PATH) and "authorization" not in request.headers
        for request in fault_config.requests
    )


def test_month_released_from_the_legacy_url_is_not_downloaded_or_rebuilt(environment, fault_config):
    month = environment.months[-1].month
    with run_webdav_server(environment.rfb, fault_config) as url:
        ingest_rfb(environment, month, settings=environment.load_settings(rfb_origem=to_legacy_url(url)))
        publish_test_release(environment.data_paths, month)
        expected_files = get_file_identities(environment.data_paths.raw)
        fault_config.requests.clear()
        settings = environment.load_settings(rfb_origem=url, rfb_espera_s=0)
        source = open_rfb_source(settings)

        decisions = Scheduler(source, environment.data_paths, settings).evaluate_months(source.list_months())
        ingest_rfb(environment, month, settings=settings)

    assert [(decision.month, decision.is_pending) for decision in decisions] == [(month, False)]
    assert fault_config.requests and not fault_config.downloads
    assert get_file_identities(environment.data_paths.raw) == expected_files
