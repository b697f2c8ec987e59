"""Test month and file listings against both the local and the WebDAV source."""

import os
import subprocess
import sys
import zipfile
from datetime import UTC, datetime

import pytest

from rfb_assets.errors import RfbError
from rfb_assets.month import Month
from rfb_assets.source_schemas import RFB_ENTITIES
from rfb_assets.sources import SourceChangedError, SourceFile, SourceListing
from tests.sources.support import ALL_ZIP_NAMES, MONTH, REPOSITORY_ROOT, download_month, open_source, publish_files

NOON = datetime(2026, 9, 13, 12, tzinfo=UTC)


@pytest.fixture(params=["share_directory", "url"])
def source_origin(request):
    return request.getfixturevalue(request.param)


def build_listing(names):
    return SourceListing.from_files(MONTH, [SourceFile(name, 1, "a", NOON) for name in names], "the share")


def test_list_months_returns_only_month_directories(share_directory, source_origin):
    for name in ("2026-09", "2023-05", "2026-13", "temp", "2026-09-old"):
        (share_directory / name).mkdir()
    for name in ("cnpj.tar.gz", "2026-10"):
        (share_directory / name).write_bytes(b"x")
    assert open_source(source_origin).list_months() == ["2023-05", "2026-09"]


def test_listing_contains_entity_zips_and_excludes_socios(share_directory, source_origin):
    publish_files(
        share_directory,
        {"Simples.zip": 7, "EMPRESAS0.ZIP": 5, "Socios0.zip": 3, "Cnaes.zip.tmp": 1, "leia-me é.pdf": 1},
    )
    (share_directory / MONTH / "Paises.zip").mkdir()
    os.utime(share_directory / MONTH / "Simples.zip", (0, NOON.timestamp()))
    os.utime(share_directory / MONTH / "EMPRESAS0.ZIP", (0, NOON.timestamp() - 600))
    listing = open_source(source_origin).list_files(MONTH)
    assert [(file.name, file.size) for file in listing.files] == [("EMPRESAS0.ZIP", 5), ("Simples.zip", 7)]
    assert [file.name for file in listing.get_entity_files(RFB_ENTITIES["empresas"])] == ["EMPRESAS0.ZIP"]
    assert listing.last_modified_at == NOON


def test_unknown_month_error_lists_the_available_months(share_directory, source_origin):
    for month in ("2026-07", "2026-08"):
        (share_directory / month).mkdir()
    with pytest.raises(RfbError, match=r"no month 2026-09.*2026-07, 2026-08"):
        open_source(source_origin).list_files(Month("2026-09"))


def test_fingerprint_depends_only_on_entity_zips(share_directory, source_origin):
    publish_files(share_directory, {"Simples.zip": 100})
    os.utime(share_directory / MONTH / "Simples.zip", (0, NOON.timestamp()))
    source = open_source(source_origin)
    initial_fingerprint = source.list_files(MONTH).fingerprint
    publish_files(share_directory, {"Socios0.zip": 100})
    assert source.list_files(MONTH).fingerprint == initial_fingerprint
    publish_files(share_directory, {"Simples.zip": 100}, seed=1)
    assert source.list_files(MONTH).fingerprint != initial_fingerprint


def test_origin_that_is_a_month_directory_raises_an_error(share_directory, source_origin):
    publish_files(share_directory, {"Simples.zip": 1})
    with pytest.raises(RfbError, match=r"RFB_ORIGEM .* contains one month's zips"):
        open_source(f"{str(source_origin).rstrip('/')}/{MONTH}").list_files(MONTH)


@pytest.mark.parametrize(
    ("removed_names", "added_names", "expected_names"),
    [
        ([], [], []),
        ([], ["Empresas10.zip"], []),
        ([], ["Empresas12.zip"], ["Empresas10.zip", "Empresas11.zip"]),
        (["Empresas9.zip", "Paises.zip"], [], ["Empresas9.zip", "Paises.zip"]),
        (["Estabelecimentos0.zip"], ["Estabelecimentos10.zip"], ["Estabelecimentos0.zip"]),
        (["Simples.zip"], ["SIMPLES.zip"], []),
        (ALL_ZIP_NAMES, [], ALL_ZIP_NAMES),
    ],
)
def test_complete_month_has_every_table_and_ten_shards_with_no_gap(removed_names, added_names, expected_names):
    assert sorted(build_listing({*ALL_ZIP_NAMES, *added_names} - set(removed_names)).missing_zips) == sorted(
        expected_names
    )


def test_list_of_missing_shards_is_bounded():
    assert 0 < len(build_listing([*ALL_ZIP_NAMES, "Empresas20260912.zip"]).missing_zips) <= 100


@pytest.mark.parametrize("duplicate_name", ["empresas1.zip", "Empresas01.zip"])
def test_duplicate_shard_error_names_both_files(duplicate_name):
    with pytest.raises(RfbError, match="same shard") as exc_info:
        build_listing(["Empresas1.zip", duplicate_name])
    assert "Empresas1.zip" in str(exc_info.value) and duplicate_name in str(exc_info.value)


def test_missing_directory_error_names_the_setting(tmp_path):
    with pytest.raises(RfbError, match=r"RFB_ORIGEM is .*nowhere, which is not a directory"):
        open_source(tmp_path / "nowhere").list_months()


def test_fingerprint_changes_with_content_at_the_same_size_and_mtime(share_directory):
    path = share_directory / MONTH / "Cnaes.zip"
    path.parent.mkdir()
    files = []
    for text in ("before", "after!"):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("CNAECSV", text)
        os.utime(path, (0, NOON.timestamp()))
        files.extend(open_source(share_directory).list_files(MONTH).files)
    before, after = files
    assert (before.size, before.modified_at) == (after.size, after.modified_at)
    assert before.fingerprint != after.fingerprint


def test_local_zips_are_read_in_place_and_never_deleted(share_directory, cache_directory):
    publish_files(share_directory, {"Cnaes.zip": 9})
    source, byte_counts = open_source(share_directory), []
    [(file, path)] = source.fetch_files(MONTH, source.list_files(MONTH).files, cache_directory, byte_counts.append)
    source.discard(file, cache_directory)
    assert path == share_directory / MONTH / "Cnaes.zip" and path.exists()
    assert byte_counts == [9] and not cache_directory.exists()


def test_zip_deleted_after_listing_raises_source_changed_error(share_directory, source_origin, cache_directory):
    publish_files(share_directory, {"Cnaes.zip": 9})
    source = open_source(source_origin)
    files = source.list_files(MONTH).files
    (share_directory / MONTH / "Cnaes.zip").unlink()
    with pytest.raises(SourceChangedError, match=r"Cnaes\.zip"):
        download_month(source, cache_directory, files=files)


def test_listing_a_directory_does_not_load_httpx(share_directory):
    publish_files(share_directory, {"Cnaes.zip": 9})
    script = (
        "import sys; from tests.sources.support import *; open_source(sys.argv[1]).list_files(MONTH);"
        "print({'httpx', 'tenacity'} & set(sys.modules))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script, share_directory], text=True, cwd=REPOSITORY_ROOT).strip()
        == "set()"
    )
