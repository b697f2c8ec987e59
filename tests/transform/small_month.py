"""A month defined row by row. Every expected value, here and in the tests, is derived from the specification.

The municipalities have real seats, but fictional centroids and borders. Vila Nova is too new to have a seat.

    Aimorés (MG) ── Aracruz ── Fundão ── Serra ── Vitória      Ibiraçu      São Paulo
                               └────── one metropolitan region ──────┘
"""

import random
from datetime import date

from rfb_assets.month import Month
from rfb_assets.storage.catalog import Overrides
from tests.transform.source_writer import CompanyRecords, append_check_digits, assign_roots

MONTH, EXTRACT_DATE = Month("2025-02"), date(2025, 2, 8)
REFERENCE_DATE = date(2025, 2, 28)  # In a non-leap year, 28 February is the anniversary of a 29 February start date.
OVERRIDES = Overrides(data_referencia=REFERENCE_DATE)
UNKNOWN_LABEL, MASKED_CPF, MASKED_PHONE, MASKED_EMAIL = "NÃO INFORMADO", "***.***.***-**", "(**) *****-****", "***@***"

FUNDAO, SERRA, ARACRUZ, VITORIA, IBIRACU = 3202207, 3205002, 3200607, 3205309, 3202504
AIMORES, SAO_PAULO, BOA_ESPERANCA, VILA_NOVA, ABROAD = 3101102, 3550308, 5101837, 3299990, -1
MUNICIPALITIES = {  # Each value is (name, UF, RFB code in BD's format, centroid, population, households, area in km²).
    FUNDAO: ("Fundão", "ES", "5643", "POINT(-40 -20)", 10_000, 4000, 200),
    SERRA: ("Serra", "ES", "5699", "POINT(-40 -20.5)", 20_000, 6000, 300),
    ARACRUZ: ("Aracruz", "ES", "5611", "POINT(-40 -19.101)", 20_001, 5000, 500),
    VITORIA: ("Vitória", "ES", "5705", "POINT(-40 -20.9)", 40_000, 0, 100),
    IBIRACU: ("Ibiraçu", "ES", "5649", "POINT(-40 -19.9)", None, None, None),
    AIMORES: ("Aimorés", "MG", "21", "POINT(-40.5 -20)", 5000, 2000, 1400),
    SAO_PAULO: ("São Paulo", "SP", "7107", "POINT(-46.6 -23.6)", 1_000_000, 400_000, 1500),
    BOA_ESPERANCA: ("Boa Esperança do Norte", "MT", "", "POINT(-54.9 -13.5)", None, None, None),
    VILA_NOVA: ("Vila Nova", "ES", "5998", "POINT(-40.4047 -20.8331)", None, None, None),
}
RFB_CODES = {municipality: row[2].zfill(4) for municipality, row in MUNICIPALITIES.items()} | {
    BOA_ESPERANCA: "1182",
    ABROAD: "9707",
}

# Each mart is tested on a dedicated CNAE code, which no other row uses.
DEFAULT_CNAE, RICE_CNAE, RANKING_CNAE, MARKET_CNAE, INACTIVE_CNAE, COHORT_CNAE, EVENTS_CNAE = (
    4781400,
    111301,
    4741500,
    5611201,
    1091102,
    9602501,
    6201501,
)
PAINT_MAKER, PAINT_SELLER, BUILDING_SELLER, NOT_IN_BD = 2071100, 4679601, 4679699, 8888888

# Maps a reference date to the published age, in years, of an establishment that started on 2021-05-06. REFERENCE_DATE
# is fixed, so the tests shift the start date instead.
AGES = {"2025-02-08": 3.8, "2025-03-12": 3.8, "2025-03-13": 3.9, "2025-04-17": 3.9, "2025-04-18": 4.0}

