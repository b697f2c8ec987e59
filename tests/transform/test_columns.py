"""Test the names, order and types of the published columns, on which users' queries and reports depend."""

import pytest

from rfb_assets.dbt_runner.dag import load_enabled_nodes
from rfb_assets.dbt_runner.project import load_manifest
from tests.support.pipeline import list_gold_tables
from tests.transform.harness import get_columns, get_node, open_gold

TYPES = {"": "VARCHAR", "i": "INTEGER", "l": "BIGINT", "d": "DOUBLE", "b": "BOOLEAN", "m": "DECIMAL(18,2)"}
TYPES |= {"date": "DATE", "ts": "TIMESTAMP"}
PUBLISHED_COLUMNS = {
    "bh_empresas": """cnpj_raiz cnpj_completo nome natureza_juridica porte cnae_principal desc_cnae_principal
        grupo_cnae_principal cnaes_secundarios municipio microrregiao_municipio mesorregiao_municipio uf situacao
        idade_atual:d""",
    "agg_empresas": """municipio microrregiao_municipio mesorregiao_municipio uf cnae_principal desc_cnae_principal
        grupo_cnae_principal natureza_juridica porte situacao qtd_empresas:l media_idade:d""",
    "dim_municipio": """sk_municipio:i id_municipio_ibge codigo_rfb nome_municipio sigla_uf nome_uf nome_regiao
        id_mesorregiao nome_mesorregiao id_microrregiao nome_microrregiao id_regiao_intermediaria
        nome_regiao_intermediaria id_regiao_imediata nome_regiao_imediata latitude:d longitude:d ano_populacao:i
        populacao:l ano_pib:i pib:d populacao_censo_2022:l domicilios_2022:l area_km2:d densidade_hab_km2:d
        taxa_alfabetizacao:d idade_mediana:d indice_envelhecimento:d razao_sexo:d nome_regiao_metropolitana
        latitude_sede:d longitude_sede:d renda_media_responsavel_2022:d""",
    "codigos_rfb": "lista codigo descricao",
    "registros_rejeitados": "entidade cnpj_raiz cnpj_ordem",
    "rotulos_mudancas": "tipo codigo rotulo",
    "dim_cnae": """sk_cnae:i codigo_secao descricao_secao codigo_divisao descricao_divisao codigo_grupo descricao_grupo
        codigo_classe descricao_classe codigo_subclasse descricao_subclasse""",
    "dim_natureza_juridica": "sk_natureza_juridica:i codigo_natureza_juridica descricao_natureza_juridica",
    "dim_porte": "sk_porte:i codigo_porte rotulo_porte descricao_porte",
    "dim_situacao_cadastral": """sk_situacao_cadastral:i codigo_situacao_cadastral rotulo_situacao_cadastral
        descricao_situacao_cadastral""",
    "dim_data": """sk_data:i data:date ano:i semestre:i trimestre:i mes:i nome_mes ano_mes dia:i dia_semana_numero:i
        dia_semana""",
    "fct_estabelecimentos": """cnpj_completo sk_municipio:i sk_cnae:i sk_natureza_juridica:i sk_porte:i
        sk_situacao_cadastral:i sk_data_inicio_atividade:i sk_data_situacao:i idade_anos:d opcao_simples:b opcao_mei:b
        capital_social:m eh_matriz:b eh_ativa:b""",
    "fct_resumo_mensal": """sk_mes_referencia:i sk_municipio:i sk_cnae:i sk_porte:i sk_situacao_cadastral:i opcao_mei:b
        qtd_estabelecimentos:l qtd_ativos:l soma_idade_anos:d qtd_matrizes:l soma_capital_social_matrizes:m
        mes_referencia""",
    "bridge_estabelecimento_cnae_secundario": "cnpj_completo sk_cnae:i codigo_cnae_secundario",
    "bridge_municipio_vizinho": "sk_municipio:i sk_municipio_vizinho:i",
    "mart_concorrencia_municipio": """sk_cnae:i cnae_principal desc_cnae_principal sk_municipio:i municipio uf
        populacao:l ativos:l inativos:l ativos_por_10k_hab:d ranking_uf:l""",
    "mart_concorrencia_area_mercado": """sk_cnae:i cnae_principal desc_cnae_principal sk_municipio:i municipio uf
        nome_regiao_metropolitana domicilios_2022:l area_km2:d tem_estabelecimento_local:b eh_vazio_de_mercado:b
        ativos:l inativos:l qtd_vizinhos:l ativos_vizinhos:l inativos_vizinhos:l ativos_regiao_metropolitana:l
        inativos_regiao_metropolitana:l ativos_por_mil_domicilios:d ativos_por_km2:d ativos_area_por_mil_domicilios:d
        ativos_area_por_km2:d""",
    "mart_sobrevivencia_coorte": """ano_coorte:i sk_cnae:i cnae_principal sk_porte:i porte uf estabelecimentos:l
        elegiveis_1a:l sobreviventes_1a:l taxa_1a:d elegiveis_3a:l sobreviventes_3a:l taxa_3a:d
        elegiveis_5a:l sobreviventes_5a:l taxa_5a:d incertos_1a:l incertos_3a:l incertos_5a:l""",
    "mart_dinamica_mercado": """ano:i sk_cnae:i sk_municipio:i cnae_principal desc_cnae_principal municipio uf
        aberturas:l encerramentos:l outras_inativacoes:l saldo:l baixas_de_oficio:l""",
    "mart_fornecedores_proximos": """cnpj_completo nome sk_cnae:i cnae_fornecido via sk_municipio:i municipio uf
        distancia_km:d""",
}
REGISTRY = f"""{PUBLISHED_COLUMNS["fct_estabelecimentos"]} razao_social nome_fantasia motivo_situacao dat_situacao:date
    dat_inicio_atividade:date cnae_principal cnaes_secundarios natureza_juridica dat_opcao_simples:date
    dat_exclusao_simples:date dat_opcao_mei:date dat_exclusao_mei:date logradouro numero complemento bairro cep
    municipio_rfb uf tipo_logradouro matriz_filial:i situacao_especial dat_situacao_especial:date cidade_exterior pais
    qualificacao_responsavel ente_federativo_responsavel consta_no_simples:b eh_baixa_de_oficio:b alerta"""
