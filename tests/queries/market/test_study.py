from collections import Counter
from statistics import mean, median

import pytest

from rfb_assets.queries.errors import AnswerError
from rfb_assets.queries.market.suppliers import cache_default_suppliers
from tests.queries.market.conftest import CLOTHING_CNAE, open_query_runner
from tests.queries.market.oracle import approximate_floats, compute_distance_km, is_ex_officio_closing, to_dict
from tests.support.pipeline import query_gold, run_rfb

BAKERIES, PAINT_SUPPLIERS = ["1091102", "4721102"], ["2071100", "4679601", "4679699"]
STATUSES = {1: "NULA", 2: "ATIVA", 3: "SUSPENSA", 4: "INAPTA", 8: "BAIXADA"}
ABBREVIATIONS = {"JD": "JARDIM", "VL": "VILA", "PQ": "PARQUE", "STA": "SANTA", "STO": "SANTO"}


@pytest.fixture(
    scope="module",
    params=[(BAKERIES, 3205309), ([CLOTHING_CNAE], 3200607), (["4741500"], 3202504)],
    ids=["bakeries of Vitória", "edge-case clothes shops of Aracruz", "no paint shop in Ibiraçu"],
)
def study_case(request, query_runner, oracle):
    codes, municipality = request.param
    study = query_runner("study", cnae=codes, municipio=municipality, raio=45, fornecedores=PAINT_SUPPLIERS)
    return study, oracle.get_market(codes), oracle.municipalities[municipality]


def compute_age(establishment, oracle):
    years = round((oracle.reference_date - establishment.dat_inicio_atividade).days / 365.25, 1)
    return years if establishment.eh_ativa and years >= 0 else None


def compute_average_age(establishments, oracle, average=mean):
    ages = [years for establishment in establishments if (years := compute_age(establishment, oracle)) is not None]
    return float(average(ages)) if ages else None


def get_display_name(establishment):
    return (
        establishment.razao_social
        if establishment.nome_fantasia in (None, "******", "-")
        else establishment.nome_fantasia
    )


def test_municipality_equals_its_row_in_the_state_ranking(study_case, oracle):
    study, market, municipality = study_case
    rows = market.rank_municipalities(list(oracle.municipalities.values()), municipality)
    assert [to_dict(study.municipio)] == approximate_floats(
        [row for row in rows if row["id_municipio"] == municipality.sk_municipio]
    )