MASKS = {
    "ANA 12345678900": f"ANA {MASKED_CPF}",
    "12345678900 ANA": f"{MASKED_CPF} ANA",
    "12345678900": MASKED_CPF,
    "ANA12345678900ME": f"ANA{MASKED_CPF}ME",
    "ANA 123.456.789-00 ME": f"ANA {MASKED_CPF} ME",
    "CPF123.456.789-00": f"CPF{MASKED_CPF}",
    "12345678900 98765432100 11122233344": f"{MASKED_CPF} {MASKED_CPF} {MASKED_CPF}",
    "12345678900/123.456.789-00": f"{MASKED_CPF}/{MASKED_CPF}",
    "JOÃO 12345678900É": f"JOÃO {MASKED_CPF}É",
    "LOTE 123456789012": "LOTE 123456789012",
    "LOTE 1234567890": "LOTE 1234567890",
    "12.345.678 ANA": "12.345.678 ANA",
    "12.345.678 ANA 12345678900": f"12.345.678 ANA {MASKED_CPF}",
    **{
        f"ANA {cpf} ME": f"ANA {MASKED_CPF} ME"
        for cpf in ("111444777-35", "111.444.777.35", "111 444 777 35", "111.444.777/35", "011144477735")
    },
    "BOLOS (27) 99999-0000 ANA@EXAMPLE.COM": f"BOLOS {MASKED_PHONE} {MASKED_EMAIL}",
    "FONE 27 99999-0000": f"FONE {MASKED_PHONE}",
    **{
        text: text
        for text in ("QUADRA 12 LOTE 345 CASA 6789", "BR 101 KM 245,5", "SAFRA 12 2019-2020", "LOTES 11 12 13 14 15 16")
    },
}
TEXT_FRAGMENTS = ["12345678900", "123.456.789-00", "12.345.678", "7", "ANA", "Ç", " ", "-", ".", "/", "\n", '"', ";"]
RANDOM_TEXTS = sorted({"".join(random.Random(seed).choices(TEXT_FRAGMENTS, k=2 + seed % 6)) for seed in range(300)})
CEPS = {"29185000": "29185000", "1001000": "01001000", " 29185000 ": "29185000", "0": None, "291850": None, "": None}
CEPS |= {"2918500A": None, "291850001": None}
DATES = {  # Maps the source text to the expected (date, date key).
    "20200229": (date(2020, 2, 29), 20200229),
    " 20200301": (date(2020, 3, 1), 20200301),
    "19000101": (date(1900, 1, 1), 19000101),
    "20261231": (date(2026, 12, 31), 20261231),
    "18991231": (date(1899, 12, 31), -2),
    "20270101": (date(2027, 1, 1), -2),
    **dict.fromkeys(["", "0", "00000000", "2021221", "20210229", "20211301", "2021-2-3", "202102011"], (None, -1)),
}
SIZES = {"00": (0, "N/A"), "01": (1, "MICRO"), "3": (3, "PEQUENA"), "05": (5, "DEMAIS"), "07": (-1, None)}
SIZES[""] = (-1, None)
STATUSES = {"01": 1, "02": 2, "2": 2, "03": 3, "04": 4, "08": 8, "05": -1, "": -1}
# Each value is (start date, status, status date, expected flags). The flags are `eligible` and `survived` at 1, 3 and 5
# years.
SURVIVAL = {
    "closed on its first anniversary": ("20150610", "08", "20160610", (1, 1, 1, 0, 1, 0)),
    "closed on the eve of it": ("20150610", "08", "20160609", (1, 0, 1, 0, 1, 0)),
    "closed on its third": ("20150610", "08", "20180610", (1, 1, 1, 1, 1, 0)),
    "unfit on the eve of its fifth": ("20150610", "04", "20200609", (1, 1, 1, 1, 1, 0)),
    "suspended on its fifth": ("20150610", "03", "20200610", (1, 1, 1, 1, 1, 1)),
    "leap day, closed on 28 February": ("20160229", "08", "20170228", (1, 1, 1, 0, 1, 0)),
    "leap day, closed on 27 February": ("20160229", "08", "20170227", (1, 0, 1, 0, 1, 0)),
    "leap day, one year old at REFERENCE_DATE": ("20240229", "02", "20240229", (1, 1, 0, 0, 0, 0)),
    "leap day, five years old at REFERENCE_DATE": ("20200229", "02", "20200229", (1, 1, 1, 1, 1, 1)),
    "three years old at REFERENCE_DATE": ("20220228", "02", "20220228", (1, 1, 1, 1, 0, 0)),
    "a day short of a year": ("20240301", "02", "20240301", (0, 0, 0, 0, 0, 0)),
    "closed without a date": ("20150610", "08", "0", (1, 0, 1, 0, 1, 0)),
    "closed outside the calendar": ("20150610", "08", "20990101", (1, 0, 1, 0, 1, 0)),
    "too young, with a closing date ahead": ("20240601", "08", "20260101", (0, 0, 0, 0, 0, 0)),
}
# Maps (status, reason) to whether five-year survival is uncertain, for an establishment that started in 2018 and
# changed status in 2024.
UNCERTAIN = {
    **{("08", reason): True for reason in ("13", "14", "15", "66", "71", "73")},
    ("04", "63"): True,
    ("08", "01"): False,
    ("03", "00"): False,
    ("02", "00"): False,
}
UNCERTAIN_CNAES = {case: 9800001 + index for index, case in enumerate(UNCERTAIN)}
CAPITALS = {"1000": 1000, "1000,5": 1000.5, "1.000": None, "1e5": None, "1.000,00": None, "11144477735": None}
SURVIVAL_CNAES = {case: 9700001 + index for index, case in enumerate(SURVIVAL)}


