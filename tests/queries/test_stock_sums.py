import duckdb
import pytest

from rfb_assets.queries.stock_sums import SUMMARY_COLUMNS, get_stock_notes

LATEST_MONTH = "(select max(mes_referencia) from TABLE)"
QUERIES = [
    "select sum(qtd_ativos) from TABLE",
    'from TABLE f select SUM(f."QTD_ATIVOS") group by sk_cnae',
    "select sum(qtd_ativos) from main.TABLE where mes_referencia >= '2026-06'",
    "select sum(qtd_ativos) from TABLE where mes_referencia in ('2026-06', '2026-07')",
    "select sum(qtd_ativos) from TABLE where mes_referencia = '2026-06' or sk_cnae = 1",
    "select sum(qtd_ativos) from TABLE where mes_referencia <> '2026-05'",
    "select sum(qtd_ativos) from TABLE where left(mes_referencia, 4) = '2026'",
    "select sum(qtd_ativos) from TABLE group by left(mes_referencia, 4)",
    "select sum(qtd_ativos) from TABLE group by rollup (mes_referencia)",
    "select sum(qtd_ativos) from TABLE join dim_data on sk_data = sk_mes_referencia group by ano",
    "select sum(qtd_ativos) over () from TABLE",
    "select sum(sum(qtd_ativos)) over (order by mes_referencia) from TABLE group by mes_referencia",
    "select sum(n) from (select qtd_ativos as n from TABLE)",
    "select sum(qtd_ativos) from (from TABLE where sk_cnae = 1 union all from TABLE where sk_cnae = 2)",
    "with m as (select mes_referencia, sum(qtd_ativos) n from TABLE group by 1) select sum(n) from m",
    "select (select sum(qtd_ativos) from TABLE)",
    "select sum(qtd_ativos) from TABLE where mes_referencia = '2026-07'",
    "select sum(qtd_ativos) from TABLE where sk_cnae = 1 and (20260701 = sk_mes_referencia)",
    "select sum(qtd_ativos) from TABLE where mes_referencia in ('2026-07')",
    f"select sum(qtd_ativos) from TABLE where mes_referencia = {LATEST_MONTH}",
    f"select sum(qtd_ativos) from TABLE where mes_referencia in {LATEST_MONTH}",
    "with m as (select max(mes_referencia) mes_referencia from TABLE) "
    "select sum(qtd_ativos) from TABLE join m using (mes_referencia)",
    "with m as (select max(mes_referencia) mes_referencia from TABLE) "
    "select sum(qtd_ativos) from TABLE f join m on f.mes_referencia = m.mes_referencia",
    "select sum(qtd_ativos) from TABLE group by mes_referencia",
    "select sum(qtd_ativos), mes_referencia from TABLE group by 2",
    "select sum(qtd_ativos), mes_referencia from TABLE group by all",
    "select sum(qtd_ativos), mes_referencia as m from TABLE group by m",
    "select sum(qtd_ativos) from TABLE join dim_data on sk_data = sk_mes_referencia group by ano_mes",
    "select sum(qtd_ativos) from TABLE join dim_data d on sk_data = sk_mes_referencia where d.ano_mes = '2026-07'",
    "select sum(qtd_ativos) filter (mes_referencia = '2026-07') from TABLE",
    "select sum(case when mes_referencia = '2026-07' then qtd_ativos else 0 end) from TABLE",
    "select sum(qtd_ativos) over (partition by mes_referencia) from TABLE",
    "select sum(qtd_ativos) - lag(sum(qtd_ativos), 1, 0) over (order by mes_referencia) "
    "from TABLE group by mes_referencia",
    "select sum(qtd_ativos) / count(distinct mes_referencia) from TABLE",
    "select sum(n) from (select max(qtd_ativos) n from TABLE group by sk_cnae)",
    "with m as (from TABLE where mes_referencia = '2026-07') select sum(qtd_ativos) from m",
    "select sum(n) from (select mes_referencia m, qtd_ativos n from TABLE) group by m",
    "select sum(sk_cnae) from TABLE",
]


@pytest.fixture(scope="module")
def connection():
    """Return a database with 100 active establishments in each of two months."""
    with duckdb.connect() as connection:
        yield connection.execute("""
            create table fct_resumo_mensal (mes_referencia varchar, sk_mes_referencia int, sk_cnae int, qtd_ativos int);
            insert into fct_resumo_mensal values ('2026-06', 20260601, 1, 100), ('2026-07', 20260701, 1, 100);
            create table dim_data as select sk_mes_referencia sk_data, mes_referencia ano_mes, 2026 ano
            from fct_resumo_mensal""")


@pytest.mark.parametrize("template", QUERIES)
def test_a_query_has_a_note_exactly_if_it_counts_more_establishments_than_exist(connection, template):
    query = template.replace("TABLE", "fct_resumo_mensal")
    largest_total = max(row[0] for row in connection.execute(query).fetchall())
    assert bool(get_stock_notes(query)) == (largest_total > 100)


def test_every_quantity_of_the_summary_is_a_measure(registry):
    columns = registry.sql("describe fct_resumo_mensal")["column_name"]
    assert {name for name in columns if name.startswith(("qtd_", "soma_"))} == SUMMARY_COLUMNS.measures


def test_the_note_reaches_python_and_the_command_line(cli, registry):
    query = "select sum(qtd_ativos) as n from fct_resumo_mensal"
    [note] = registry.sql(query).notes
    assert "once per month" in note and note in " ".join(cli("sql", query).stderr.split())
    assert not registry.sql(f"{query} group by mes_referencia").notes
