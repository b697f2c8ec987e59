"""Test conditional writes against S3 stores that accept different ETag formats in If-Match."""

import pytest

from rfb_assets.errors import RfbError, TransientError
from tests.s3.machines import AUGUST, JULY, SEPTEMBER, publish_month

CATALOG_KEY = "_releases/catalogo.json"
IF_MATCH_BEHAVIORS = {
    "rejects quoted": lambda etag: '"no-match"' if etag.startswith('"') else f'"{etag}"',
    "rejects unquoted": lambda etag: etag if etag.startswith('"') else '"no-match"',
    "ignores unquoted": lambda etag: etag if etag.startswith('"') else None,
}


@pytest.fixture(params=IF_MATCH_BEHAVIORS)
def strict_client(bucket_client, request):
    bucket_client.server.rewrite_if_match = IF_MATCH_BEHAVIORS[request.param]
    return bucket_client


def test_later_syncs_update_catalog_and_manifest(machine_factory, strict_client):
    writer = machine_factory()
    writer.publish_and_push_month(AUGUST)
    writer.publish_and_push_month(SEPTEMBER)
    writer.publish_and_push_month(SEPTEMBER, revision=2)

    assert strict_client.read_release_labels() == ["2026-09 v2"] * 2
    assert (
        strict_client.get_object("raw/_manifestos/2026-09.json")
        == writer.data_paths.get_manifest_path(SEPTEMBER).read_bytes()
    )


def test_a_concurrent_write_is_merged_not_overwritten(machine_factory, strict_client):
    machine_a, machine_b = machine_factory("first"), machine_factory("second")
    machine_a.publish_and_push_month(JULY)
    publish_month(machine_a.data_paths, AUGUST)
    publish_month(machine_b.data_paths, SEPTEMBER)
    strict_client.server.add_hook("PUT", CATALOG_KEY, machine_b.push)

    machine_a.push()

    assert {release["mes_referencia"] for release in strict_client.read_json(CATALOG_KEY)["releases"]} == {
        JULY,
        AUGUST,
        SEPTEMBER,
    }


def test_error_names_if_match_when_store_rejects_every_etag(machine_factory, bucket_client):
    writer = machine_factory()
    writer.publish_and_push_month(AUGUST)
    bucket_client.server.rewrite_if_match = lambda _: '"no-match"'

    with pytest.raises(RfbError, match=r"catalogo\.json.*its ETag is still.*supports If-Match on PUT") as error:
        writer.publish_and_push_month(SEPTEMBER)
    assert not isinstance(error.value, TransientError)
    assert bucket_client.read_release_labels() == ["2026-08 v1"] * 2


def test_error_names_if_none_match_when_store_rejects_it(machine_factory, bucket_client):
    bucket_client.server.add_hook("PUT", CATALOG_KEY, lambda: (412, "PreconditionFailed"))
    with pytest.raises(RfbError, match=r"it does not exist.*supports If-None-Match on PUT"):
        machine_factory().publish_and_push_month(AUGUST)
