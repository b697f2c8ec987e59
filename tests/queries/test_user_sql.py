import pytest

from rfb_assets.storage.duckdb_sql import quote_literal
from tests.queries.conftest import capture_error, parse_csv_rows


def test_a_query_reads_any_gold_table_by_name(cli, registry):
    tables = registry.sql("show tables")["name"]
    assert {"estabelecimentos", "bh_empresas", "dim_cnae", "fct_mudancas", "fct_resumo_mensal"} <= set(tables)
    query = "select count(*) as n from Estabelecimentos join dim_municipio using (sk_municipio) where eh_ativa; -- all"
    active_count = sum(row["eh_ativa"] for row in cli.read_table("estabelecimentos"))
    assert parse_csv_rows(cli("sql", query).stdout) == [{"n": str(active_count)}]


@pytest.mark.parametrize(
    "query",
    [
        "from {raw}",
        "from read_parquet({raw})",
        "from read_text({secret})",
        "from read_blob({secret})",
        "from read_csv({secret}), estabelecimentos",
        "from glob({everything})",
        "from query('from read_text(' || chr(39) || {secret} || chr(39) || ')')",
        "copy (select 1) to {new}",
        "attach {new}",
        "set enable_external_access = true",
        "select 1; from read_text({secret})",
        "create table mine as select 1",
    ],
)
def test_a_query_reads_no_other_file_and_writes_none(registry, released, tmp_path, query):
    (tmp_path / "secret.csv").write_text("hidden")
    raw = next((released.data_paths.raw / "rfb" / "estabelecimentos").rglob("*.parquet"))
    paths = {"raw": raw, "secret": tmp_path / "secret.csv", "everything": tmp_path / "*", "new": tmp_path / "new.csv"}
    error = capture_error(registry.sql, query.format(**{name: quote_literal(path) for name, path in paths.items()}))
    assert error.field == "query" and ("access is disabled" in error.message or "read-only" in error.message)
    assert [path.name for path in tmp_path.iterdir()] == ["secret.csv"]


def test_an_invalid_query_gives_a_one_line_error(registry):
    assert "Gold has agg_empresas" in capture_error(registry.sql, "from empresas").message
    for query in ("selec 1", "select nada from dim_cnae", "select razao_social::int from estabelecimentos"):
        error = capture_error(registry.sql, query)
        assert error.field == "query" and "\n" not in str(error)
