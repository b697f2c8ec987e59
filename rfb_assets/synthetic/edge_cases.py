"""Define the rare valid records and the invalid records that every generated month has, whatever its size."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date, timedelta

from rfb_assets.source_schemas import RFB_ENTITIES
from rfb_assets.synthetic import text
from rfb_assets.synthetic.render import ABROAD_MUNICIPALITY, UNKNOWN_CNAE

FieldValues = dict[str, str]

DEFAULT_COMPANY = {
    "razao_social": "ARMARINHO MODELO LTDA",
    "natureza_jur": "2062",
    "qualificacao_resp": "49",
    "capital_soc": "10000,00",
    "porte": "01",
}
DEFAULT_ESTABLISHMENT = {
    "cnpj_ordem": "0001",
    "ind_matriz_filial": "1",
    "situacao": "02",
    "dat_situacao": "20150310",
    "mot_situacao": "00",
    "dat_inicio_atividade": "20150310",
    "cnae_principal": "4781400",
    "tip_logradouro": "RUA",
    "logradouro": "DAS PALMEIRAS",
    "num_logradouro": "10",
    "bairro": "CENTRO",
    "cep": "01001000",
    "uf": "SP",
    "municipio": "7107",
}
DEFAULT_SIMPLES = {
    "opcao_simples": "S",
    "dat_opcao_simples": "20150310",
    "dat_exclusao_simples": "00000000",
    "opcao_mei": "N",
    "dat_opcao_mei": "00000000",
    "dat_exclusao_mei": "00000000",
}
DEFAULTS_BY_ENTITY = {
    "empresas": DEFAULT_COMPANY,
    "estabelecimentos": DEFAULT_ESTABLISHMENT,
    "simples": DEFAULT_SIMPLES,
}
CLOSED = {"situacao": "08", "mot_situacao": "01"}
IN_RECOVERY = {"sit_especial": "RECUPERACAO JUDICIAL", "dat_sit_especial": "20230615"}
FUNDAO = {"uf": "ES", "municipio": "5643", "cep": "29185000"}
SERRA = {"uf": "ES", "municipio": "5699", "cep": "29160000"}


@dataclass(frozen=True)
class EdgeCase:
    """The records of one CNPJ root. Each record lists only the fields that override the entity's defaults."""

    categories: str = ""  # Space-separated keys of GeneratedMonth.invalid_row_counts.
    root: str | None = None
    empresas: list[FieldValues] = field(default_factory=lambda: [{}])
    estabelecimentos: list[FieldValues] = field(default_factory=lambda: [{}])
    simples: list[FieldValues] = field(default_factory=list)


def _build_company_case(categories: str = "", **fields: str) -> EdgeCase:
    return EdgeCase(categories, empresas=[fields])


def _build_establishment_case(categories: str = "", **fields: str) -> EdgeCase:
    return EdgeCase(categories, estabelecimentos=[fields])


def _build_branch_fields(order: str) -> FieldValues:
    return {"cnpj_ordem": order, "ind_matriz_filial": "2"}


def build_valid_cases() -> list[EdgeCase]:
    """Return rare valid cases that a small random month might not contain."""
    names = ("ANA EXEMPLO 12345678900", "ANA 12345678900 EXEMPLO", "ANA EXEMPLO12345678900ME", "ANA 123.456.789-00")
    return [
        EdgeCase(
            root="00000000",
            empresas=[{"capital_soc": "120000000000,00"}],
            estabelecimentos=[{}, _build_branch_fields("E08G")],
        ),
        EdgeCase(root="12ABC345", estabelecimentos=[{}, _build_branch_fields("01DE")], simples=[{}]),
        EdgeCase(root="R55231B3", estabelecimentos=[IN_RECOVERY, _build_branch_fields("0007")]),
        *(_build_company_case(razao_social=name, natureza_jur="2135", qualificacao_resp="50") for name in names),
        _build_company_case("blank_size", porte=""),
        _build_establishment_case(logradouro='RUA "B" S/N', compl_logradouro=': "B";', bairro="SÃO JOÃO"),
        _build_establishment_case(nome_fantasia="LOJA DA ANA 12345678900", compl_logradouro="A/C 123.456.789-00"),
        _build_establishment_case("cnae_not_in_bd", cnae_principal=UNKNOWN_CNAE),
        _build_establishment_case(
            "abroad", uf="EX", municipio=ABROAD_MUNICIPALITY, cep="", cidade_exterior="MIAMI", pais="249"
        ),
        _build_establishment_case("municipality_linked_by_seed", uf="MT", municipio="1182"),
        _build_establishment_case(nome_fantasia="CASA DAS CORES", cnae_principal="4741500", **FUNDAO),
        _build_establishment_case(nome_fantasia="ATACADO DAS TINTAS", cnae_principal="4679601", **SERRA),
        _build_establishment_case(
            nome_fantasia="DEPOSITO SERRANO", cnaes_secundarios="4679699,4781400,2071100", **SERRA
        ),
    ]


