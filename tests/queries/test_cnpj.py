import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rfb_assets.identifiers import is_valid_cnpj
from rfb_assets.queries.cnpj import LookupStatus, parse_entry


@pytest.mark.parametrize(
    ("text", "cnpj", "root"),
    [
        ("00.000.000/0001-91", "00000000000191", None),
        ("12.abc.345/01de-35", "12ABC34501DE35", None),
        ("00000000E08G12", "00000000E08G12", None),
        (" 11 222 333 0001 81\u00a0", "11222333000181", None),
        ("11.222.333/0001\u201381", "11222333000181", None),
        ('="00000000000191"', "00000000000191", None),
        ("'00000000000191", "00000000000191", None),
        ("360305000104", "00360305000104", None),
        ("360305000104.0", "00360305000104", None),
        ("11,222,333,000,181", "11222333000181", None),
        ("099.000.601/0001-61", "99000601000161", None),
        ("9.9000601000161E13", "99000601000161", None),
        ("11.222.333/0000-09", "11222333000009", None),
        ("10000000172", "00010000000172", None),
        ("191", "00000000000191", "00000191"),
        ("00000191", None, "00000191"),
        ("360305", None, "00360305"),
        ("r5.523.1b3", None, "R55231B3"),
        ("12345E12", None, "12345E12"),
    ],
)
def test_parse_entry_accepts_common_formats(text, cnpj, root):
    entry = parse_entry(text)
    assert (entry.cnpj, entry.root, entry.problem) == (cnpj, root, None)


@pytest.mark.parametrize("text", ["1,23E+13", "1.12223E+13", "3,60305e+11", "1E+13", "1.23E13"])
def test_rounded_scientific_notation_is_rejected(text):
    entry = parse_entry(text)
    assert (entry.cnpj, entry.root, entry.problem) == (None, None, LookupStatus.ROUNDED)


@pytest.mark.parametrize(
    "text",
    [
        "R55231B3000700",
        "0" * 14,
        "112223330001811",
        "000.000.001-91",
        "29185-000",
        "01/02/2026",
        "",
        "n/d",
        "١٩١١٩١١٩١",
    ],
)
def test_other_text_is_invalid_and_has_a_note(text):
    entry = parse_entry(text)
    assert (entry.cnpj, entry.root, entry.problem) == (None, None, LookupStatus.INVALID)
    assert entry.note


def test_a_valid_cpf_is_never_parsed_as_a_cnpj():
    assert parse_entry("78970000100").problem == LookupStatus.AMBIGUOUS
    assert parse_entry("11144477735").problem == LookupStatus.INVALID
    assert parse_entry("00.078.970/0001-00").cnpj == "00078970000100"


@settings(derandomize=True, deadline=None)
@given(st.text("0123456789ABCXYZ", min_size=12, max_size=12).filter(lambda base: base[8:] != "0000"))
def test_exactly_one_pair_of_check_digits_is_valid(base):
    assert sum(is_valid_cnpj(f"{base}{digits:02}") for digits in range(100)) == 1
