import csv
import hashlib
import io
import json
import os
import shutil
import zipfile
from collections import Counter
from datetime import date, timedelta

import pyarrow.parquet as pq
import pytest

from rfb_assets.errors import BlockingCheckError, TransientError
from rfb_assets.ingestion import converter, parquet_writer, zip_reader
from rfb_assets.ingestion.checks import evaluate_freshness
from rfb_assets.month import Month
from rfb_assets.source_schemas import RFB_ENTITIES
from rfb_assets.sources import open_rfb_source
from rfb_assets.storage.manifest import Manifest
from tests.conftest import FIRST_MONTH as MONTH
from tests.conftest import generate_environment
from tests.support.ingest import get_check_result, get_file_identities, ingest_rfb, read_rows
from tests.support.pipeline import rewrite_zip
from tests.support.servers import run_webdav_server


def iter_zip_records(environment, entity):
    for path in (environment.rfb / MONTH).glob(f"{entity.capitalize()}*.zip"):
        with zipfile.ZipFile(path) as archive:
            text = archive.read(archive.namelist()[0]).decode("latin-1").replace("\0", "")
        for row in csv.reader(io.StringIO(text, newline=""), delimiter=";"):
            yield (*(field or None for field in row), path.name)


def test_raw_contains_every_record_across_multiple_blocks_and_files(tmp_path, monkeypatch):
    monkeypatch.setattr(zip_reader, "MAX_CHUNK_BYTES", 5000)
    monkeypatch.setattr(converter, "MAX_BATCH_BYTES", 50_000)
    environment = generate_environment(tmp_path, months=1)
    results = ingest_rfb(environment, MONTH, settings=environment.load_settings(duckdb_threads=8))
    for name, entity in RFB_ENTITIES.items():
        actual_rows = read_rows(results[name].directory, ", ".join([*entity.columns, "_arquivo_origem"]))
        assert Counter(actual_rows) == Counter(iter_zip_records(environment, name))
    assert len(list(results["estabelecimentos"].directory.glob("Estabelecimentos0.*"))) > 3
    provenance = read_rows(results["simples"].directory, "_mes_referencia, _data_referencia")
    assert set(provenance) == {(MONTH, environment.months[0].extract_date)}


def test_bucket_is_computed_from_the_normalized_root(environment):
    buckets_by_root = {"7": 0, " 91234567 ": 9, "AB123456": 10, "": 10, "51234567": 5, "É1234567": 10, "/1234567": 10}
    buckets_by_root |= {
        "  ": 10,
        "712É4567": 7,
        "712É456": 0,
        '3123""567': 3,
        '312""567': 0,
        "812345678": 8,
        "6123456 ": 0,
    }
    lines = "".join(f'"{root}";"S";"";"";"N";"";""\n' for root in buckets_by_root)
    rewrite_zip(environment.rfb / MONTH / "Simples.zip", lambda _: lines.encode("latin-1"))
    directory = ingest_rfb(environment, MONTH, "simples")["simples"].directory
    assert dict(read_rows(directory, "coalesce(cnpj_raiz, ''), _fatia")) == {
        root.replace('""', '"'): bucket for root, bucket in buckets_by_root.items()
    }
    assert pq.read_metadata(next(directory.iterdir())).num_row_groups == len(set(buckets_by_root.values()))


def test_column_with_a_null_only_in_the_last_file_is_readable_across_files(environment, monkeypatch):
    monkeypatch.setattr(zip_reader, "MAX_CHUNK_BYTES", 1000)
    monkeypatch.setattr(converter, "MAX_BATCH_BYTES", 4000)
    monkeypatch.setattr(parquet_writer, "MAX_ROW_GROUP_SIZE", 50)
    options = {f"1{number:07}": None if number == 490 else "S" for number in range(500)}
    lines = "".join(f'"{root}";"{option or ""}";"";"";"N";"";""\n' for root, option in options.items())
    rewrite_zip(environment.rfb / MONTH / "Simples.zip", lambda _: lines.encode())
    directory = ingest_rfb(environment, MONTH, "simples")["simples"].directory
    files = [pq.ParquetFile(path) for path in sorted(directory.iterdir())]
    assert len(files) > 1
    assert files[0].metadata.row_group(0).num_rows == 50
    assert dict(read_rows(directory, "cnpj_raiz, opcao_simples")) == options
    assert (
        dict(zip(*pq.read_table(directory, columns=["cnpj_raiz", "opcao_simples"]).to_pydict().values(), strict=True))
        == options
    )


