models:
  - name: fct_resumo_mensal
    description: >-
      The fact, summed, and kept for every month. Grain: one row per month, municipality, main CNAE, size, status and
      MEI option.


      Warning: this is a stock. Summing it over months counts each establishment once per month: filter on one month, or
      compare months.
    data_tests:
      - unique_combination_of_columns:
          name: fct_resumo_mensal_key
          description: The key columns are unique together, and no required one is NULL.
          arguments: {combination_of_columns: [sk_mes_referencia, sk_municipio, sk_cnae, sk_porte, sk_situacao_cadastral, opcao_mei]}
      - foreign_keys:
          name: fct_resumo_mensal_foreign_keys
          description: Every foreign key exists in its dimension.
          arguments:
            keys:
              sk_municipio: dim_municipio.sk_municipio
              sk_cnae: dim_cnae.sk_cnae
              sk_porte: dim_porte.sk_porte
              sk_situacao_cadastral: dim_situacao_cadastral.sk_situacao_cadastral
              sk_mes_referencia: dim_data.sk_data
      - equal_totals:
          name: summary_reconciles
          description: >-
            The monthly summary has the fact's establishments, actives, head offices, ages and capital, under the same
            keys.
          arguments: {audit_model: ref('audit_totais'), check_name: summary_reconciles}
    columns:
      - name: sk_mes_referencia
        data_type: integer
        description: Key of `dim_data` for the first day of the month.
      - name: sk_municipio
        data_type: integer
        description: '{{ doc("sk_municipio") }}'
      - name: sk_cnae
        data_type: integer
        description: '{{ doc("sk_cnae") }}'
      - name: sk_porte
        data_type: integer
        description: '{{ doc("sk_porte") }}'
      - name: sk_situacao_cadastral
        data_type: integer
        description: '{{ doc("sk_situacao_cadastral") }}'
      - name: opcao_mei
        data_type: boolean
        description: '{{ doc("opcao_mei") }}'
      - name: qtd_estabelecimentos
        data_type: bigint
        description: Establishments in the group.
      - name: qtd_ativos
        data_type: bigint
        description: How many of them are active.
      - name: soma_idade_anos
        data_type: double
        description: The sum of their `idade_anos`, or 0. Divide it by `qtd_ativos` for a mean age.
      - name: qtd_matrizes
        data_type: bigint
        description: How many of them are head offices.
      - name: soma_capital_social_matrizes
        data_type: "decimal(18,2)"
        description: The share capital of those head offices in reais, or 0.
      - name: mes_referencia
        data_type: varchar
        description: The month, as YYYY-MM. It is the history's partition key.