def build_establishment(municipality, cnae=DEFAULT_CNAE, status="02", **fields):
    uf = MUNICIPALITIES[municipality][1] if municipality in MUNICIPALITIES else "EX"
    return {
        "municipio": RFB_CODES[municipality],
        "uf": uf,
        "cnae_principal": f"{cnae:07}",
        "situacao": status,
        **fields,
    }


def build_lifecycle(cnae, start, status, end, municipality=SAO_PAULO):
    return build_establishment(municipality, cnae, status, dat_inicio_atividade=start, dat_situacao=end)


def build_company(*establishments):
    """Return a company whose head office is the first of `establishments`, and whose branches are the rest."""
    return CompanyRecords(
        [{**fields, **build_office(order, is_head_office=order == 1)} for order, fields in enumerate(establishments, 1)]
    )


def build_office(order, status=None, is_head_office=True):
    return {"cnpj_ordem": f"{order:04}", "ind_matriz_filial": "1" if is_head_office else "2"} | (
        {"situacao": status} if status else {}
    )


def override_company(**fields):
    return CompanyRecords(empresas=[fields])


def override_establishment(**fields):
    return CompanyRecords([fields])


def build_duplicates(label, entity, *records):
    return {
        (label, 1): CompanyRecords(**{entity: list(records)}),
        (label, 2): CompanyRecords(**{entity: list(records[::-1])}),
    }


def _shift_start_date(reference_date):
    return f"{REFERENCE_DATE - (date.fromisoformat(reference_date) - date(2021, 5, 6)):%Y%m%d}"


def _fill_text_fields(text):
    fields = dict.fromkeys(["nome_fantasia", "logradouro", "num_logradouro", "compl_logradouro", "bairro"], text)
    return CompanyRecords(
        [{**fields, "tip_logradouro": ""}, build_office(2, is_head_office=False)], [{"razao_social": text}]
    )