def test_competitors_match_the_oracle(study_case, oracle):
    study, market, municipality = study_case
    establishments = sorted(
        market.filter_by_municipalities([municipality]), key=lambda establishment: establishment.cnpj_completo
    )
    active = [establishment for establishment in establishments if establishment.eh_ativa]

    def build_expected_list(establishments, key):
        return [
            {
                "cnpj": establishment.cnpj_completo,
                "nome": get_display_name(establishment),
                "cnae": establishment.cnae_principal,
                "bairro": establishment.bairro,
                "porte": oracle.sizes[establishment.sk_porte],
                "mei": establishment.opcao_mei,
                "situacao": STATUSES[establishment.sk_situacao_cadastral],
                "alerta": establishment.alerta,
                "idade_anos": compute_age(establishment, oracle),
                "dat_inicio_atividade": establishment.dat_inicio_atividade,
                "dat_situacao": establishment.dat_situacao,
            }
            for establishment in sorted(establishments, key=key, reverse=True)[:12]
        ]

    def count_establishments_by_district(establishments):
        return Counter(
            establishment.bairro and " ".join(ABBREVIATIONS.get(word, word) for word in establishment.bairro.split())
            for establishment in establishments
        )

    opened, closed = oracle.filter_recent_openings(establishments), oracle.filter_recent_closings(establishments)
    all_activity_counts = count_establishments_by_district(
        establishment
        for establishment in oracle.establishments
        if establishment.sk_municipio == municipality.sk_municipio and establishment.eh_ativa
    )
    districts = {*count_establishments_by_district(active + opened + closed)}
    districts |= {
        name for name, count in all_activity_counts.items() if name and count >= all_activity_counts.total() / 500
    }
    sizes = {
        size: [establishment for establishment in establishments if establishment.sk_porte == size]
        for size in sorted({establishment.sk_porte for establishment in establishments})
    }
    assert to_dict(study.concorrentes) == approximate_floats(
        {
            "total": len(establishments),
            "ativos": len(active),
            "baixados": sum(establishment.sk_situacao_cadastral == 8 for establishment in establishments),
            "outros_inativos": sum(
                establishment.sk_situacao_cadastral not in (2, 8) for establishment in establishments
            ),
            "mei": sum(establishment.opcao_mei is True for establishment in active),
            "mei_desconhecido": sum(establishment.opcao_mei is None for establishment in active),
            "idade_media": compute_average_age(active, oracle),
            "idade_mediana": compute_average_age(active, oracle, median),
            "por_cnae": {
                code: sum(establishment.cnae_principal == code for establishment in active)
                for code in study.mercado.codes
            },
            "por_porte": [
                {
                    "porte": oracle.sizes[size],
                    "ativos": sum(establishment.eh_ativa for establishment in size_group),
                    "inativos": sum(not establishment.eh_ativa for establishment in size_group),
                    "idade_media": compute_average_age(size_group, oracle),
                }
                for size, size_group in sizes.items()
            ],
            "por_bairro": [
                {
                    "bairro": district,
                    "ativos": count_establishments_by_district(active)[district],
                    "aberturas_recentes": count_establishments_by_district(opened)[district],
                    "encerramentos_recentes": count_establishments_by_district(closed)[district],
                    "estabelecimentos_ativos": all_activity_counts[district],
                }
                for district in sorted(
                    districts,
                    key=lambda name: (
                        -count_establishments_by_district(active)[name],
                        -all_activity_counts[name],
                        name or "~",
                    ),
                )
            ],
            "mais_antigos": build_expected_list(
                active, lambda establishment: -establishment.dat_inicio_atividade.toordinal()
            ),
            "abertos_recentemente": build_expected_list(
                opened, lambda establishment: establishment.dat_inicio_atividade
            ),
            "encerrados_recentemente": build_expected_list(closed, lambda establishment: establishment.dat_situacao),
        }
    )


def test_fixture_contains_the_edge_cases(oracle):
    clothes = [
        establishment
        for establishment in oracle.get_market([CLOTHING_CNAE]).filter_by_municipalities(
            [oracle.municipalities[3200607]]
        )
        if establishment.eh_ativa
    ]
    assert {establishment.nome_fantasia for establishment in clothes} == {"******", "-"}
    assert max(establishment.dat_inicio_atividade for establishment in clothes) > oracle.reference_date
    bakeries = oracle.get_market(BAKERIES).filter_by_municipalities([oracle.municipalities[3205309]])
    assert {"JD", "JARDIM"} <= {establishment.bairro.split()[0] for establishment in bakeries if establishment.eh_ativa}


