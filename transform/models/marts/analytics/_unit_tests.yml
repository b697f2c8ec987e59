unit_tests:
  - name: equal_densities_share_a_rank_and_rounding_does_not_make_a_tie
    description: Municipalities 1 and 2 have 2 per 10,000; municipality 3 has 1.9996; municipality 4 is in another state.
    model: mart_concorrencia_municipio
    given:
      - &activities
        input: ref('dim_cnae')
        format: sql
        rows: |
          select *, '' as descricao_subclasse
          from (values (-1, '-1'), (1, '0000001'), (2, '0000002'), (3, '0000003')) as t (sk_cnae, codigo_subclasse)
      - input: ref('dim_municipio')
        format: sql
        rows: |
          select *, '' as nome_municipio
          from (values (1, 'ES', 10000), (2, 'ES', 5000), (3, 'ES', 5001), (4, 'MG', 20000), (5, 'ES', null))
            as t (sk_municipio, sigla_uf, populacao)
      - input: ref('fct_resumo_mensal')
        format: sql
        rows: |
          select *, 1 as sk_cnae
          from (values (1, 2, 2), (1, 3, 0), (2, 1, 1), (3, 1, 1), (4, 1, 1), (5, 1, 1))
            as t (sk_municipio, qtd_estabelecimentos, qtd_ativos)
    expect:
      format: csv
      rows: |
        sk_municipio,ativos,inativos,ativos_por_10k_hab,ranking_uf
        1,2,3,2.0,1
        2,1,0,2.0,1
        3,1,0,2.0,3
        4,1,0,0.5,1
        5,1,0,,

  - name: gap_requires_an_active_competitor_in_a_neighbor_or_the_metro_region
    description: >-
      Municipality 2 borders 1 and 3, and 4 shares a metro region with 1. Municipality 3 gets no row, since its only
      neighbour has no active establishment; an unknown CNAE produces no gaps.
    model: mart_concorrencia_area_mercado
    given:
      - *activities
      - input: ref('dim_municipio')
        format: sql
        rows: |
          select *, '' as nome_municipio, '' as sigla_uf
          from (values
            (1, 'RM', 1000, 10), (2, 'NÃO PERTENCE', 3000, 30), (3, 'NÃO PERTENCE', 4000, 60), (4, 'RM', 0, 5)
          ) as t (sk_municipio, nome_regiao_metropolitana, domicilios_2022, area_km2)
      - input: ref('bridge_municipio_vizinho')
        format: sql
        rows: from (values (1, 2), (2, 1), (2, 3), (3, 2)) as t (sk_municipio, sk_municipio_vizinho)
      - input: ref('mart_concorrencia_municipio')
        format: sql
        rows: from (values (1, 1, 4, 1), (1, 2, 0, 2), (-1, 3, 1, 0)) as t (sk_cnae, sk_municipio, ativos, inativos)
    expect:
      format: csv
      rows: |
        sk_cnae,sk_municipio,tem_estabelecimento_local,eh_vazio_de_mercado,ativos_vizinhos,ativos_regiao_metropolitana,ativos_por_mil_domicilios,ativos_area_por_km2
        1,1,true,false,0,4,4.0,0.1
        1,2,true,true,4,,0.0,0.04
        1,4,false,true,0,4,,0.0
        -1,3,true,false,0,,0.25,0.011111

  - name: survival_counts_the_anniversary_itself
    description: >-
      On 2025-02-28, a start on 2024-02-29 is one year old and a start on 2024-03-01 is not. Of the four from 2020, one
      closed on its third anniversary, one was closed ex officio a day before it, and two have no usable status date.
    model: mart_sobrevivencia_coorte
    overrides: &reference_date
      vars: {data_referencia: "2025-02-28"}
    given:
      - *activities
      - &single_municipality
        input: ref('dim_municipio')
        format: sql
        rows: select 1 as sk_municipio, '' as nome_municipio, 'ES' as sigla_uf
      - input: ref('dim_porte')
        format: sql
        rows: select 1 as sk_porte, 'MICRO' as rotulo_porte
      - input: ref('estabelecimentos')
        format: sql
        rows: |
          select
            *, 1 as sk_cnae, 1 as sk_municipio, 1 as sk_porte, if(eh_ativa, 2, 8) as sk_situacao_cadastral,
            (dat_situacao = date '2023-01-09') is true as eh_baixa_de_oficio
          from (values
            (20240229, date '2024-02-29', true, null), (20240301, date '2024-03-01', true, null),
            (20200110, date '2020-01-10', false, date '2023-01-10'),
            (20200110, date '2020-01-10', false, date '2023-01-09'),
            (20200110, date '2020-01-10', false, date '2999-01-01'), (20200110, date '2020-01-10', false, null),
            (-2, date '1890-01-01', true, null), (-1, null, true, null)
          ) as t (sk_data_inicio_atividade, dat_inicio_atividade, eh_ativa, dat_situacao)
    expect:
      format: csv
      rows: |
        ano_coorte,estabelecimentos,elegiveis_1a,taxa_1a,elegiveis_3a,taxa_3a,elegiveis_5a,taxa_5a,incertos_1a,incertos_3a
        2024,2,1,1.0,0,,0,,0,0
        2020,4,4,0.5,4,0.25,4,0.0,1,0

  - name: only_status_8_is_a_closing_and_an_invalid_date_excludes_one_event
    model: mart_dinamica_mercado
    overrides: *reference_date
    given:
      - *activities
      - *single_municipality
      - input: ref('estabelecimentos')
        format: sql
        rows: |
          select *, 1 as sk_cnae, 1 as sk_municipio, year(dat_inicio_atividade) in (1890, 2021) as eh_baixa_de_oficio
          from (values
            (2, date '2020-01-01', date '2023-01-01'), (8, date '2020-06-01', date '2021-01-01'),
            (4, date '2020-06-01', date '2021-01-01'), (8, date '1890-01-01', date '2021-01-01'),
            (8, date '2021-03-01', null)
          ) as t (sk_situacao_cadastral, dat_inicio_atividade, dat_situacao)
    expect:
      rows:
        - {ano: 2020, aberturas: 3, encerramentos: 0, outras_inativacoes: 0, saldo: 3, baixas_de_oficio: 0}
        - {ano: 2021, aberturas: 1, encerramentos: 2, outras_inativacoes: 1, saldo: -1, baixas_de_oficio: 1}

  - name: suppliers_are_active_within_the_radius_and_matched_on_the_main_code_first
    description: A degree along a meridian is 6371.0088 × π ÷ 180 = 111.195 km.
    model: mart_fornecedores_proximos
    overrides:
      vars: {caso_cnaes_fornecedores: ["0000003", "0000002"], raio_fornecedores_km: 100}
    given:
      - *activities
      - input: ref('int_municipio_do_caso')
        format: sql
        rows: select -20.0 as latitude_sede, -40.0 as longitude_sede
      - input: ref('dim_municipio')
        format: sql
        rows: |
          select *, -40.0 as longitude_sede, '' as nome_municipio, '' as sigla_uf
          from (values (1, -20.0), (2, -20.5), (3, -21.0), (-1, null)) as t (sk_municipio, latitude_sede)
      - input: ref('estabelecimentos')
        format: sql
        rows: |
          select *, if(sk_municipio = 1, '********', '3 IRMAOS') as nome_fantasia, 'EXEMPLO LTDA' as razao_social
          from (values
            ('main', 1, true, '0000003', '0000002'), ('secondary', 2, true, '0000001', '0000003,0000002'),
            ('far', 3, true, '0000002', null), ('closed', 1, false, '0000002', null),
            ('unrelated', 1, true, '0000001', '0000001'), ('abroad', -1, true, '0000002', null)
          ) as t (cnpj_completo, sk_municipio, eh_ativa, cnae_principal, cnaes_secundarios)
    expect:
      rows:
        - {cnpj_completo: main, nome: EXEMPLO LTDA, sk_cnae: 3, cnae_fornecido: "0000003", via: principal, distancia_km: 0}
        - {cnpj_completo: secondary, nome: 3 IRMAOS, sk_cnae: 2, cnae_fornecido: "0000002", via: secundario, distancia_km: 55.6}