BLANK_COMPANY = {"razao_social": " ", "natureza_jur": "0000", "capital_soc": "0,00", "porte": ""}
COMPANIES = {
    "plain": CompanyRecords(simples=[{"dat_opcao_mei": "20160101", "dat_exclusao_mei": "20170101"}]),
    "mei": CompanyRecords(simples=[{"opcao_mei": "S", "dat_opcao_mei": "20160101"}]),
    "mei by its dates alone": CompanyRecords(simples=[{"opcao_mei": "", "dat_opcao_mei": "20160101"}]),
    "lower case": CompanyRecords([{"cnpj_raiz": "12abc346", "cnpj_ordem": "0001"}], root="12ABC346"),
    "not started yet": override_establishment(dat_inicio_atividade="20250618"),
    "in recovery": override_establishment(sit_especial="RECUPERACAO JUDICIAL", dat_sit_especial="20230615"),
    **{("capital", text): override_company(capital_soc=text) for text in CAPITALS},
    **{
        ("uncertain", *case): CompanyRecords(
            [build_lifecycle(cnae, "20180301", case[0], "20240601") | {"mot_situacao": case[1]}]
        )
        for case, cnae in UNCERTAIN_CNAES.items()
    },
    "trade name": override_establishment(
        nome_fantasia=" Açaí da Praça ", cnaes_secundarios="4781400,111301, 0111301,8888888,"
    ),
    "blank trade name": override_establishment(nome_fantasia="   "),
    **{
        ("age", reference_date): override_establishment(dat_inicio_atividade=_shift_start_date(reference_date))
        for reference_date in AGES
    },
    **{("mask", text): _fill_text_fields(text) for text in MASKS},
    **{("random text", text): override_establishment(nome_fantasia=text) for text in RANDOM_TEXTS},
    **{("cep", text): override_establishment(cep=text) for text in CEPS},
    **{("date", text): override_establishment(dat_inicio_atividade=text, dat_situacao=text) for text in DATES},
    **{("size", text): override_company(porte=text) for text in SIZES},
    **{("status", text): override_establishment(situacao=text) for text in STATUSES},
    **{("nature", code): override_company(natureza_jur=code) for code in ("2135", "4014", "4120", "0000", "9999", "")},
    "largest capital": override_company(capital_soc="999999999999,99"),
    "short codes": CompanyRecords(
        [{"cnpj_raiz": "191", "cnpj_ordem": "1", "cnae_principal": "111301", "municipio": "21", "mot_situacao": "1"}],
        [{"natureza_jur": "0"}],
        [{"cnpj_raiz": "00191"}],
        root="00000191",
    ),
    "spaces": CompanyRecords(
        [{"cnpj_raiz": " 91234567", "cnae_principal": " 4781400 ", "municipio": "7107 ", "situacao": " 02"}],
        [{"cnpj_raiz": "91234567 ", "natureza_jur": " 2062", "porte": " 03 ", "capital_soc": " 5,00 "}],
        [{"cnpj_raiz": " 91234567 ", "opcao_simples": " S"}],
        root="91234567",
    ),
    "zeros": CompanyRecords([{}, {"cnpj_ordem": "E08G", "ind_matriz_filial": "2"}], root="00000000"),
    "letters inside": CompanyRecords([{"cnpj_ordem": "01DE"}], simples=[{}], root="12ABC345"),
    "letter first": CompanyRecords(
        [{"cnpj_ordem": "0007", "cnaes_secundarios": "0111301"}], simples=[{}], root="R55231B3"
    ),
    # These companies are excluded from bh_empresas. Each of the first three also fails all subsequent joins.
    "no company": CompanyRecords([build_establishment(ABROAD, NOT_IN_BD)], empresas=[]),
    "no nature": CompanyRecords([build_establishment(ABROAD, NOT_IN_BD)], [{"natureza_jur": "9999"}]),
    "no cnae": CompanyRecords([build_establishment(ABROAD, NOT_IN_BD)]),
    "abroad": CompanyRecords([build_establishment(ABROAD)]),
    "linked by the seed": CompanyRecords([build_establishment(BOA_ESPERANCA)]),
    # In these duplicate records, the row that deduplication must keep comes first.
    **build_duplicates("blank company", "empresas", {}, BLANK_COMPANY),
    **build_duplicates("named", "empresas", {"razao_social": "Z", "natureza_jur": "0000"}, {"razao_social": ""}),
    **build_duplicates(
        "with a nature", "empresas", {"razao_social": "Z"}, {"razao_social": "A", "natureza_jur": "0000"}
    ),
    **build_duplicates(
        "lowest nature", "empresas", {"razao_social": "Z"}, {"razao_social": "A", "natureza_jur": "2135"}
    ),
    **build_duplicates("lowest name", "empresas", {"razao_social": "A", "porte": "05"}, {"razao_social": "B"}),
    **build_duplicates("latest status", "estabelecimentos", {"situacao": "08", "dat_situacao": "20200131"}, {}),
    **build_duplicates("dated status", "estabelecimentos", {}, {"situacao": "08", "dat_situacao": "2021221"}),
    **build_duplicates("tied", "estabelecimentos", {"nome_fantasia": "A"}, {"nome_fantasia": "B"}),
    **build_duplicates("identical", "estabelecimentos", {}, {}, {}),
    **build_duplicates("latest option", "simples", {"opcao_simples": "N", "dat_opcao_simples": "20190101"}, {}),
    **build_duplicates("tied option", "simples", {"opcao_simples": "N"}, {}),
    "spelled twice": CompanyRecords([{"cnpj_raiz": "5678", "dat_situacao": "20200131"}, {}], root="00005678"),
    "active second head office": CompanyRecords(
        [build_office(1, "08"), build_office(2, "02"), build_office(3, "02", is_head_office=False)]
    ),
    "two active head offices": CompanyRecords([build_office(3, "02"), build_office(2, "02")]),
    "two closed head offices": CompanyRecords([build_office(2, "08"), build_office(1, "04")]),
    "ranked": build_company(
        *[
            build_establishment(municipality, RANKING_CNAE)
            for municipality in (FUNDAO, SERRA, SERRA, ARACRUZ, ARACRUZ, IBIRACU, AIMORES, ABROAD)
        ],
        *[build_establishment(municipality, RANKING_CNAE, "08") for municipality in (SERRA, VITORIA)],
    ),
    "market": build_company(
        *[build_establishment(municipality, MARKET_CNAE) for municipality in (SERRA, SERRA, SERRA, AIMORES)],
        *[build_establishment(municipality, MARKET_CNAE, "04") for municipality in (SERRA, FUNDAO, FUNDAO, SAO_PAULO)],
    ),
    "no market": build_company(build_establishment(SERRA, INACTIVE_CNAE, "08"), build_establishment(SERRA, NOT_IN_BD)),
    **{
        ("survival", case): CompanyRecords([build_lifecycle(SURVIVAL_CNAES[case], *history[:3])])
        for case, history in SURVIVAL.items()
    },
    "cohort": build_company(
        build_lifecycle(COHORT_CNAE, "20210101", "02", "20210101", FUNDAO),
        build_lifecycle(COHORT_CNAE, "20211231", "08", "20230101", SERRA),
        build_lifecycle(COHORT_CNAE, "20210601", "08", "20210701", SERRA),
        build_lifecycle(COHORT_CNAE, "20210601", "08", "20240601", SERRA),
        build_lifecycle(COHORT_CNAE, "20210601", "02", "20210601", ABROAD),
        build_lifecycle(COHORT_CNAE, "0", "02", "20210601", SERRA),
        build_lifecycle(COHORT_CNAE, "18991231", "02", "20210601", SERRA),
    ),
    "events": build_company(
        build_lifecycle(EVENTS_CNAE, "20180101", "02", "20190101"),
        build_lifecycle(EVENTS_CNAE, "20181231", "08", "20200101"),
        build_lifecycle(EVENTS_CNAE, "20180601", "04", "20200601"),
        build_lifecycle(EVENTS_CNAE, "20200601", "08", "0"),
        build_lifecycle(EVENTS_CNAE, "0", "08", "20200601"),
        build_lifecycle(EVENTS_CNAE, "18991231", "03", "20210601"),
        build_lifecycle(EVENTS_CNAE, "20220601", "08", "20990101"),
        build_lifecycle(EVENTS_CNAE, "0", "", "20230601"),
        build_lifecycle(EVENTS_CNAE, "0", "05", "20230601"),
    ),
    "local supplier": CompanyRecords(
        [build_establishment(FUNDAO, PAINT_SELLER, cnaes_secundarios="2071100", nome_fantasia="ANA 12345678900")]
    ),
    "secondary supplier": CompanyRecords([build_establishment(SERRA, cnaes_secundarios="4679699,0111301,4679601")]),
    "supplier at the edge": CompanyRecords([build_establishment(VILA_NOVA, PAINT_MAKER)]),
    "supplier in the capital": CompanyRecords([build_establishment(VITORIA, PAINT_MAKER)]),
    "supplier in another state": CompanyRecords([build_establishment(AIMORES, BUILDING_SELLER)]),
    "no suppliers": build_company(
        build_establishment(SAO_PAULO, PAINT_MAKER),
        build_establishment(FUNDAO, PAINT_MAKER, "08"),
        build_establishment(ABROAD, PAINT_MAKER),
    ),
}
ROOTS = assign_roots(COMPANIES)
WITHOUT_A_KEY = {"blank check digits": override_establishment(cnpj_dv="")}


