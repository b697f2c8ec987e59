"""The result models of the market queries. A value that cannot be computed is None."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

type Assessment = Literal["carente", "na_media", "concorrido", "sem_base"]


@dataclass(frozen=True)
class Activity:
    """A CNAE subclass, with its active establishments in the whole country."""

    codigo: str
    descricao: str
    ativos: int
    em_uso: bool  # false for a code that CNAE 2.3 retired
    substitutos: list[str]  # the replacement codes, if this code is retired


@dataclass(frozen=True)
class Market:
    """The CNAE codes that a result counts. Passing `chave` as `cnae` selects the same market."""

    chave: str
    nome: str
    cnaes: list[Activity]
    ativos: int

    @property
    def codes(self) -> list[str]:
        return [activity.codigo for activity in self.cnaes]


@dataclass(frozen=True)
class Municipality:
    id_municipio: int
    municipio: str
    uf: str
    latitude: float | None  # the latitude of the municipality's seat, in degrees
    longitude: float | None
    populacao: int | None
    renda: float | None  # the household head's mean monthly income in 2022, in reais


@dataclass(frozen=True)
class PeerModel:
    """The count model that gives a municipality's expected count, fitted to its macro-region."""

    regiao: str | None
    municipios: int
    covariaveis: list[str]  # pib_per_capita and renda, if available; population and state are always included
    dispersao: float  # the variance of a count is esperados + dispersao * esperados²
    ativos_por_10k_hab: float  # the expected active establishments per 10,000 inhabitants


@dataclass(frozen=True)
class Survival:
    """The survival to `anos` years of establishments opened in the last ten years, and at least `anos` years ago.

    RFB dates an ex officio closing years late, so the true rate lies between `taxa_minima` and `taxa_maxima`.
    """

    anos: int
    elegiveis: int
    sobreviventes: int
    incertos: int
    taxa_minima: float | None
    taxa_maxima: float | None
    amostra_pequena: bool


@dataclass(frozen=True)
class RankedMunicipality(Municipality):
    """A municipality's actual and expected counts in one market, with its rank and supporting metrics."""

    posicao: int | None  # the rank in the requested area, significant shortfalls first; None for sem_base
    avaliacao: Assessment
    ativos: int
    esperados: float | None
    deficit: float | None  # esperados minus ativos
    probabilidade: float | None  # the probability of a count of at most `ativos`, under the count model
    ativos_por_10k_hab: float | None
    pares: PeerModel | None
    distancia_km: float | None  # the distance from the center of the area, if the area has a center
    vizinhos: int
    ativos_vizinhos: int
    ativos_vizinhos_por_10k_hab: float | None
    concorrente_mais_proximo: str | None  # the nearest other municipality with a competitor, as name/UF
    concorrente_mais_proximo_km: float | None
    aberturas_recentes: int
    encerramentos_recentes: int
    baixas_de_oficio_recentes: int  # the number of recent closings that were ex officio
    sobrevivencia: Survival


@dataclass(frozen=True)
class Ranking:
    mercado: Market
    ufs: list[str]
    centro: Municipality | None
    raio_km: float | None
    recentes_desde: date
    ativos: int
    carentes: int
    sobrevivencia: Survival  # the survival rates of the whole area
    municipios: list[RankedMunicipality]


@dataclass(frozen=True)
class Gap:
    mercado: Market
    ativos: int
    esperados: float
    deficit: float
    probabilidade: float
    avaliacao: Assessment


@dataclass(frozen=True)
class Gaps:
    """The business types present in a municipality's region, in ranking order. No two of them share a CNAE code."""

    municipio: Municipality
    mercados: list[Gap]


@dataclass(frozen=True)
class Competitor:
    cnpj: str
    nome: str | None
    cnae: str
    bairro: str | None
    porte: str
    mei: bool | None  # None if RFB's Simples record was unreadable
    situacao: str
    alerta: str | None
    idade_anos: float | None
    dat_inicio_atividade: date | None
    dat_situacao: date | None


@dataclass(frozen=True)
class SizeCounts:
    porte: str
    ativos: int
    inativos: int
    idade_media: float | None


@dataclass(frozen=True)
class DistrictCounts:
    bairro: str | None
    ativos: int
    aberturas_recentes: int
    encerramentos_recentes: int
    estabelecimentos_ativos: int  # the count of active establishments of any activity


@dataclass(frozen=True)
class Competitors:
    """The municipality's establishments whose main CNAE is in the market. Lists are truncated; counts are not."""

    total: int
    ativos: int
    baixados: int
    outros_inativos: int
    mei: int
    mei_desconhecido: int
    idade_media: float | None
    idade_mediana: float | None
    por_cnae: dict[str, int]
    por_porte: list[SizeCounts]
    por_bairro: list[DistrictCounts]
    mais_antigos: list[Competitor]
    abertos_recentemente: list[Competitor]
    encerrados_recentemente: list[Competitor]


