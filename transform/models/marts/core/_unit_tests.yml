unit_tests:
  - name: the_registry_keeps_every_establishment_and_hides_a_persons_address
    description: 2016-05-09 to 2026-05-09 is 3,652 days, or 9.999 years. The calendar ends with 2027.
    model: estabelecimentos
    overrides:
      vars: {data_referencia: "2026-05-09"}
    given:
      - input: ref('stg_rfb__estabelecimentos')
        format: sql
        rows: |
          select
            *, cnpj_raiz as cnpj_completo, situacao = 2 as eh_ativa, 1 as matriz_filial, null::date as dat_situacao,
            'RUA' as tipo_logradouro, 'UM' as logradouro, '1' as numero, '' as complemento, '' as bairro, '' as cep,
            '' as uf, '' as nome_fantasia, '' as motivo_situacao, '' as cnaes_secundarios, 0 as fatia,
            null::varchar as situacao_especial, null::date as dat_situacao_especial, '' as cidade_exterior, '' as pais
          from (values
            ('firm', 2, date '2016-05-09', '0111301', '5643'),
            ('person', 2, date '1899-12-31', '0111301', '1182'),
            ('candidate', 8, date '2027-12-31', '8888888', '9707'),
            ('orphan', 7, date '2028-01-01', '0111301', '5643')
          ) as t (cnpj_raiz, situacao, dat_inicio_atividade, cnae_principal, municipio_rfb)
      - input: ref('stg_rfb__empresas')
        format: sql
        rows: |
          select *, '' as razao_social, 0 as capital_social, '' as qualificacao_responsavel,
            '' as ente_federativo_responsavel
          from (values ('firm', '2062', 1), ('person', '2135', null), ('candidate', '4090', 9))
            as t (cnpj_raiz, natureza_juridica, porte)
      - input: ref('stg_rfb__simples')
        format: sql
        rows: |
          select
            'person' as cnpj_raiz, true as opcao_simples, true as opcao_mei, null::date as dat_opcao_simples,
            null::date as dat_exclusao_simples, null::date as dat_opcao_mei, null::date as dat_exclusao_mei
      - input: ref('seed_motivos_de_oficio')
        format: sql
        rows: select '71' as codigo
      - input: ref('int_matrizes_excedentes')
        format: sql
        rows: select 'orphan' as cnpj_completo
      - input: ref('dim_natureza_juridica')
        format: sql
        rows: |
          from (values (2062, '2062'), (2135, '2135'), (4090, '4090'))
            as t (sk_natureza_juridica, codigo_natureza_juridica)
      - input: ref('dim_porte')
        format: sql
        rows: select unnest([0, 1]) as sk_porte
      - input: ref('dim_situacao_cadastral')
        format: sql
        rows: from (values (2, 'ATIVA'), (8, 'BAIXADA')) as t (sk_situacao_cadastral, rotulo_situacao_cadastral)
      - input: ref('int_situacao_matrizes')
        format: sql
        rows: select 'orphan' as cnpj_raiz, 'ATIVA' as rotulo_situacao_cadastral, 'FALIDO' as situacao_especial
      - input: ref('registros_rejeitados')
        format: sql
        rows: select 'simples' as entidade, 'candidate' as cnpj_raiz
      - &one_activity
        input: ref('dim_cnae')
        format: sql
        rows: select 111301 as sk_cnae, '0111301' as codigo_subclasse
      - input: ref('dim_municipio')
        format: sql
        rows: from (values (3202207, '5643', 9), (5101837, '1182', null)) as t (sk_municipio, codigo_rfb, populacao)
      - input: ref('stg_bd__municipio')
        format: sql
        rows: from (values (3202207, '5643'), (5101837, null)) as t (id_municipio, codigo_rfb)
    expect:
      format: csv
      rows: |
        cnpj_completo,sk_municipio,sk_cnae,sk_porte,sk_data_inicio_atividade,idade_anos,opcao_mei,eh_matriz,logradouro,motivo_fora_bh,alerta
        firm,3202207,111301,1,20160509,10.0,false,true,RUA UM,,
        person,5101837,111301,-1,-2,,true,true,,municipio,
        candidate,-1,-1,-1,20271231,,,true,,cnae_principal,BAIXADA
        orphan,3202207,111301,-1,-2,,false,false,,empresa,SITUAÇÃO DESCONHECIDA; MATRIZ: FALIDO

  - name: secondary_codes_are_padded_and_listed_once
    model: bridge_estabelecimento_cnae_secundario
    given:
      - *one_activity
      - input: ref('estabelecimentos')
        format: sql
        rows: |
          from (values ('A', '0111301, 111301,,9999999,0111301'), ('B', null), ('C', ','))
            as t (cnpj_completo, cnaes_secundarios)
    expect:
      rows:
        - {cnpj_completo: A, sk_cnae: 111301, codigo_cnae_secundario: "0111301"}
        - {cnpj_completo: A, sk_cnae: -1, codigo_cnae_secundario: "9999999"}

  - name: borders_are_the_latest_years_in_both_directions
    model: bridge_municipio_vizinho
    given:
      - input: ref('dim_municipio')
        format: sql
        rows: select unnest([-1, 1, 2, 3]) as sk_municipio
      - input: ref('stg_bd__vizinhanca_municipio')
        format: sql
        rows: |
          from (values (2024, 1, 2), (2024, 1, 2), (2024, 3, 3), (2024, 3, 99), (2010, 1, 3))
            as t (ano, id_municipio_1, id_municipio_2)
    expect:
      rows:
        - {sk_municipio: 1, sk_municipio_vizinho: 2}
        - {sk_municipio: 2, sk_municipio_vizinho: 1}

  - name: the_summary_counts_capital_once_and_empty_sums_as_zero
    model: fct_resumo_mensal
    overrides:
      vars: {mes_referencia: 2026-05}
    given:
      - input: ref('fct_estabelecimentos')
        format: sql
        rows: |
          select *, 1 as sk_municipio, 1 as sk_cnae, 1 as sk_porte, false as opcao_mei, 1000 as capital_social
          from (values (2, true, true, 0.1), (2, true, false, 0.2), (8, false, false, null))
            as t (sk_situacao_cadastral, eh_ativa, eh_matriz, idade_anos)
    expect:
      format: csv
      rows: |
        sk_mes_referencia,qtd_estabelecimentos,qtd_ativos,soma_idade_anos,qtd_matrizes,soma_capital_social_matrizes
        20260501,2,2,0.3,1,1000
        20260501,1,0,0,0,0