def test_survival_and_annual_events_match_the_oracle(study_case, oracle):
    study, market, municipality = study_case

    def was_opened_as_mei(establishment):
        start, option_date, exclusion_date = (
            establishment.dat_inicio_atividade,
            establishment.dat_opcao_mei,
            establishment.dat_exclusao_mei,
        )
        return bool(start and option_date and option_date <= start <= (exclusion_date or start))

    local_establishments = market.filter_by_municipalities([municipality])
    groups = [
        (
            area,
            mei,
            [establishment for establishment in establishments if mei in (None, was_opened_as_mei(establishment))],
        )
        for area, establishments in {
            "municipio": local_establishments,
            "uf": market.filter_by_municipalities(oracle.municipalities.values()),
        }.items()
        for mei in (None, False, True)
    ]
    assert to_dict(study.sobrevivencia) == approximate_floats(
        [
            {
                "area": area,
                "mei": mei,
                "horizontes": [oracle.compute_survival(establishments, years) for years in (1, 3, 5)],
            }
            for area, mei, establishments in groups
        ]
    )
    assert study.sobrevivencia[3].horizontes[2].incertos > 0
    inactivated_by_year = {
        year: [
            establishment
            for establishment in local_establishments
            if establishment.dat_situacao.year == year and not establishment.eh_ativa
        ]
        for year in range(2012, 2027)
    }
    assert to_dict(study.anos) == [
        {
            "ano": year,
            "aberturas": sum(establishment.dat_inicio_atividade.year == year for establishment in local_establishments),
            "encerramentos": sum(establishment.sk_situacao_cadastral == 8 for establishment in establishments),
            "baixas_de_oficio": sum(map(is_ex_officio_closing, establishments)),
            "outras_inativacoes": sum(establishment.sk_situacao_cadastral != 8 for establishment in establishments),
        }
        for year, establishments in inactivated_by_year.items()
    ]


def test_state_summary_and_market_area_match_the_oracle(study_case, oracle, demo_environment):
    study, market, municipality = study_case
    municipalities = list(oracle.municipalities.values())
    ranked = sorted(
        (candidate for candidate in municipalities if market.count_active_establishments([candidate])),
        key=lambda candidate: (-market.compute_density([candidate]), candidate.sk_municipio),
    )
    ranks = {
        candidate.sk_municipio: 1
        + sum(market.compute_density([peer]) > market.compute_density([candidate]) for peer in ranked)
        for candidate in ranked
    }
    assert to_dict(study.estado) == approximate_floats(
        {
            "uf": "ES",
            "nome": "Espírito Santo",
            "municipios": 78,
            "ativos": market.count_active_establishments(municipalities),
            "ativos_por_10k_hab": market.compute_density(municipalities),
            "classificados": len(ranked),
            "posicao": ranks.get(municipality.sk_municipio),
            "mais_densos": [
                {
                    "posicao": ranks[candidate.sk_municipio],
                    "id_municipio": candidate.sk_municipio,
                    "municipio": candidate.nome_municipio,
                    "ativos": market.count_active_establishments([candidate]),
                    "ativos_por_10k_hab": market.compute_density([candidate]),
                }
                for index, candidate in enumerate(ranked)
                if index < 8 or candidate is municipality
            ],
        }
    )

    def count_active_in_metro_region(municipality):
        region = [
            candidate
            for candidate in municipalities
            if candidate.nome_regiao_metropolitana == municipality.nome_regiao_metropolitana
        ]
        return (
            None
            if municipality.nome_regiao_metropolitana == "NÃO PERTENCE"
            else market.count_active_establishments(region)
        )

    def is_gap(municipality):
        return not market.count_active_establishments([municipality]) and bool(
            market.count_active_establishments(oracle.neighbors[municipality.sk_municipio])
            or count_active_in_metro_region(municipality)
        )

    neighbors = oracle.neighbors[municipality.sk_municipio]
    nearby_municipalities = [
        candidate
        for candidate in municipalities
        if candidate is not municipality
        and (candidate in neighbors or compute_distance_km(municipality, candidate) <= 45)
    ]
    area = [municipality, *neighbors]
    omitted_fields = {"deficit", "probabilidade", "pares"}
    assert to_dict(study.arredores) == approximate_floats(
        {
            "ativos_por_mil_domicilios": market.count_active_establishments([municipality])
            * 1000
            / municipality.domicilios_2022,
            "ativos_area_por_mil_domicilios": market.count_active_establishments(area)
            * 1000
            / sum(candidate.domicilios_2022 for candidate in area),
            "regiao_metropolitana": None
            if count_active_in_metro_region(municipality) is None
            else municipality.nome_regiao_metropolitana,
            "ativos_regiao_metropolitana": count_active_in_metro_region(municipality),
            "eh_vazio_de_mercado": is_gap(municipality),
            "municipios": [
                {
                    field: value
                    for field, value in market.compute_estimate(candidate).items()
                    if field not in omitted_fields
                }
                | {
                    "distancia_km": compute_distance_km(municipality, candidate),
                    "eh_vizinho": candidate in neighbors,
                    "eh_vazio_de_mercado": is_gap(candidate),
                }
                for candidate in sorted(
                    nearby_municipalities, key=lambda candidate: compute_distance_km(municipality, candidate)
                )
            ],
        }
    )