@dataclass(frozen=True)
class AnnualEvents:
    ano: int
    aberturas: int
    encerramentos: int
    baixas_de_oficio: int  # the number of closings that were ex officio
    outras_inativacoes: int


@dataclass(frozen=True)
class SurvivalGroup:
    area: Literal["municipio", "uf"]
    mei: bool | None  # whether the establishments opened as MEI; None includes both groups
    horizontes: list[Survival]


@dataclass(frozen=True)
class NearbyMunicipality(Municipality):
    distancia_km: float | None
    eh_vizinho: bool
    avaliacao: Assessment
    ativos: int
    esperados: float | None
    ativos_por_10k_hab: float | None
    ativos_vizinhos: int
    # True if the municipality has no active competitor, but a neighbor or its metropolitan region has a competitor.
    eh_vazio_de_mercado: bool


@dataclass(frozen=True)
class DensityRank:
    posicao: int
    id_municipio: int
    municipio: str
    ativos: int
    ativos_por_10k_hab: float


@dataclass(frozen=True)
class StateSummary:
    uf: str
    nome: str
    municipios: int
    ativos: int
    ativos_por_10k_hab: float | None
    classificados: int  # the number of municipalities ranked by density, which requires a competitor and a population
    posicao: int | None
    mais_densos: list[DensityRank]


@dataclass(frozen=True)
class MarketArea:
    ativos_por_mil_domicilios: float | None
    ativos_area_por_mil_domicilios: float | None  # the area is the municipality and its neighbors
    regiao_metropolitana: str | None
    ativos_regiao_metropolitana: int | None
    eh_vazio_de_mercado: bool
    municipios: list[NearbyMunicipality]  # the neighbors and every other municipality within the radius, nearest first


@dataclass(frozen=True)
class SupplierCount:
    area: Literal["municipio", "microrregiao", "mesorregiao", "uf", "raio"]
    nome: str | None
    km: float | None
    principal: int
    secundario: int
    total: int


@dataclass(frozen=True)
class Supplier:
    cnpj: str
    nome: str | None
    cnae_fornecido: str
    via: Literal["principal", "secundario"]
    municipio: str
    uf: str
    distancia_km: float
    alerta: str | None


@dataclass(frozen=True)
class Suppliers:
    """The active establishments that have a supplier CNAE as their main or a secondary activity."""

    cnaes: list[Activity]
    por_area: list[SupplierCount]
    por_distancia: list[SupplierCount]
    mais_proximos: list[Supplier]


@dataclass(frozen=True)
class CheckSummary:
    nome_teste: str
    status: str
    falhas: int | None


@dataclass(frozen=True)
class SimilarMunicipalities:
    """Observed counts for the municipalities of the same state that are closest in population."""

    municipios: int
    sem_concorrentes: int


@dataclass(frozen=True)
class MarketStudy:
    mercado: Market
    municipio: RankedMunicipality  # `municipio.posicao` is the rank within the state
    ano_populacao: int | None
    raio_km: float
    data_referencia: date
    recentes_desde: date
    semelhantes: SimilarMunicipalities
    concorrentes: Competitors
    estado: StateSummary
    arredores: MarketArea
    sobrevivencia: list[SurvivalGroup]
    anos: list[AnnualEvents]
    fornecedores: Suppliers | None
    verificacoes: list[CheckSummary]


@dataclass(frozen=True)
class ComparedMunicipality(RankedMunicipality):
    """The main metrics of a municipality's study. `posicao` is the rank within the state."""

    mei: int
    mei_desconhecido: int
    idade_mediana: float | None
    fornecedores_no_raio: int | None  # None if the market has no supplier codes
    fornecedor_mais_proximo_km: float | None  # None if there is no supplier within the radius


@dataclass(frozen=True)
class MunicipalityComparison:
    mercado: Market
    raio_km: float
    data_referencia: date
    recentes_desde: date
    cnaes_fornecedores: list[Activity]
    municipios: list[ComparedMunicipality]


@dataclass(frozen=True)
class Suggestion:
    """An autocompletion entry: a market, a location, both, an establishment, a company, or a search for `rotulo`."""

    tipo: Literal["mercado", "municipio", "estado", "estudo", "empresa", "raiz", "cnpj_invalido", "busca"]
    rotulo: str
    detalhe: str | None = None
    mercado: str | None = None
    id_municipio: int | None = None
    uf: str | None = None
    cnpj: str | None = None