def test_rerun_converts_only_the_zip_that_changed(environment):
    directory = ingest_rfb(environment, MONTH)["empresas"].directory
    initial_identities = get_file_identities(directory)
    assert all(ingestion_result.is_reused for ingestion_result in ingest_rfb(environment, MONTH).values())
    os.utime(environment.rfb / MONTH / "Empresas1.zip", (1e9, 1e9))
    rewrite_zip(environment.rfb / MONTH / "Empresas3.zip", lambda data: data.replace(b"A", b"B"))
    results = ingest_rfb(environment, MONTH)
    assert [name for name, ingestion_result in results.items() if not ingestion_result.is_reused] == ["empresas"]
    assert {name.split(".")[0] for name, _ in get_file_identities(directory).items() ^ initial_identities.items()} == {
        "Empresas3"
    }
    assert len(read_rows(directory)) == environment.months[0].row_counts["empresas"]


@pytest.mark.parametrize(
    ("prefix", "method"),
    [(b"", zipfile.ZIP_DEFLATED), (b"a stub", zipfile.ZIP_DEFLATED), (b"", zipfile.ZIP_STORED)],
    ids=["deflated", "with a prefix", "stored"],
)
def test_manifest_and_file_names_have_the_sha256_of_the_entire_zip(environment, monkeypatch, prefix, method):
    monkeypatch.setattr(zip_reader, "READ_BYTES", 16)
    path = environment.rfb / MONTH / "Motivos.zip"
    path.write_bytes(prefix)
    with zipfile.ZipFile(path, "a", method) as archive:
        archive.writestr("MOTICSV", b'"01";"ONE"\n"02";"TWO"\n')
    sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
    directory = ingest_rfb(environment, MONTH, "motivos")["motivos"].directory
    assert Manifest.read(environment.data_paths, MONTH).entities["motivos"].files["Motivos.zip"].sha256 == sha256
    assert [file.name for file in directory.iterdir()] == [f"Motivos.{sha256[:12]}.000.parquet"]
    assert read_rows(directory, "descricao") == [("ONE",), ("TWO",)]


def test_zip_with_the_same_size_and_different_content_is_reconverted(environment):
    path = environment.rfb / MONTH / "Motivos.zip"
    for mtime, description in enumerate(["OLD", "NEW"], start=10**9):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("MOTICSV", f'"01";"{description}"\n')
        os.utime(path, (mtime, mtime))
        assert read_rows(ingest_rfb(environment, MONTH, "motivos")["motivos"].directory, "descricao") == [
            (description,)
        ]


def test_force_converts_again(environment):
    ingest_rfb(environment, MONTH, "cnaes")
    assert not ingest_rfb(environment, MONTH, "cnaes", force=True)["cnaes"].is_reused


def test_manifest_distinguishes_an_empty_zip_from_an_unprocessed_zip(environment):
    rewrite_zip(environment.rfb / MONTH / "Empresas4.zip", lambda _: b"")
    ingest_rfb(environment, MONTH, "empresas", allow_incomplete=True)
    entities = json.loads(environment.data_paths.get_manifest_path(MONTH).read_text())["entidades"]
    assert entities["empresas"]["arquivos"]["Empresas4.zip"]["estado"] == "vazio"
    assert entities["empresas"]["linhas"] == len(list(iter_zip_records(environment, "empresas")))
    assert "simples" not in entities


def test_excess_rejects_are_stored_and_the_existing_partition_is_preserved(environment):
    directory = ingest_rfb(environment, MONTH)["simples"].directory
    initial_identities = get_file_identities(directory)
    rewrite_zip(environment.rfb / MONTH / "Simples.zip", lambda data: data + b'"12345678";"S"\n' * 6)
    ingestion_result = ingest_rfb(environment, MONTH)["simples"]
    assert (
        not ingestion_result.passed
        and "RFB_MAX_TAXA_REJEITO" in get_check_result(ingestion_result, "reject_rate").message
    )
    assert get_file_identities(directory) == initial_identities
    assert read_rows(
        environment.data_paths.get_rejects_directory("simples", MONTH), "_arquivo_origem, posicao, texto, motivo"
    ) == [
        (
            "Simples.zip",
            environment.months[0].row_counts["simples"] + position,
            '"12345678";"S"',
            "2 fields where 7 are expected",
        )
        for position in range(1, 7)
    ]
    relaxed_result = ingest_rfb(environment, MONTH, settings=environment.load_settings(rfb_max_taxa_rejeito=0.5))[
        "simples"
    ]
    assert (
        relaxed_result.passed,
        relaxed_result.is_reused,
        get_check_result(relaxed_result, "reject_rate").status,
    ) == (
        True,
        True,
        "warn",
    )


