"""Months with every type of invalid row are released by default, with the expected warnings and audit trail."""

import csv
import io
import re
import zipfile

import pytest

from rfb_assets.dbt_runner.dag import load_enabled_nodes
from rfb_assets.source_schemas import RFB_ENTITIES
from tests.support.pipeline import CHECKOUT, list_gold_tables, query_gold, read_gold_version
from tests.transform.harness import get_columns, open_gold

# Maps each warning check to the types of generated invalid rows that it counts.
INVALID_ROW_TYPES = {
    "duplicate_roots": "duplicate_root",
    "duplicate_cnpjs": "duplicate_cnpj",
    "duplicate_simples_roots": "duplicate_simples",
    "establishments_without_company": "without_company",
    "left_out_for_company": "without_company",
    "left_out_for_nature": "unknown_nature",
    "left_out_for_cnae": "cnae_not_in_bd",
    "left_out_for_municipality": "abroad municipality_linked_by_seed unknown_municipality",
    "estabelecimentos_lost_in_typing": "malformed_date",
    "dates_after_extract": "date_after_extract",
    **{
        check_name: check_name
        for check_name in (
            *("two_head_offices", "size_outside_domain", "status_outside_domain", "wrong_check_digits"),
            *("unknown_nature", "unknown_qualification", "unknown_country", "unknown_municipality", "unknown_reason"),
            *("status_before_start", "start_before_1900", "age_out_of_range", "mei_outside_simples"),
        )
    },
}
# The generator's lookup tables reproduce these defects of the real lookup tables.
LOOKUP_WARNING_COUNTS = {"cnaes_missing_from_bd": 3, "population_without_municipality": 1}
REASONS = {
    "empresa": "left_out_for_company",
    "natureza_juridica": "left_out_for_nature",
    "cnae_principal": "left_out_for_cnae",
    "municipio": "left_out_for_municipality",
}
CPF = re.compile(r"(?<![0-9])[0-9]{11}(?![0-9])|[0-9]{3}\.[0-9]{3}\.[0-9]{3}-[0-9]{2}")


@pytest.fixture(params=[0, 1], ids=["first month", "second month"])
def generated_month(released, request):
    return released.months[request.param]


def count_invalid_rows(generated_month, check_name):
    return sum(generated_month.invalid_row_counts[row_type] for row_type in INVALID_ROW_TYPES[check_name].split())


def read_zip_records(environment, month, name):
    entity = RFB_ENTITIES[name]
    for path in (path for path in (environment.rfb / month).iterdir() if entity.matches_zip_name(path.name)):
        with zipfile.ZipFile(path) as archive:
            text = archive.read(archive.namelist()[0]).decode("latin-1")
        for record in csv.reader(io.StringIO(text, newline=""), delimiter=";"):
            yield dict(zip(entity.columns, record, strict=True))


def test_each_warning_counts_its_invalid_rows_and_all_other_checks_pass(released, generated_month):
    history = query_gold(
        released.data_paths,
        "select nome_teste, status, falhas from dq_historico_testes where mes_referencia = ? and tipo_teste <> 'raw'",
        generated_month.month,
    )
    counts = {
        check_name: count_invalid_rows(generated_month, check_name) for check_name in INVALID_ROW_TYPES
    } | LOOKUP_WARNING_COUNTS
    assert all(counts.values())
    assert sorted(history) == sorted(
        (test.name, "warn" if test.name in counts else "pass", counts.get(test.name, 0))
        for test in load_enabled_nodes(with_partners=False).values()
        if test.is_test
    )


def test_run_summary_aggregates_the_test_history(released, generated_month):
    history = query_gold(
        released.data_paths,
        "select status, falhas from dq_historico_testes where mes_referencia = ?",
        generated_month.month,
    )
    statuses = [status for status, _ in history]
    summary = "select testes, aprovados, avisos, reprovados, pulados, linhas_com_falha from dq_resumo_execucao"
    assert query_gold(released.data_paths, f"{summary} where mes_referencia = ?", generated_month.month) == [
        (len(history), statuses.count("pass"), statuses.count("warn"), 0, 0, sum(count for _, count in history))
    ]


