"""Test a data directory of transform version 1, whose privacy rules left home addresses and CPFs unmasked."""

import tarfile

import pytest

import rfb_assets
from rfb_assets.history.feed_writer import update_history
from rfb_assets.queries.definitions import QUERIES
from rfb_assets.registry import Code, Table
from rfb_assets.storage.catalog import Catalog, FeedPartition
from rfb_assets.storage.duckdb_sql import connect_duckdb
from rfb_assets.storage.history_files import write_history
from tests.conftest import open_environment
from tests.queries.conftest import NUMERIC_CNPJ, capture_error, read_parquet_rows, rewrite_registry
from tests.support.pipeline import CHECKOUT

CPF, HOME_STREET = "111.444.777.35", "RUA DA CASA"
IS_TEST_COMPANY = "cnpj_raiz = '00000000'"
# The company's head office has no known owner, and its branch belongs to a MEI.
PII_REPLACEMENTS = f"""
    if({IS_TEST_COMPANY}, 'ANA EXEMPLO {CPF}', razao_social) as razao_social,
    if({IS_TEST_COMPANY}, '{HOME_STREET}', logradouro) as logradouro,
    if({IS_TEST_COMPANY} and eh_matriz, -1, sk_natureza_juridica) as sk_natureza_juridica,
    if({IS_TEST_COMPANY} and not eh_matriz, true, opcao_mei) as opcao_mei"""
OLD_FEED = f"""
    select '{NUMERIC_CNPJ}' as cnpj_completo, *, 3550308 as sk_municipio_anterior, 3550308 as sk_municipio_novo,
        4781400 as sk_cnae_anterior, 4781400 as sk_cnae_novo, '{{month}}' as mes_referencia
    from (values
        ('endereco', '{HOME_STREET}, 9, CENTRO, 01002000', '{HOME_STREET}, 10, CENTRO, 01001000'),
        ('razao_social', 'ANA {CPF}', 'ANA EXEMPLO {CPF}')
    ) as changes(tipo, valor_anterior, valor_novo)"""


def create_old_environment(directory):
    """Extract the version 1 data into `directory`, then add a pruned previous month and a version 1 change feed."""
    with tarfile.open(CHECKOUT / "tests" / "storage" / "format_1.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    environment = open_environment(directory, [])
    rewrite_registry(environment.data_paths, Catalog.read(environment.data_paths).current, PII_REPLACEMENTS)
    catalog = Catalog.read(environment.data_paths)
    after = catalog.current
    month = after.month.add_months(-1)
    before = after.model_copy(update={"id": f"{month}.{0:012}", "month": month, "source_digest": "", "checksums": {}})
    before.get_summary_path(environment.data_paths).write_bytes(
        after.get_summary_path(environment.data_paths).read_bytes()
    )
    catalog.releases, catalog.feed_partitions = (
        [before, after],
        [FeedPartition(before_release_id=before.id, after_release_id=after.id, row_count=2)],
    )
    with connect_duckdb() as connection:
        write_history(
            connection, OLD_FEED.format(month=after.month), catalog.feed_partitions[0].get_path(environment.data_paths)
        )
    catalog.write(environment.data_paths)
    return environment


@pytest.fixture(scope="module")
def old_registry(tmp_path_factory):
    return rfb_assets.open(create_old_environment(tmp_path_factory.mktemp("old")).data_paths.root)


def test_every_query_runs_and_shows_no_home_address_or_cpf(old_registry):
    results = {
        "lookup": list(old_registry.lookup("00000000")),
        "search": list(old_registry.search("ana exenplo", municipio="São Paulo")),
        "export": list(old_registry.export(perto_de="São Paulo", raio=10, nome="ana exemplo")),
        "changes": list(old_registry.changes(NUMERIC_CNPJ, uf="SP")),
        "sql": [
            *old_registry.sql(f"from estabelecimentos where {IS_TEST_COMPANY}"),
            *old_registry.sql("from fct_mudancas"),
        ],
    }
    for rows in results.values():
        assert "ANA EXEMPLO ***.***.***-**" in str(rows) and CPF not in str(rows) and HOME_STREET not in str(rows)
    results |= {
        "count": list(old_registry.count("cnae,municipio")),
        "cnae": old_registry.cnae("tintas"),
        "where": list(old_registry.where("4741500", uf="ES")),
        "study": old_registry.report("4781400", "São Paulo").html,
        "compare": old_registry.compare("4781400", ["São Paulo", "Fundão"]).municipios,
        "gaps": old_registry.gaps("Fundão").municipio,
    }
    for name in QUERIES.keys() - results.keys() - {"suggest"}:
        result = getattr(old_registry, name)(**QUERIES[name].example)
        results[name] = list(result) if isinstance(result, Table) else result
    assert set(QUERIES) - set(results) == {"suggest"}  # The `suggest` query has no Python method.
    assert all(results.values()) and CPF not in str(results) and HOME_STREET not in str(results)
    assert old_registry.lookup("12ABC34501DE35")["logradouro"] == ["RUA DAS PALMEIRAS"]


def test_a_masked_cpf_cannot_be_searched_for_or_read_from_the_file(old_registry):
    assert len(old_registry.search("111 444 777")) == len(old_registry.export(nome="444.777")) == 0
    gold = old_registry._engine.get_snapshot()
    path = gold.release.get_registry_paths(gold.data_paths)[0]
    assert (
        "access is disabled"
        in capture_error(old_registry.sql, f"from '{path}' where exists (from estabelecimentos)").message
    )


def test_a_field_that_was_not_stored_is_reported_as_not_computed(old_registry):
    assert "blank means unknown" in old_registry.lookup(NUMERIC_CNPJ).notes[0]
    assert capture_error(old_registry.export, situacao_especial="falido").code == Code.NOT_COMPUTED
    assert capture_error(old_registry.changes, tipo="situacao_especial").code == Code.NOT_COMPUTED
    assert "not computed: nome_fantasia" in old_registry.changes().notes[-1]


def test_the_feed_is_rewritten_without_the_home_address_or_the_cpf(tmp_path):
    environment = create_old_environment(tmp_path)
    update_history(environment.data_paths, environment.load_settings())
    rows = read_parquet_rows(*environment.data_paths.gold.glob("fct_mudancas/*/*.parquet"))
    assert [(row["valor_anterior"], row["valor_novo"]) for row in rows] == [
        ("01002000", "01001000"),
        ("ANA ***.***.***-**", "ANA EXEMPLO ***.***.***-**"),
    ]