def test_rejects_are_numbered_from_the_start_of_their_zip(environment, monkeypatch):
    monkeypatch.setattr(zip_reader, "MAX_CHUNK_BYTES", 500)
    monkeypatch.setattr(converter, "MAX_BATCH_BYTES", 3000)
    malformed_positions = [2, 3, 250, 617, 1000]
    lines = [
        f'"{position:08}"' + ';"N"' * (1 if position in malformed_positions else 6) + "\n"
        for position in range(1, 1001)
    ]
    rewrite_zip(environment.rfb / MONTH / "Simples.zip", lambda _: "".join(lines).encode())
    ingest_rfb(environment, MONTH, "simples", settings=environment.load_settings(duckdb_threads=4))
    rejects = environment.data_paths.get_rejects_directory("simples", MONTH)
    assert sorted(read_rows(rejects, "posicao, texto")) == [
        (position, f'"{position:08}";"N"') for position in malformed_positions
    ]
    assert len(list(rejects.iterdir())) > 2


def test_entity_with_no_rows_is_blocked(environment):
    rewrite_zip(environment.rfb / MONTH / "Motivos.zip", lambda _: b"")
    assert get_check_result(ingest_rfb(environment, MONTH, "motivos")["motivos"], "row_count").is_blocking_failure


def test_rows_lost_in_writing_are_blocked(environment, monkeypatch):
    write_rows = parquet_writer.write_rows
    monkeypatch.setattr(parquet_writer, "write_rows", lambda blocks, **kwargs: write_rows(blocks[1:], **kwargs))
    result = get_check_result(ingest_rfb(environment, MONTH, "cnaes")["cnaes"], "row_count")
    assert (
        result.is_blocking_failure
        and f"{environment.months[0].row_counts['cnaes']} records were read" in result.message
    )


def test_zips_with_different_extract_dates_are_blocked(environment):
    rewrite_zip(environment.rfb / MONTH / "Empresas7.zip", rename=lambda _: "K3241.K03200Y7.D60601.EMPRECSV")
    result = get_check_result(ingest_rfb(environment, MONTH)["cnaes"], "one_extract_date")
    assert result.is_blocking_failure and "Empresas7.zip (2026-06-01)" in result.message


def test_month_that_shrank_is_blocked_unless_the_run_allows_it(environment):
    ingest_rfb(environment, MONTH, "simples")
    later_month = MONTH.add_months(2)
    rewrite_zip(
        environment.rfb / later_month / "Simples.zip", lambda data: b"".join(data.splitlines(keepends=True)[:100])
    )
    assert get_check_result(ingest_rfb(environment, later_month, "simples")["simples"], "shrinkage").is_blocking_failure
    check_result = get_check_result(
        ingest_rfb(environment, later_month, "simples", allow_shrink=True)["simples"], "shrinkage"
    )
    assert (check_result.status, check_result.failure_count) == (
        "warn",
        environment.months[0].row_counts["simples"] - 100,
    )


@pytest.mark.parametrize(("days", "status"), [(34, "pass"), (36, "warn"), (66, "fail")])
def test_freshness_never_blocks(days, status):
    result = evaluate_freshness("raw/rfb/empresas", timedelta(days=days))
    assert (result.status, result.is_blocking_failure) == (status, False)


def test_incomplete_month_needs_the_override_and_never_replaces_a_complete_one(environment):
    ingest_rfb(environment, MONTH)
    for month in (MONTH, MONTH.add_months(1)):
        (environment.rfb / month / "Estabelecimentos9.zip").unlink()
        with pytest.raises(BlockingCheckError, match=r"incomplete.*Estabelecimentos9\.zip"):
            ingest_rfb(environment, month)
    with pytest.raises(BlockingCheckError, match="that data is kept"):
        ingest_rfb(environment, MONTH, allow_incomplete=True)
    ingest_rfb(environment, MONTH.add_months(1), allow_incomplete=True, allow_shrink=True)
    manifest = Manifest.read(environment.data_paths, MONTH.add_months(1))
    assert manifest.listing_fingerprint and not manifest.is_complete


