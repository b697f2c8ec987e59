models:
  - name: dim_situacao_cadastral
    description: >-
      Registration statuses. Only ATIVA counts as active. Grain: one row per status, plus member -1.
    data_tests:
      - unique_combination_of_columns:
          name: dim_situacao_cadastral_key
          description: >-
            `sk_situacao_cadastral` is unique and not NULL.
          arguments: {combination_of_columns: [sk_situacao_cadastral]}
    columns:
      - name: sk_situacao_cadastral
        data_type: integer
        description: '{{ doc("sk_situacao_cadastral") }}'
      - name: codigo_situacao_cadastral
        data_type: varchar
        description: RFB's two-digit code.
      - name: rotulo_situacao_cadastral
        data_type: varchar
        description: NULA, ATIVA, SUSPENSA, INAPTA or BAIXADA.
      - name: descricao_situacao_cadastral
        data_type: varchar
        description: The status in words.