def build_invalid_cases(extract_date: date, cnaes: list[str]) -> list[EdgeCase]:
    blank_company = {
        "razao_social": "",
        "natureza_jur": "0000",
        "qualificacao_resp": "00",
        "capital_soc": "0,00",
        "porte": "",
    }
    day_after_extract = f"{extract_date + timedelta(1):%Y%m%d}"
    return [
        EdgeCase("duplicate_root", empresas=[blank_company, {}]),
        EdgeCase("duplicate_cnpj", estabelecimentos=[{}, {}]),
        EdgeCase("duplicate_cnpj", estabelecimentos=[{}, {**CLOSED, "dat_situacao": "20200131"}]),
        EdgeCase("duplicate_simples", simples=[{}, {"dat_opcao_simples": "20190101"}]),
        EdgeCase("two_head_offices", estabelecimentos=[CLOSED, {"cnpj_ordem": "0002"}]),
        EdgeCase("without_company", empresas=[]),
        EdgeCase(
            "mei_outside_simples", simples=[{"opcao_simples": "N", "opcao_mei": "S", "dat_opcao_mei": "20150310"}]
        ),
        EdgeCase(simples=[{"dat_opcao_simples": f"{extract_date.year + 1}0101"}]),
        _build_company_case("unknown_nature", natureza_jur="9999"),
        _build_company_case("unknown_qualification", qualificacao_resp="36"),
        _build_company_case("size_outside_domain", porte="07"),
        _build_company_case("backslash", razao_social="ACME LTDA\\", capital_soc="999999999999,00"),
        _build_establishment_case("unknown_reason", situacao="08", mot_situacao="32"),
        _build_establishment_case("unknown_country abroad", uf="EX", municipio=ABROAD_MUNICIPALITY, cep="", pais="367"),
        _build_establishment_case("cnae_not_in_bd", cnae_principal="3312101"),
        _build_establishment_case("cnae_not_in_bd", cnae_principal="8630505"),
        _build_establishment_case("unknown_municipality", municipio="9998"),
        _build_establishment_case("status_outside_domain", situacao="05"),
        _build_establishment_case("wrong_check_digits", cnpj_dv="wrong"),
        _build_establishment_case("status_before_start", dat_situacao="20100101"),
        _build_establishment_case("start_before_1900", dat_inicio_atividade="18991231", **CLOSED),
        _build_establishment_case("start_before_1900 age_out_of_range", dat_inicio_atividade="18000101"),
        _build_establishment_case("date_after_extract", dat_situacao=f"{extract_date.year + 70}0101", **CLOSED),
        _build_establishment_case("malformed_date", dat_situacao="2021221", **CLOSED),
        _build_establishment_case(dat_inicio_atividade=day_after_extract, dat_situacao=day_after_extract),
        _build_establishment_case(dat_situacao="0", dat_sit_especial="00000000"),
        _build_establishment_case(dat_situacao="", dat_inicio_atividade="00000000"),
        _build_establishment_case("short_cep", cep="1001000"),
        _build_establishment_case("malformed_cep", cep="0"),
        _build_establishment_case("nul_byte", compl_logradouro="SALA\x00 2"),
        _build_establishment_case("c1_byte", nome_fantasia="BAZAR \x8fGUA VIVA"),
        _build_establishment_case("line_feed", compl_logradouro="BLOCO A\nSALA 3"),
        _build_establishment_case("line_feed", nome_fantasia="BAZAR DA ESQUINA\n"),
        _build_establishment_case("control_bytes", logradouro="DAS\tFLORES\x1a\x7f", bairro="JOSÃ©"),
        _build_establishment_case(
            nome_fantasia="NULL", num_logradouro="NA", compl_logradouro="N/A", bairro="  CENTRO "
        ),
        _build_establishment_case(cnaes_secundarios=",".join([*cnaes[:98], cnaes[0]])),
    ]


def count_establishments(cases: list[EdgeCase]) -> int:
    return sum(len(case.estabelecimentos) for case in cases)


def count_by_category(cases: list[EdgeCase]) -> Counter[str]:
    return Counter(name for case in cases for name in case.categories.split())


def render_lines(entity: str, cases: list[EdgeCase], roots: list[str]) -> list[bytes]:
    """Return the CSV records of `entity`. A case with no CNPJ root uses the element of `roots` at the case's index."""
    lines = []
    for case, root in zip(cases, roots, strict=True):
        for overrides in getattr(case, entity):
            fields = {"cnpj_raiz": case.root or root, **DEFAULTS_BY_ENTITY[entity], **overrides}
            if entity == "estabelecimentos":
                base = text.encode_strings([fields["cnpj_raiz"] + fields["cnpj_ordem"]])
                check_digits = int(text.compute_check_digits(base)[0].as_py())
                fields["cnpj_dv"] = f"{(check_digits + (fields.get('cnpj_dv') == 'wrong')) % 100:02}"
            lines.append(text.format_record(fields.get(column, "") for column in RFB_ENTITIES[entity].columns))
    return lines