CORRUPTIONS = {
    "missing bytes": lambda data: data[:500] + data[900:],
    "flipped bit": lambda data: data[:700] + bytes([data[700] ^ 1]) + data[701:],
    "truncated": lambda data: data[:-40],
    "html": lambda _: b"<html>Service unavailable</html>",
    "empty": lambda _: b"",
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_local_zip_is_reported_and_not_deleted(environment, corruption):
    path = environment.rfb / MONTH / "Estabelecimentos0.zip"
    path.write_bytes(CORRUPTIONS[corruption](path.read_bytes()))
    with pytest.raises(BlockingCheckError, match=r"Estabelecimentos0\.zip is corrupt"):
        ingest_rfb(environment, MONTH, "estabelecimentos")
    assert path.exists() and not environment.data_paths.get_rfb_partition("estabelecimentos", MONTH).exists()


def test_corrupt_download_is_dropped_from_the_cache(environment):
    path = environment.rfb / MONTH / "Simples.zip"
    path.write_bytes(CORRUPTIONS["flipped bit"](path.read_bytes()))
    with run_webdav_server(environment.rfb) as url, pytest.raises(TransientError, match="is corrupt"):
        ingest_rfb(
            environment, MONTH, "simples", settings=environment.load_settings(rfb_origem=url, rfb_manter_zips=True)
        )
    assert not list(environment.data_paths.get_download_directory(MONTH).glob("Simples*"))


@pytest.mark.parametrize("keep_zips", [True, False])
def test_downloaded_zips_are_retained_only_when_configured(environment, keep_zips):
    with run_webdav_server(environment.rfb) as url:
        ingest_rfb(
            environment, MONTH, "simples", settings=environment.load_settings(rfb_origem=url, rfb_manter_zips=keep_zips)
        )
    assert (environment.data_paths.get_download_directory(MONTH) / "Simples.zip").exists() == keep_zips


def test_file_that_changes_during_ingestion_is_reconverted(environment):
    source = open_rfb_source(environment.load_settings())
    discard, changes = source.discard, [lambda _: b'"01";"NEW"\n']

    def discard_and_republish_zip(file, cache):
        discard(file, cache)
        if changes:
            rewrite_zip(environment.rfb / MONTH / "Motivos.zip", changes.pop())

    source.discard = discard_and_republish_zip
    assert read_rows(ingest_rfb(environment, MONTH, "motivos", source=source)["motivos"].directory, "descricao") == [
        ("NEW",)
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'"1";"2";"3"\n' * 1000, "layout .* has changed.*3 fields where 7"),
        (b"1,2,3,4,5,6,7\n" * 1000, "layout .* has changed"),
        (b'"1";"' + b"A" * 3_000_000, "expected a record boundary"),
        (b"\n" * 70_000_000, "expected at most .* decompressed bytes"),
    ],
    ids=["wrong column count", "wrong dialect", "oversized record", "zip bomb"],
)
def test_file_with_an_unsupported_layout_or_size_is_rejected(environment, content, message):
    rewrite_zip(environment.rfb / MONTH / "Simples.zip", lambda _: content)
    with pytest.raises(BlockingCheckError, match=message):
        ingest_rfb(environment, MONTH, "simples")


def test_free_space_is_checked_before_anything_is_fetched(environment, monkeypatch):
    usage = shutil.disk_usage(environment.rfb)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=1000))
    with run_webdav_server(environment.rfb) as url, pytest.raises(TransientError, match=r"needs about .* GB"):
        ingest_rfb(environment, MONTH, settings=environment.load_settings(rfb_origem=url))
    assert not [path for path in environment.data_paths.root.rglob("*") if path.suffix in (".zip", ".parquet")]


@pytest.mark.parametrize(
    ("member", "month", "expected_date"),
    [
        ("K3241.K03200Y0.D60912.ESTABELE", "2026-09", date(2026, 9, 12)),
        ("F.K03200$W.SIMPLES.CSV.D91228", "2030-01", date(2029, 12, 28)),
        ("F.K03200$Z.D61341.CNAECSV", "2026-09", None),
        ("cnaes.csv", "2026-09", None),
    ],
)
def test_extract_date_takes_its_decade_from_the_directory(member, month, expected_date):
    assert zip_reader.parse_extract_date(member, Month(month)) == expected_date
