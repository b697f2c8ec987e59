"""Test the errors for common mistakes in the layout of a local source directory."""

import re

import pytest

from rfb_assets.errors import RfbError
from tests.sources.support import ALL_ZIP_NAMES, MONTH, open_source, publish_files


def create_files(share_directory, directory, names=ALL_ZIP_NAMES):
    publish_files(share_directory, dict.fromkeys(names, 1), directory)


@pytest.mark.parametrize("name", ["2026_10", "202610", "10-2026", "2026-10-12", "CNPJ 2026.10", "2026_10/zips"])
def test_misnamed_month_is_reported_even_with_a_valid_month(share_directory, name):
    create_files(share_directory, MONTH), create_files(share_directory, name)
    with pytest.raises(RfbError, match=f"{re.escape(name)} contains RFB's zips.*Move them to .*2026-10"):
        open_source(share_directory).list_months()


def test_error_suggests_the_parent_of_nested_months(share_directory):
    create_files(share_directory, f"downloads/{MONTH}")
    with pytest.raises(RfbError, match=r"Set RFB_ORIGEM to .*downloads\.$"):
        open_source(share_directory).list_months()


def test_unrelated_directories_are_ignored(share_directory):
    for name in (MONTH, "backup", f"{MONTH} (copy)"):
        create_files(share_directory, name)
    create_files(share_directory, "notas 2026-01", ["a.txt"])
    assert open_source(share_directory).list_months() == [MONTH]


@pytest.mark.parametrize(
    ("directory", "names", "expected_message"),
    [
        (f"{MONTH}/{MONTH}", ALL_ZIP_NAMES, "Move them up into"),
        (MONTH, ["K3241.K03200Y0.D60912.ESTABELE"], "unzipped files"),
        (f"{MONTH}/Simples", ["F.K03200$W.SIMPLES.CSV.D60912"], "unzipped files"),
        (MONTH, ["Empresas0.csv"], "unzipped files"),
    ],
)
def test_nested_or_unzipped_files_are_reported(share_directory, directory, names, expected_message):
    create_files(share_directory, directory, names)
    with pytest.raises(RfbError, match=expected_message):
        open_source(share_directory).list_files(MONTH)
