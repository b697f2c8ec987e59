"""Test that all raw files of an entity have the same schema, regardless of their values."""

import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rfb_assets.month import Month
from rfb_assets.source_schemas import RFB_ENTITIES
from tests.conftest import FIRST_MONTH, open_environment
from tests.support.ingest import ingest_rfb, read_rows
from tests.support.pipeline import REFERENCE, rewrite_zip


def concatenate_files(directory):
    return pa.concat_tables(pq.ParquetFile(path).read() for path in directory.rglob("*.parquet"))


def test_files_of_all_shards_and_months_concatenate(environment):
    for month in environment.months:
        results = ingest_rfb(environment, month.month)
    for name in ("empresas", "estabelecimentos", "simples"):
        assert len(concatenate_files(results[name].directory.parent)) == sum(
            month.row_counts[name] for month in environment.months
        )


def test_schema_is_the_same_with_null_fields_and_with_no_extract_date(environment):
    schemas = []
    for member_name, record in [("F.D60613.SIMPLES", ["1"] * 7), ("SIMPLES", [""] * 7)]:
        with zipfile.ZipFile(environment.rfb / FIRST_MONTH / "Simples.zip", "w") as archive:
            archive.writestr(member_name, ";".join(f'"{field}"' for field in record) + "\n")
        rows = concatenate_files(ingest_rfb(environment, FIRST_MONTH, "simples", force=True)["simples"].directory)
        assert rows["cnpj_raiz"].null_count == rows["_data_referencia"].null_count == len(schemas)
        schemas.append(rows.schema)
    assert schemas[0] == schemas[1]


def test_files_with_required_columns_from_an_earlier_version_are_reused_and_readable(environment):
    directory = ingest_rfb(environment, FIRST_MONTH, "empresas")["empresas"].directory
    for path in directory.iterdir():
        rows = pq.ParquetFile(path).read()
        schema = pa.schema(field.with_nullable(rows[field.name].null_count > 0) for field in rows.schema)
        pq.write_table(rows.cast(schema), path)
    rewrite_zip(environment.rfb / FIRST_MONTH / "Empresas3.zip", lambda data: data + b'"ZZ000001";"";"";"";"";"";""\n')

    ingest_rfb(environment, FIRST_MONTH, "empresas")

    assert {pq.read_schema(path).field("cnpj_raiz").nullable for path in directory.iterdir()} == {False, True}
    rows = read_rows(directory, "cnpj_raiz, capital_soc")
    assert len(rows) == environment.months[0].row_counts["empresas"] + 1 and ("ZZ000001", None) in rows


@pytest.mark.skipif(not REFERENCE.exists(), reason="the real sample is not available")
def test_real_samples_files_concatenate(tmp_path):
    environment = open_environment(tmp_path, [])
    results = ingest_rfb(
        environment, Month("2026-05"), settings=environment.load_settings(rfb_origem=str(REFERENCE / "sample"))
    )
    for name in RFB_ENTITIES:
        assert len(concatenate_files(results[name].directory)) == results[name].records_read > 0
