unit_tests:
  - name: age_turns_from_3_8_to_3_9_on_the_published_day
    description: A start on 2021-05-06 is published as 3.9 at 2025-03-13, and as 3.8 a day earlier.
    model: bh_empresas
    overrides: &reference_date
      vars: {data_referencia: "2025-03-13"}
    given:
      - &registry
        input: ref('estabelecimentos')
        format: sql
        rows: |
          select
            *, 'A' as cnpj_raiz, 'Razão' as razao_social, '' as cnaes_secundarios, 1 as sk_cnae, 1 as sk_municipio,
            if(eh_ativa, 1, -1) as sk_porte
          from (values
            ('A1', 'Fantasia', true, date '2021-05-06', 1, null),
            ('A2', null, true, date '2021-05-07', 2, null),
            ('A3', null, true, null, 1, null),
            ('A4', null, false, date '2021-05-06', 1, null),
            ('A5', null, true, date '2000-01-01', 1, 'municipio')
          ) as t (cnpj_completo, nome_fantasia, eh_ativa, dat_inicio_atividade, sk_natureza_juridica, motivo_fora_bh)
      - &sizes
        input: ref('dim_porte')
        format: sql
        rows: from (values (1, 'MICRO'), (-1, 'NÃO INFORMADO')) as t (sk_porte, rotulo_porte)
      - &natures
        input: ref('int_rotulos_natureza')
        format: sql
        rows: select unnest([1, 2]) as sk_natureza_juridica, 'LIMITADA' as natureza_juridica, 1 as sk_rotulo
      - &activities
        input: ref('int_rotulos_cnae')
        format: sql
        rows: select 1 as sk_cnae, '' as cnae_principal, '' as desc_cnae_principal, '' as grupo_cnae_principal
      - &municipalities
        input: ref('int_rotulos_municipio')
        format: sql
        rows: |
          select
            1 as sk_municipio, 1 as sk_rotulo, '' as municipio, '' as microrregiao_municipio,
            '' as mesorregiao_municipio, '' as uf
    expect:
      rows:
        - {cnpj_completo: A1, nome: FANTASIA, porte: MICRO, situacao: ATIVA, idade_atual: 3.9}
        - {cnpj_completo: A2, nome: RAZÃO, porte: MICRO, situacao: ATIVA, idade_atual: 3.8}
        - {cnpj_completo: A3, nome: RAZÃO, porte: MICRO, situacao: ATIVA, idade_atual: null}
        - {cnpj_completo: A4, nome: RAZÃO, porte: null, situacao: INATIVA, idade_atual: null}

  - name: groups_follow_labels_and_the_mean_skips_missing_ages
    model: agg_empresas
    overrides: *reference_date
    given: [*registry, *sizes, *natures, *activities, *municipalities]
    expect:
      rows:
        - {natureza_juridica: LIMITADA, situacao: ATIVA, qtd_empresas: 3, media_idade: 3.85}
        - {natureza_juridica: LIMITADA, situacao: INATIVA, qtd_empresas: 1, media_idade: null}