def test_suppliers_match_the_oracle(study_case, oracle):
    study, _, municipality = study_case
    supplier_rows = [
        (
            compute_distance_km(municipality, location),
            "principal" if establishment.cnae_principal in PAINT_SUPPLIERS else "secundario",
            establishment,
            location,
            codes,
        )
        for establishment in sorted(oracle.establishments, key=lambda establishment: establishment.cnpj_completo)
        if establishment.eh_ativa and (location := oracle.municipalities.get(establishment.sk_municipio))
        if (
            codes := [
                code
                for code in PAINT_SUPPLIERS
                if code == establishment.cnae_principal or code in (establishment.cnaes_secundarios or "")
            ]
        )
    ]

    def count_suppliers(predicate):
        vias = Counter(via for distance, via, _, location, _ in supplier_rows if predicate(distance, location))
        return vias["principal"], vias["secundario"], vias.total()

    suppliers = study.fornecedores
    assert [(area.principal, area.secundario, area.total) for area in suppliers.por_area + suppliers.por_distancia] == [
        *(
            count_suppliers(lambda _, location, key=key: getattr(location, key) == getattr(municipality, key))
            for key in ("sk_municipio", "id_microrregiao", "id_mesorregiao", "sigla_uf")
        ),
        *(count_suppliers(lambda distance, _, max_km=max_km: distance <= max_km) for max_km in (11.25, 22.5, 45)),
    ]
    assert len(suppliers.mais_proximos) == 12
    assert [tuple(to_dict(supplier).values()) for supplier in suppliers.mais_proximos] == [
        (
            *(
                establishment.cnpj_completo,
                get_display_name(establishment),
                establishment.cnae_principal if via == "principal" else codes[0],
                via,
            ),
            *(location.nome_municipio, "ES", distance, establishment.alerta),
        )
        for distance, via, establishment, location, codes in sorted(supplier_rows, key=lambda row: row[:2])[:12]
    ]


def test_default_study_is_the_configured_case_and_matches_its_mart(query_runner, demo_environment):
    study = query_runner("study")
    assert (study.mercado.codes, study.municipio.municipio, study.raio_km) == (["4741500"], "Fundão", 100)
    assert query_gold(demo_environment.data_paths, "select count(*) from mart_fornecedores_proximos") == [
        (study.fornecedores.por_distancia[-1].total,)
    ]
    [(warning_count,)] = query_gold(
        demo_environment.data_paths, "select count(*) from dq_historico_testes where status = 'warn'"
    )
    assert sum(check.status == "warn" for check in study.verificacoes) == warning_count > 0


def test_business_type_sets_the_default_supplier_codes(query_runner):
    assert [activity.codigo for activity in query_runner("study", cnae="farmácia").fornecedores.cnaes] == ["4644301"]
    assert query_runner("study", cnae="advogado").fornecedores is None


def test_state_without_a_municipality_is_rejected(query_runner):
    with pytest.raises(AnswerError, match="rfb where"):
        query_runner("study", cnae="1091102", uf="ES")


