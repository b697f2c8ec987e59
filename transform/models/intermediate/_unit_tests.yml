unit_tests:
  - name: the_active_head_office_counts_then_the_lowest_order
    model: int_matrizes_excedentes
    given:
      - input: ref('stg_rfb__duplicatas')
        format: sql
        rows: select '' as entidade, 0 as _linha where false
      - input: source('rfb', 'estabelecimentos')
        format: sql
        rows: |
          select *, '00' as cnpj_dv, 0 as _linha
          from (values
            ('A', '1', '1', '08'), ('A', '2', '1', '02'),
            ('B', '2', '1', '02'), ('B', '1', '1', '02'),
            ('C', '1', '1', '08'), ('C', '2', '2', '02')
          ) as t (cnpj_raiz, cnpj_ordem, ind_matriz_filial, situacao)
    expect:
      rows:
        - {cnpj_completo: 0000000A000100}
        - {cnpj_completo: 0000000B000200}

  - name: the_case_municipality_is_found_in_its_state_by_rfbs_spelling_too
    model: int_municipio_do_caso
    overrides:
      vars: {caso_municipio: Assú, caso_uf: rn}
    given:
      - input: ref('dim_municipio')
        format: sql
        rows: |
          select *, 0 as latitude_sede, 0 as longitude_sede
          from (values (1, 'Açu', 'RN', '1603'), (2, 'Assú', 'MG', '0002'), (3, 'Natal', 'RN', '1761'))
            as t (sk_municipio, nome_municipio, sigla_uf, codigo_rfb)
      - input: ref('stg_rfb__municipios')
        format: sql
        rows: from (values ('1603', 'ASSU'), ('0002', 'ASSU'), ('1761', 'NATAL')) as t (codigo, descricao)
    expect:
      rows:
        - {sk_municipio: 1}
