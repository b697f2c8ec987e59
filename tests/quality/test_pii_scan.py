"""Test that masking removes all generated PII, and that the PII scan blocks unmasked values."""

import random
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rfb_assets.quality import pii_scan
from rfb_assets.storage.duckdb_sql import connect_duckdb
from rfb_assets.storage.macros import read_shared_macros
from tests.quality.pii_generator import generate_pii_text, normalize_text
from tests.support.pipeline import REFERENCE

NO_STREET = dict.fromkeys(("tipo_logradouro", "logradouro", "numero", "complemento"), pa.nulls(1, pa.string()))


@pytest.fixture(scope="module")
def connection():
    with connect_duckdb() as connection:
        yield connection.execute(read_shared_macros())


@pytest.fixture(scope="module")
def pii_values_by_text():
    rng = random.Random(11)
    return dict(generate_pii_text(rng) for _ in range(1500))


@pytest.fixture(scope="module")
def masked_texts(connection, pii_values_by_text):
    return dict(
        connection.execute(
            "select text, masked(text) from unnest(?) as t (text)", [list(pii_values_by_text)]
        ).fetchall()
    )


@pytest.fixture
def column_scanner(connection, tmp_path):
    def scan_columns(is_registry=False, **columns):
        pq.write_table(pa.table(columns), tmp_path / "table.parquet")
        return pii_scan.scan_for_pii(connection, [tmp_path / "table.parquet"], is_registry=is_registry)

    return scan_columns


def test_mask_leaves_no_part_of_a_pii_value(pii_values_by_text, masked_texts):
    assert {
        text: masked_text
        for text, masked_text in masked_texts.items()
        if re.search(r"\d{3}", masked_text)
        or any(pii_value.normalized in normalize_text(masked_text) for pii_value in pii_values_by_text[text])
    } == {}


def test_scan_blocks_every_unmasked_text_and_no_masked_text(column_scanner, masked_texts):
    result = column_scanner(nome=list(masked_texts))
    assert (result.is_blocking, result.finding_count) == (True, len(masked_texts))
    assert column_scanner(nome=list(masked_texts.values())).finding_count == 0


def test_scan_warns_of_a_possible_cpf_that_the_mask_ignores(connection, column_scanner):
    hidden_among_letters = "111A444B777C35"
    assert connection.execute("select masked(?)", [hidden_among_letters]).fetchall() == [(hidden_among_letters,)]
    result = column_scanner(nome=[hidden_among_letters])
    assert (result.is_blocking, result.finding_count) == (False, 1)


@pytest.mark.parametrize(
    "columns",
    [{"email": [None]}, {"telefone": [1]}, {"notas": [["ANA 111.444.777-35"]]}, {"dono": [{"nome": "a@example.com"}]}],
    ids=lambda columns: next(iter(columns)),
)
def test_scan_checks_column_names_and_nested_values(column_scanner, columns):
    assert column_scanner(**columns).is_blocking


@pytest.mark.parametrize(
    ("nature", "is_mei", "is_blocking"),
    [
        (2062, False, False),
        (2062, True, True),
        (2305, None, True),
        (2135, False, True),
        (4014, False, True),
        (0, False, True),
        (-1, False, True),
    ],
)
def test_scan_blocks_a_street_that_may_be_a_home_address(column_scanner, nature, is_mei, is_blocking):
    street = {"tipo_logradouro": ["RUA"], "logradouro": ["RUA DO SOL"], "numero": ["7"], "complemento": ["CASA"]}
    owner = {"sk_natureza_juridica": [nature], "opcao_mei": pa.array([is_mei], pa.bool_())}
    assert column_scanner(is_registry=True, bairro=["CENTRO"], **owner, **street).is_blocking == is_blocking
    assert column_scanner(is_registry=True, bairro=["RUA NORTE"], **owner, **NO_STREET).is_blocking == is_blocking


@pytest.mark.parametrize(("nature", "is_blocking"), [(2135, True), (-1, True), (2062, False)])
def test_scan_blocks_a_partial_cpf_in_a_name_that_may_be_a_persons(column_scanner, nature, is_blocking):
    owner = {"sk_natureza_juridica": [nature], "opcao_mei": [False], "bairro": ["CENTRO"]}
    assert (
        column_scanner(is_registry=True, razao_social=["FULANA 123456797"], **owner, **NO_STREET).is_blocking
        == is_blocking
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("DISK AGUA 99999 8888", "DISK AGUA (**) *****-****"),
        ("9 9999-8888", "(**) *****-****"),
        ("GAS 9.9999.8888 E 988887777", "GAS (**) *****-**** E (**) *****-****"),
        ("JOSESILVA@UOL", "***@***"),
        ("ANA 111,444,777,35", "ANA ***.***.***-**"),
        ("ANA 00011144477735", "ANA ***.***.***-**"),
        ("2 ANDAR 27 3333-4444", "2 ANDAR (**) *****-****"),
    ],
)
def test_a_contact_or_cpf_is_masked_in_any_text(connection, column_scanner, text, expected):
    assert connection.execute("select masked(?)", [text]).fetchall() == [(expected,)]
    assert column_scanner(nome=[text]).is_blocking


@pytest.mark.parametrize(
    "text",
    [
        *("MARANHAO (Q 92,93,94,165,167,169,171 E 200)", "ANDAR 12 2201 2202", "CEP 91234-5678", "CASA@MODA"),
        *("SALAS 12,2201,2202", "AGENCIA 00000000692131", "AGENCIA 00.000.000/6921-31"),
    ],
)
def test_a_list_an_address_or_a_cnpj_is_neither_masked_nor_blocked(connection, column_scanner, text):
    assert connection.execute("select masked(?)", [text]).fetchall() == [(text,)]
    assert not column_scanner(nome=[text]).is_blocking


@pytest.mark.parametrize("digits", ["123456797", "1034567837", "111444777", "111.444.777", "1.234.567-97"])
def test_a_partial_cpf_is_masked_unless_the_owner_is_a_known_legal_entity(connection, digits):
    name = f"12.345.678 FULANA {digits} {digits}"
    query = "select mask_person_name(?, nature) from unnest([2135, 4014, 0, -1, null, 2062]) as natures (nature)"
    expected = ["12.345.678 FULANA ***.***.***-** ***.***.***-**"] * 5 + [name]
    assert [masked_name for (masked_name,) in connection.execute(query, [name]).fetchall()] == expected


@pytest.mark.skipif(not REFERENCE.exists(), reason="the reference data is not available")
def test_the_mask_changes_no_real_company_name_or_bairro(connection):
    columns = {
        "entities_with_town": "name, trade_name, bairro",
        "typed_vs_registry": "typed_name, rfb_razao_social, rfb_nome_fantasia",
    }
    names = " union ".join(
        f"select unnest([{selected}]) as name from read_csv('{REFERENCE}/names/{file}.csv.gz', all_varchar = true)"
        for file, selected in columns.items()
    )
    name_count, changed_names = connection.execute(f"""
        select count(*), list(name) filter (mask_person_name(masked_name, null) <> trim(name))
        from (select name, masked(name) as masked_name from ({names}))""").fetchone()
    assert name_count > 45_000
    assert changed_names is None
