models:
  - name: fct_estabelecimentos
    description: >-
      The star's fact: every establishment, with the legal nature, size, capital and tax options of its company. Grain:
      one row per CNPJ.


      Warning: Active means registered as such, not trading. Size and CNAE are today's, not those at opening. Sum
      capital over head offices only.
    data_tests:
      - same_cnpjs_as_raw:
          name: fct_estabelecimentos_key
          description: >-
            The fact has each CNPJ of raw exactly once, and no other row.
          arguments: {table: fct_estabelecimentos}
      - no_audit_failures:
          name: fct_sk_municipio
          description: Every `sk_municipio` of the fact is in `dim_municipio`.
          arguments: {audit_model: ref('audit_estrela'), check_name: fct_sk_municipio, sample_columns: [cnpj_completo, sk_municipio]}
      - no_audit_failures:
          name: fct_sk_cnae
          description: Every `sk_cnae` of the fact is in `dim_cnae`.
          arguments: {audit_model: ref('audit_estrela'), check_name: fct_sk_cnae, sample_columns: [cnpj_completo, sk_cnae]}
      - no_audit_failures:
          name: fct_sk_natureza_juridica
          description: Every `sk_natureza_juridica` of the fact is in `dim_natureza_juridica`.
          arguments:
            audit_model: ref('audit_estrela')
            check_name: fct_sk_natureza_juridica
            sample_columns: [cnpj_completo, sk_natureza_juridica]
      - no_audit_failures:
          name: fct_sk_porte
          description: Every `sk_porte` of the fact is in `dim_porte`.
          arguments: {audit_model: ref('audit_estrela'), check_name: fct_sk_porte, sample_columns: [cnpj_completo, sk_porte]}
      - no_audit_failures:
          name: fct_sk_situacao_cadastral
          description: Every `sk_situacao_cadastral` of the fact is in `dim_situacao_cadastral`.
          arguments:
            audit_model: ref('audit_estrela')
            check_name: fct_sk_situacao_cadastral
            sample_columns: [cnpj_completo, sk_situacao_cadastral]
      - no_audit_failures:
          name: fct_sk_data_inicio_atividade
          description: Every `sk_data_inicio_atividade` of the fact is in `dim_data`.
          arguments:
            audit_model: ref('audit_estrela')
            check_name: fct_sk_data_inicio_atividade
            sample_columns: [cnpj_completo, sk_data_inicio_atividade]
      - no_audit_failures:
          name: fct_sk_data_situacao
          description: Every `sk_data_situacao` of the fact is in `dim_data`.
          arguments: {audit_model: ref('audit_estrela'), check_name: fct_sk_data_situacao, sample_columns: [cnpj_completo, sk_data_situacao]}
      - no_audit_failures:
          name: fct_flags_not_null
          description: No boolean of the fact is NULL.
          arguments: {audit_model: ref('audit_estrela'), check_name: fct_flags_not_null, sample_columns: [cnpj_completo, problema]}
      - equal_totals:
          name: fact_has_every_cnpj
          description: The fact has as many rows as raw has distinct CNPJs.
          arguments: {audit_model: ref('audit_totais'), check_name: fact_has_every_cnpj}
      - equal_totals:
          name: fact_reconciles_with_raw
          description: Raw rows, less those that were excluded, equal the rows of the fact.
          arguments: {audit_model: ref('audit_totais'), check_name: fact_reconciles_with_raw}
    columns:
      - name: cnpj_completo
        data_type: varchar
        description: '{{ doc("cnpj_completo") }}'
      - name: sk_municipio
        data_type: integer
        description: '{{ doc("sk_municipio") }}'
      - name: sk_cnae
        data_type: integer
        description: '{{ doc("sk_cnae") }}'
      - name: sk_natureza_juridica
        data_type: integer
        description: '{{ doc("sk_natureza_juridica") }}'
      - name: sk_porte
        data_type: integer
        description: '{{ doc("sk_porte") }}'
      - name: sk_situacao_cadastral
        data_type: integer
        description: '{{ doc("sk_situacao_cadastral") }}'
      - name: sk_data_inicio_atividade
        data_type: integer
        description: '{{ doc("sk_data_inicio_atividade") }}'
      - name: sk_data_situacao
        data_type: integer
        description: '{{ doc("sk_data_situacao") }}'
      - name: idade_anos
        data_type: double
        description: '{{ doc("idade_anos") }}'
      - name: opcao_simples
        data_type: boolean
        description: '{{ doc("opcao_simples") }}'
      - name: opcao_mei
        data_type: boolean
        description: '{{ doc("opcao_mei") }}'
      - name: capital_social
        data_type: "decimal(18,2)"
        description: '{{ doc("capital_social") }}'
      - name: eh_matriz
        data_type: boolean
        description: '{{ doc("eh_matriz") }}'
      - name: eh_ativa
        data_type: boolean
        description: '{{ doc("eh_ativa") }}'
