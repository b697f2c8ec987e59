"""Define the names and columns of the source tables that RFB, Base dos Dados (BD) and IBGE publish."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

MIN_SHARDS = 10


@dataclass(frozen=True)
class RfbEntity:
    name: str
    description: str
    columns: tuple[str, ...] = ("codigo", "descricao")
    is_sharded: bool = False

    @property
    def is_large(self) -> bool:
        """Return True for the entities keyed by CNPJ root, and False for the lookup tables."""
        return self.columns[0] == "cnpj_raiz"

    def get_zip_name(self, shard: int = 0) -> str:
        return f"{self.name.capitalize()}{shard if self.is_sharded else ''}.zip"

    def matches_zip_name(self, file_name: str) -> bool:
        shard = "[0-9]+" if self.is_sharded else ""
        return re.fullmatch(rf"{self.name}{shard}\.zip", file_name, re.IGNORECASE) is not None


@dataclass(frozen=True)
class NumericRange:
    """The inclusive range of plausible values of a column for any municipality, with a wide margin."""

    minimum: float
    maximum: float
    is_integer: bool = False


MUNICIPALITY_CODE_RANGE = NumericRange(1, 9_999_999, is_integer=True)
YEAR_RANGE = NumericRange(1900, 2200, is_integer=True)
POPULATION_RANGE = NumericRange(100, 50_000_000, is_integer=True)
GDP_RANGE = NumericRange(-1e12, 1e14)  # A municipality's GDP can be negative.


@dataclass(frozen=True)
class BdTable:
    name: str
    dataset: str
    table: str
    description: str
    columns: tuple[str, ...]  # The columns that the dbt models read. A snapshot keeps all columns.
    key: str | None = None
    numeric_ranges: Mapping[str, NumericRange] = field(default_factory=dict, hash=False)
    is_optional: bool = False  # If True, a failed fetch stores an empty table instead of raising an error.


def _split_column_names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


RFB_ENTITIES = {
    entity.name: entity
    for entity in (
        RfbEntity(
            "empresas",
            "Companies: legal name, nature, size and capital, by CNPJ root.",
            _split_column_names(
                "cnpj_raiz razao_social natureza_jur qualificacao_resp capital_soc porte ente_fed_resp"
            ),
            is_sharded=True,
        ),
        RfbEntity(
            "estabelecimentos",
            "Establishments: status, activity, address and contacts, by full CNPJ.",
            _split_column_names("""
                cnpj_raiz cnpj_ordem cnpj_dv ind_matriz_filial nome_fantasia situacao dat_situacao mot_situacao
                cidade_exterior pais dat_inicio_atividade cnae_principal cnaes_secundarios tip_logradouro logradouro
                num_logradouro compl_logradouro bairro cep uf municipio ddd1 tel1 ddd2 tel2 ddd_fax fax email
                sit_especial dat_sit_especial"""),
            is_sharded=True,
        ),
        RfbEntity(
            "simples",
            "Options for the Simples Nacional and MEI tax regimes, by CNPJ root.",
            _split_column_names("""
                cnpj_raiz opcao_simples dat_opcao_simples dat_exclusao_simples
                opcao_mei dat_opcao_mei dat_exclusao_mei"""),
        ),
        RfbEntity("cnaes", "RFB's list of economic activities (CNAE subclasses)."),
        RfbEntity("municipios", "RFB's list of municipalities, under its own four-digit codes."),
        RfbEntity("naturezas", "RFB's list of legal natures."),
        RfbEntity("motivos", "RFB's list of reasons for a registration status."),
        RfbEntity("paises", "RFB's list of countries."),
        RfbEntity("qualificacoes", "RFB's list of roles of the person responsible for a company."),
    )
}

PARTNERS = RfbEntity(
    "socios",
    "Partners and officers, by the company's CNPJ root. It names persons, and is loaded only with RFB_SOCIOS=true.",
    _split_column_names("""
        cnpj_raiz tipo_socio nome_socio documento_socio qualificacao_socio dat_entrada pais
        documento_representante nome_representante qualificacao_representante faixa_etaria"""),
    is_sharded=True,
)
ALL_RFB_ENTITIES = RFB_ENTITIES | {PARTNERS.name: PARTNERS}


def get_rfb_entities(with_partners: bool) -> dict[str, RfbEntity]:
    """Return the entities that a run loads, by name. `with_partners` is the setting RFB_SOCIOS."""
    return ALL_RFB_ENTITIES if with_partners else RFB_ENTITIES


# Base dos Dados does not publish this table, so it is fetched from IBGE, then checked and stored like BD's tables.
INCOME_TABLE = BdTable(
    "renda_responsavel_2022",
    dataset="",
    table="",
    description="The household head's mean monthly income in the 2022 census, by municipality, from IBGE. Optional.",
    columns=("cd_mun", "v06004"),
    key="cd_mun",
    numeric_ranges={"cd_mun": MUNICIPALITY_CODE_RANGE, "v06004": NumericRange(100, 100_000)},
    is_optional=True,
)

BD_TABLES = {
    table.name: table
    for table in (
        BdTable(
            "municipio",
            "br_bd_diretorios_brasil",
            "municipio",
            "Municipalities with their IBGE and RFB codes, regions and centroids.",
            _split_column_names("""
                id_municipio id_municipio_rf nome sigla_uf nome_uf nome_regiao id_mesorregiao nome_mesorregiao
                id_microrregiao nome_microrregiao id_regiao_intermediaria nome_regiao_intermediaria
                id_regiao_imediata nome_regiao_imediata centroide"""),
            key="id_municipio",
            numeric_ranges={
                "id_municipio": MUNICIPALITY_CODE_RANGE,
                "id_municipio_rf": NumericRange(1, 9999, is_integer=True),
            },
        ),
        BdTable(
            "cnae_2",
            "br_bd_diretorios_brasil",
            "cnae_2",
            "The CNAE hierarchy, from section down to subclass.",
            _split_column_names("""
                subclasse descricao_subclasse classe descricao_classe grupo descricao_grupo
                divisao descricao_divisao secao descricao_secao"""),
            key="subclasse",
        ),
        BdTable(
            "populacao",
            "br_ibge_populacao",
            "municipio",
            "IBGE's population estimates, by municipality and year.",
            _split_column_names("ano id_municipio populacao"),
            numeric_ranges={"ano": YEAR_RANGE, "id_municipio": MUNICIPALITY_CODE_RANGE, "populacao": POPULATION_RANGE},
        ),
        BdTable(
            "pib",
            "br_ibge_pib",
            "municipio",
            "IBGE's GDP in reais, by municipality and year.",
            _split_column_names("ano id_municipio pib impostos_liquidos va"),
            numeric_ranges={
                "ano": YEAR_RANGE,
                "id_municipio": MUNICIPALITY_CODE_RANGE,
                "pib": GDP_RANGE,
                "impostos_liquidos": GDP_RANGE,
                "va": GDP_RANGE,
            },
        ),
        BdTable(
            "censo_2022_municipio",
            "br_ibge_censo_2022",
            "municipio",
            "The 2022 census: households, population, area and age, by municipality.",
            _split_column_names("""
                id_municipio domicilios populacao area taxa_alfabetizacao idade_mediana
                razao_sexo indice_envelhecimento"""),
            key="id_municipio",
            numeric_ranges={
                "id_municipio": MUNICIPALITY_CODE_RANGE,
                "domicilios": NumericRange(0, 20_000_000, is_integer=True),
                "populacao": POPULATION_RANGE,
                "area": NumericRange(1, 200_000),
                "taxa_alfabetizacao": NumericRange(0.2, 1),
                "idade_mediana": NumericRange(5, 80),
                "razao_sexo": NumericRange(30, 2000),
                "indice_envelhecimento": NumericRange(1, 2000),
            },
        ),
        BdTable(
            "regiao_metropolitana_2017",
            "br_geobr_mapas",
            "regiao_metropolitana_2017",
            "The municipalities of each metropolitan region.",
            _split_column_names("nome_regiao_metropolitana tipo id_municipio"),
            numeric_ranges={"id_municipio": MUNICIPALITY_CODE_RANGE},
        ),
        BdTable(
            "vizinhanca_municipio",
            "br_bd_vizinhanca",
            "municipio",
            "Pairs of municipalities that share a border, by year.",
            _split_column_names("ano id_municipio_1 id_municipio_2"),
            numeric_ranges={
                "ano": YEAR_RANGE,
                "id_municipio_1": MUNICIPALITY_CODE_RANGE,
                "id_municipio_2": MUNICIPALITY_CODE_RANGE,
            },
        ),
        INCOME_TABLE,
    )
}
