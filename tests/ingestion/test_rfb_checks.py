"""Test that a malformed record is rejected individually, and that an invalid month is blocked."""

from codecs import BOM_UTF8

import pytest

from rfb_assets.storage.catalog import Catalog
from rfb_assets.storage.manifest import Manifest
from rfb_assets.storage.releases import roll_back_catalog
from tests.conftest import FIRST_MONTH as MONTH
from tests.s3.machines import publish_labeled_release
from tests.support.ingest import get_check_result, ingest_rfb, read_rows
from tests.support.pipeline import rewrite_zip


def release_simples(environment, month, **overrides):
    assert ingest_rfb(environment, month, "simples", **overrides)["simples"].passed
    manifest = Manifest.read(environment.data_paths, month)
    publish_labeled_release(environment.data_paths, manifest, manifest.entities["simples"].listing_fingerprint)


def write_simples_zip(environment, month, row_count):
    lines = "".join(f'"{root:08}";"S";"";"";"N";"";""\n' for root in range(row_count))
    rewrite_zip(environment.rfb / month / "Simples.zip", lambda _: lines.encode())


def run_shrinkage_check(environment, month, **overrides):
    return get_check_result(ingest_rfb(environment, month, "simples", **overrides)["simples"], "shrinkage")


@pytest.mark.parametrize(("entity", "zip_name"), [("cnaes", "Cnaes.zip"), ("empresas", "Empresas0.zip")])
def test_byte_order_mark_is_ignored(environment, entity, zip_name):
    columns = "* exclude (_ingerido_em)"
    expected_rows = read_rows(ingest_rfb(environment, MONTH, entity)[entity].directory, columns)
    rewrite_zip(environment.rfb / MONTH / zip_name, lambda content: BOM_UTF8 + content)
    ingestion_result = ingest_rfb(environment, MONTH, entity)[entity]
    assert (ingestion_result.passed, ingestion_result.is_reused, ingestion_result.rejected_count) == (True, False, 0)
    assert read_rows(ingestion_result.directory, columns) == expected_rows


def test_one_malformed_record_in_a_small_table_is_rejected_and_reported(environment):
    rewrite_zip(environment.rfb / MONTH / "Paises.zip", lambda content: b'"998";"A"\n"999";"B";"C"\n' + content)
    ingestion_result = ingest_rfb(environment, MONTH, "paises")["paises"]
    result = get_check_result(ingestion_result, "reject_rate")
    assert (ingestion_result.passed, result.status, result.failure_count) == (True, "warn", 1)
    assert result.sample == [{"arquivo": "Paises.zip", "posicao": 2, "motivo": "3 fields where 2 are expected"}]
    assert "record 2 of Paises.zip" in result.message
    strict_settings = environment.load_settings(rfb_max_taxa_rejeito=0)
    assert not ingest_rfb(environment, MONTH, "paises", settings=strict_settings)["paises"].passed


def test_utf8_zip_is_blocked_but_one_utf8_sequence_is_allowed(environment):
    path = environment.rfb / MONTH / "Naturezas.zip"
    rewrite_zip(path, lambda content: content.decode("latin-1").encode())
    result = get_check_result(ingest_rfb(environment, MONTH, "naturezas")["naturezas"], "encoding")
    assert result.is_blocking_failure and "Naturezas.zip is UTF-8" in result.message
    rewrite_zip(path, lambda _: '"2135";"Empresário"\n'.encode())
    assert read_rows(ingest_rfb(environment, MONTH, "naturezas")["naturezas"].directory, "descricao") == [
        ("EmpresÃ¡rio",)
    ]


def test_empty_shard_makes_a_month_incomplete_and_never_replaces_a_complete_one(environment):
    ingest_rfb(environment, MONTH.add_months(1))
    for month in (MONTH, MONTH.add_months(1)):
        rewrite_zip(environment.rfb / month / "Estabelecimentos0.zip", lambda _: b"")
        result = get_check_result(ingest_rfb(environment, month)["estabelecimentos"], "row_count")
        assert result.is_blocking_failure and "Estabelecimentos0.zip" in result.message

    assert ingest_rfb(environment, MONTH, allow_incomplete=True)["estabelecimentos"].passed
    assert not Manifest.read(environment.data_paths, MONTH).is_complete
    assert not ingest_rfb(environment, MONTH.add_months(1), allow_incomplete=True)["estabelecimentos"].passed


def test_truncated_republication_is_compared_with_the_release_of_the_same_month(environment):
    write_simples_zip(environment, MONTH, 1000), release_simples(environment, MONTH)
    write_simples_zip(environment, MONTH, 960)
    assert run_shrinkage_check(environment, MONTH).status == "warn"
    # 930 rows is within 5% of the last ingestion (960 rows), but not of the release (1,000 rows).
    write_simples_zip(environment, MONTH, 930)
    result = run_shrinkage_check(environment, MONTH)
    assert (result.is_blocking_failure, result.failure_count) == (True, 70)
    assert "the release of 2026-06" in result.message


def test_truncated_lookup_table_is_blocked_too(environment):
    ingest_rfb(environment, MONTH, "cnaes")
    rewrite_zip(
        environment.rfb / MONTH.add_months(1) / "Cnaes.zip", lambda content: content.splitlines(keepends=True)[0]
    )
    assert get_check_result(
        ingest_rfb(environment, MONTH.add_months(1), "cnaes")["cnaes"], "shrinkage"
    ).is_blocking_failure


@pytest.mark.parametrize("oversized_month", [MONTH, MONTH.add_months(1)], ids=["a republication", "a month"])
def test_rolled_back_release_is_not_a_baseline(environment, oversized_month):
    write_simples_zip(environment, MONTH, 1000), release_simples(environment, MONTH)
    write_simples_zip(environment, oversized_month, 2000), release_simples(environment, oversized_month)
    roll_back_catalog(environment.data_paths)
    assert len(Catalog.read(environment.data_paths).get_rolled_back_releases(oversized_month)) == 1

    write_simples_zip(environment, MONTH.add_months(2), 1010)
    assert run_shrinkage_check(environment, MONTH.add_months(2)).status == "pass"
    write_simples_zip(environment, MONTH.add_months(2), 900)
    assert run_shrinkage_check(environment, MONTH.add_months(2)).failure_count == 100


def test_month_released_with_allow_shrink_can_be_rebuilt(environment):
    write_simples_zip(environment, MONTH, 1000), release_simples(environment, MONTH)
    write_simples_zip(environment, MONTH.add_months(1), 500)
    release_simples(environment, MONTH.add_months(1), allow_shrink=True)
    assert run_shrinkage_check(environment, MONTH.add_months(1)).status == "warn"
