unit_tests:
  - name: the_preferred_duplicate_is_kept
    description: A named company and the latest date take precedence, and keys match after padding.
    model: stg_rfb__duplicatas
    given:
      - input: source('rfb', 'empresas')
        format: sql
        rows: |
          select *, '49' as qualificacao_resp, '0,00' as capital_soc, '01' as porte, null::varchar as ente_fed_resp
          from (values
            (1, '00000001', '  ', '2062'), (2, '1', 'ZETA', '0000'),
            (3, '00000002', 'ALFA', '0000'), (4, '00000002', 'ZETA', '2135'), (5, '00000002', 'ZETA', '2062'),
            (6, '00000003', 'SOZINHA', '2062')
          ) as t (_linha, cnpj_raiz, razao_social, natureza_jur)
      - input: source('rfb', 'estabelecimentos')
        format: sql
        rows: |
          select
            *, '' as ind_matriz_filial, '' as situacao, '' as mot_situacao, '' as cidade_exterior, '' as pais,
            '' as dat_inicio_atividade, '' as cnae_principal, '' as cnaes_secundarios, '' as tip_logradouro,
            '' as logradouro, '' as num_logradouro, '' as compl_logradouro, '' as bairro, '' as cep, '' as uf,
            '' as municipio, '' as sit_especial, '' as dat_sit_especial
          from (values
            (1, '00000001', '0001', '36', '0', 'A'), (2, '00000001', '0001', '36', '20200101', 'A'),
            (3, '00000001', '0001', '36', '20240101', 'Z'),
            (4, '00000001', '0002', '17', '20200101', 'B'), (5, '00000001', '0002', '17', '20200101', 'A')
          ) as t (_linha, cnpj_raiz, cnpj_ordem, cnpj_dv, dat_situacao, nome_fantasia)
      - input: source('rfb', 'simples')
        format: sql
        rows: |
          select
            *, 'S' as opcao_simples, '0' as dat_exclusao_simples, 'N' as opcao_mei, '0' as dat_opcao_mei,
            '0' as dat_exclusao_mei
          from (values (1, '00000001', '20190101'), (2, '00000001', '20070701'))
            as t (_linha, cnpj_raiz, dat_opcao_simples)
    expect:
      rows:
        - {entidade: empresas, chave: "00000001", _linha: 1}
        - {entidade: empresas, chave: "00000002", _linha: 3}
        - {entidade: empresas, chave: "00000002", _linha: 4}
        - {entidade: estabelecimentos, chave: "00000001000136", _linha: 1}
        - {entidade: estabelecimentos, chave: "00000001000136", _linha: 2}
        - {entidade: estabelecimentos, chave: "00000001000217", _linha: 4}
        - {entidade: simples, chave: "00000001", _linha: 2}

  - name: every_cpf_is_masked_and_nothing_else
    model: stg_rfb__empresas
    given:
      - &no_duplicates
        input: ref('stg_rfb__duplicatas')
        format: sql
        rows: select '' as entidade, 0 as _linha where false
      - input: source('rfb', 'empresas')
        format: sql
        rows: |
          select
            razao_social, 0 as _linha, '1' as cnpj_raiz, '2135' as natureza_jur, '50' as qualificacao_resp,
            '0,00' as capital_soc, '01' as porte, '' as ente_fed_resp
          from unnest([
            'JOSÉ 11122233344', ' ANA 11122233344 ', '11122233344', 'RUI11122233344ME', 'LIA 111.222.333-44 ME',
            'A 11122233344 55566677788 99900011122', '11.222.333 EVA', 'DEZ 1112223334', 'DOZE 111222333445', '   '
          ]) as t (razao_social)
    expect:
      rows:
        - {razao_social: "JOSÉ ***.***.***-**"}
        - {razao_social: "ANA ***.***.***-**"}
        - {razao_social: "***.***.***-**"}
        - {razao_social: "RUI***.***.***-**ME"}
        - {razao_social: "LIA ***.***.***-** ME"}
        - {razao_social: "A ***.***.***-** ***.***.***-** ***.***.***-**"}
        - {razao_social: "11.222.333 EVA"}
        - {razao_social: "DEZ 1112223334"}
        - {razao_social: "DOZE 111222333445"}
        - {razao_social: null}

  - name: codes_are_padded_never_cut_and_dates_must_be_real_days
    model: stg_rfb__simples
    given:
      - *no_duplicates
      - input: source('rfb', 'simples')
        format: sql
        rows: |
          select
            *, 0 as _linha, '0' as dat_exclusao_simples, 'N' as opcao_mei, '0' as dat_opcao_mei, '0' as dat_exclusao_mei
          from (values
            ('00000000', 'S', '20240229'), (' 191 ', ' N', ' 20070701 '), ('12ABC345', 'X', '20230229'),
            ('123456789', 'S', '2021221'), ('1234567 ', 'S', '00000000'), ('00000002', 'S', '00000101')
          ) as t (cnpj_raiz, opcao_simples, dat_opcao_simples)
    expect:
      rows:
        - {cnpj_raiz: "00000000", opcao_simples: true, dat_opcao_simples: 2024-02-29}
        - {cnpj_raiz: "00000191", opcao_simples: false, dat_opcao_simples: 2007-07-01}
        - {cnpj_raiz: "12ABC345", opcao_simples: null, dat_opcao_simples: null}
        - {cnpj_raiz: "123456789", opcao_simples: true, dat_opcao_simples: null}
        - {cnpj_raiz: "01234567", opcao_simples: true, dat_opcao_simples: null}
        - {cnpj_raiz: "00000002", opcao_simples: true, dat_opcao_simples: null}