def test_the_lineage_reconciles_from_zip_to_raw_to_fact(released, generated_month):
    matches = query_gold(
        released.data_paths,
        "select ativo, lidas, rejeitadas, linhas from linhagem where mes_referencia = ?",
        generated_month.month,
    )
    lineage = {asset: tuple(counts) for asset, *counts in matches}
    for entity in RFB_ENTITIES:
        records = len(list(read_zip_records(released, generated_month.month, entity)))
        assert lineage[f"raw/rfb/{entity}"] == (records, 0, records)
    cnpjs = {
        tuple(record.values())[:3] for record in read_zip_records(released, generated_month.month, "estabelecimentos")
    }
    assert (
        lineage["fct_estabelecimentos"][-1]
        == len(cnpjs)
        == generated_month.row_counts["estabelecimentos"] - generated_month.invalid_row_counts["duplicate_cnpj"]
    )
    assert lineage["bh_empresas"][-1] == len(cnpjs) - sum(
        count_invalid_rows(generated_month, check_name) for check_name in REASONS.values()
    )


def test_lineage_row_counts_match_gold(released):
    version = read_gold_version(released.data_paths)
    lineage = dict(
        query_gold(
            released.data_paths, "select ativo, linhas from linhagem where invocation_id = ?", version["execucao"]
        )
    )
    for table in (node.name for node in load_enabled_nodes(with_partners=False).values() if node.is_gold):
        month_filter = f"where mes_referencia = '{version['mes_referencia']}'" if table == "fct_resumo_mensal" else ""
        assert query_gold(released.data_paths, f"select count(*) from {table} {month_filter}") == [(lineage[table],)]


def test_the_manuals_reconciliation_query_leaves_no_row_unexplained(released, monkeypatch):
    manual = (CHECKOUT / "docs" / "data-quality.md").read_text(encoding="utf-8")
    (sql,) = [block for block in re.findall(r"(?s)```sql\n(.*?)```", manual) if "linhagem" in block]
    monkeypatch.chdir(released.data_paths.root)
    expected = []
    for generated_month in released.months:
        read_count, duplicate_count = (
            generated_month.row_counts["estabelecimentos"],
            generated_month.invalid_row_counts["duplicate_cnpj"],
        )
        excluded = sum(count_invalid_rows(generated_month, check_name) for check_name in REASONS.values())
        expected.append(
            (
                generated_month.month,
                read_count,
                0,
                duplicate_count,
                read_count - duplicate_count,
                excluded,
                read_count - duplicate_count - excluded,
            )
        )
    assert query_gold(released.data_paths, sql) == expected


def test_each_row_excluded_from_bh_empresas_has_a_reason(released):
    excluded = "select motivo_fora_bh, count(*) from estabelecimentos anti join bh_empresas using (cnpj_completo)"
    assert dict(query_gold(released.data_paths, f"{excluded} group by 1")) == {
        reason: count_invalid_rows(released.months[-1], check_name) for reason, check_name in REASONS.items()
    }


def test_no_cpf_and_no_contact_is_anywhere_in_gold_or_in_a_sample(released):
    month = released.months[-1].month
    records = list(read_zip_records(released, month, "estabelecimentos"))
    emails = {record["email"].lower() for record in records} - {""}
    phones = {record[name] for record in records for name in ("tel1", "tel2", "fax") if len(record[name]) >= 8}
    assert emails and phones
    assert any(CPF.search(record["razao_social"]) for record in read_zip_records(released, month, "empresas"))
    # Skip these columns: their values can equal an eight-digit phone number by chance, and an id can contain eleven
    # consecutive digits, like a CPF.
    code_columns = {"cnpj_completo", "cnpj_raiz", "cep", "chave", "invocation_id", "cnpj"}

    with open_gold(released.data_paths) as connection:
        samples = list((released.data_paths.get_build_directory(month) / "_amostras").glob("*.parquet"))
        for sample in samples:
            connection.read_parquet(str(sample)).create_view(sample.stem)
        assert samples
        for table in [*list_gold_tables(released.data_paths), *(sample.stem for sample in samples)]:
            for column, data_type in get_columns(connection, table):
                assert not re.search("mail|fax|ddd|tel[0-9e]", column), (table, column)
                if data_type == "VARCHAR" and column not in code_columns:
                    texts = [text for (text,) in connection.sql(f"select distinct {column} from {table}").fetchall()]
                    matches = [
                        text
                        for text in texts
                        if text and (CPF.search(text) or text.lower() in emails or text in phones)
                    ]
                    assert matches == [], (table, column)