def get_cnpj(label, order=1):
    return append_check_digits(f"{ROOTS[label]}{order:0>4}")


CNAES = [
    DEFAULT_CNAE,
    RICE_CNAE,
    RANKING_CNAE,
    MARKET_CNAE,
    INACTIVE_CNAE,
    COHORT_CNAE,
    EVENTS_CNAE,
    PAINT_MAKER,
    PAINT_SELLER,
    BUILDING_SELLER,
]
CNAES += [*SURVIVAL_CNAES.values(), *UNCERTAIN_CNAES.values()]
LOOKUPS = {
    "cnaes": [(f"{code:07}", "Como a Receita a chama") for code in [*CNAES, NOT_IN_BD]],
    "municipios": [(code, "COMO A RECEITA O CHAMA") for code in RFB_CODES.values()],
    "naturezas": [
        *[("0000", "Natureza não informada"), ("2062", "Sociedade Empresária Limitada")],
        *[("2135", "Empresário (Individual)"), ("4014", "Empresa Individual Imobiliária"), ("4120", "Produtor Rural")],
    ],
    "motivos": [("00", "SEM MOTIVO"), ("01", "EXTINCAO"), ("01", "EXTINCAO DE NOVO")],
    "paises": [("105", "BRASIL")],
    "qualificacoes": [("49", "Sócio-Administrador")],
}
BD = {
    "municipio": [
        (
            *(municipality, code, name, uf, f"Estado {uf}", "Região", 11, f"Meso de {name}", 22, f"Micro de {name}"),
            *(33, "Intermediária", 44, "Imediata", centroid),
        )
        for municipality, (name, uf, code, centroid, *_) in MUNICIPALITIES.items()
    ],
    "cnae_2": [
        (code, f"Subclasse nº {code}", code[:5], "Classe", code[:3], "Comércio", code[:2], "Divisão", "G", "Seção")
        for code in (f"{code:07}" for code in CNAES)
    ],
    "populacao": [
        *[(2024, municipality, row[4]) for municipality, row in MUNICIPALITIES.items() if municipality != IBIRACU],
        *[(2020, FUNDAO, 8000), (2020, IBIRACU, 12_000), (2024, None, 777), (2025, FUNDAO, 11_000)],
    ],
    "pib": [
        *[(2021, municipality, 500_000, 100_000, 400_000) for municipality in MUNICIPALITIES],
        *[(year, FUNDAO, 400_000, 100_000, 300_000) for year in (2020, 2022)],
    ],
    "censo_2022_municipio": [
        (municipality, households, 9000, area, 0.95, 36, 99.5, 60.5)
        for municipality, (*_, households, area) in MUNICIPALITIES.items()
        if area
    ],
    "renda_responsavel_2022": [(FUNDAO, 2345.67), (SERRA, 3000), (ARACRUZ, "X")],
    "regiao_metropolitana_2017": [
        *[("A Ride", "RIDE", FUNDAO), ("RM Zeta", "RM", FUNDAO)],
        *[("RM Vitória", "RM", municipality) for municipality in (FUNDAO, SERRA, VITORIA, IBIRACU)],
    ],
    "vizinhanca_municipio": [
        *[(2024, FUNDAO, SERRA), (2024, FUNDAO, SERRA), (2024, SERRA, FUNDAO), (2024, ARACRUZ, FUNDAO)],
        *[(2024, SERRA, VITORIA), (2024, AIMORES, ARACRUZ)],
        *[(2024, FUNDAO, FUNDAO), (2024, FUNDAO, 9999999), (2020, FUNDAO, IBIRACU), (2025, SERRA, IBIRACU)],
    ],
}