TEST_HISTORY = "invocation_id mes_referencia executado_em:ts nome_teste tipo_teste status falhas:l severidade escopo"
GOLD_TABLES = sorted(node.name for node in load_enabled_nodes(with_partners=False).values() if node.is_gold)
OBSERVABILITY_SOURCES = {
    source["name"]: source
    for source in load_manifest()["sources"].values()
    # tests/sanctions checks the table that exists only with RFB_SANCOES=true.
    if source["source_name"] == "observability" and source["name"] != "sancoes"
}


def parse_columns(text):
    return [(name, TYPES[type_code]) for name, _, type_code in (column.partition(":") for column in text.split())]


def get_declared_columns(entry):
    return [(name, column["data_type"].upper().replace(" ", "")) for name, column in entry["columns"].items()]


@pytest.mark.parametrize("table", PUBLISHED_COLUMNS)
def test_a_table_has_its_published_columns_in_order(gold, table):
    assert get_columns(gold, table) == parse_columns(PUBLISHED_COLUMNS[table])


def test_the_registry_has_at_least_its_published_columns(gold):
    assert set(get_columns(gold, "estabelecimentos")) >= set(parse_columns(REGISTRY))


@pytest.mark.parametrize("table", GOLD_TABLES)
def test_the_yaml_lists_a_models_columns_as_its_files_have_them(gold, table):
    assert get_columns(gold, table) == get_declared_columns(load_manifest()["nodes"][get_node(table).id])


def test_the_yaml_describes_the_tables_that_python_writes_as_their_files_have_them(released):
    assert list_gold_tables(released.data_paths).keys() == {*GOLD_TABLES, *OBSERVABILITY_SOURCES}
    with open_gold(released.data_paths) as connection:
        assert get_columns(connection, "dq_historico_testes") == parse_columns(TEST_HISTORY)
        for table, source in OBSERVABILITY_SOURCES.items():
            assert get_columns(connection, table) == get_declared_columns(source)