def test_distances_are_measured_between_seats(sample_query_runner):
    def get_distances(municipality):
        return {
            nearby.municipio: nearby.distancia_km
            for nearby in sample_query_runner("study", municipio=municipality).arredores.municipios
        }

    from_vitoria = get_distances("Vitória/ES")
    distances_km = [from_vitoria["Vila Velha"], from_vitoria["Fundão"], get_distances("Manaus")["Iranduba"]]
    # The (north-south, east-west) offsets between the GeoNames seats are (1.15, 4.72), (42.84, 6.98) and (20.33, 17.89)
    # km.
    assert distances_km == pytest.approx([4.86, 43.4, 27.08], abs=0.06)


def test_every_code_of_a_market_is_counted(sample_query_runner, released_sample, tmp_path):
    assert sample_query_runner("study", cnae=BAKERIES, municipio="Sorocaba/SP").concorrentes.ativos == 2
    options = "--cnae", "1091102", "--cnae", "4721102", "--municipio", "Sorocaba/SP"
    run_rfb(released_sample.env, "report", *options, "--out", str(report := tmp_path / "study.html"))
    assert all(code in report.read_text("utf-8") for code in ("10.91-1-02", "47.21-1-02"))


def test_density_rank_excludes_municipalities_without_competitors(sample_query_runner):
    study = sample_query_runner("study", cnae="4789004", municipio="São Paulo")
    assert (study.estado.posicao, study.estado.classificados, study.estado.municipios) == (5, 5, 645)
    assert 0 < study.municipio.ativos_por_10k_hab < 0.005


def test_market_gap_reports_the_distance_to_the_nearest_competitor(sample_query_runner):
    study = sample_query_runner("study", cnae=CLOTHING_CNAE, municipio="Novo Airão/AM")
    assert (study.arredores.eh_vazio_de_mercado, study.municipio.ativos) == (True, 0)
    assert study.municipio.concorrente_mais_proximo == "Itacoatiara/AM"
    # The expected distance is from 2.62° S 60.94° W to 3.14° S 58.44° W.
    assert study.municipio.concorrente_mais_proximo_km == pytest.approx(284, abs=2)
    assert study.municipio.avaliacao != "carente"


@pytest.mark.parametrize("fornecedores", [[], ["2071100", "4781400"]], ids=["default codes", "custom codes"])
def test_cached_suppliers_give_the_same_study_as_the_registry(query_runner, demo_environment, fornecedores):
    values = {"cnae": "padaria", "municipio": "Serra", "fornecedores": fornecedores}
    with open_query_runner(demo_environment) as run_cached_query:
        with run_cached_query.engine.open_session() as session:
            assert (
                0
                < session.count_rows(cache_default_suppliers(session))
                < session.count_rows("from estabelecimentos where eh_ativa")
            )
        study = run_cached_query("study", **values)
    assert to_dict(study) == approximate_floats(to_dict(query_runner("study", **values)))
    assert study.fornecedores.por_area[-1].secundario > 0


def test_radius_counts_suppliers_across_a_state_border(sample_query_runner, released_sample):
    values = {"cnae": "pedreiro", "municipio": "Extrema/MG", "raio": 400}
    with open_query_runner(released_sample) as run_cached_query:
        with run_cached_query.engine.open_session() as session:
            cache_default_suppliers(session)
        suppliers = run_cached_query("study", **values).fornecedores
    assert suppliers == sample_query_runner("study", **values).fornecedores
    assert 0 < suppliers.por_area[-1].total < suppliers.por_distancia[-1].total


def test_main_activity_suppliers_are_listed_first(query_runner, oracle):
    active_establishments = [
        establishment
        for establishment in oracle.get_market([CLOTHING_CNAE]).filter_by_municipalities(
            [oracle.municipalities[3205002]]
        )
        if establishment.eh_ativa
    ]
    suppliers = query_runner("study", municipio="Serra", fornecedores=CLOTHING_CNAE).fornecedores.mais_proximos
    assert len(active_establishments) > 12
    assert [supplier.cnpj for supplier in suppliers] == sorted(
        establishment.cnpj_completo for establishment in active_establishments
    )[:12]
