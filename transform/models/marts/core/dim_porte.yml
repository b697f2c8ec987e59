models:
  - name: dim_porte
    description: >-
      Company sizes. A blank size is member -1, not 0. Grain: one row per size, plus member -1.
    data_tests:
      - unique_combination_of_columns:
          name: dim_porte_key
          description: >-
            `sk_porte` is unique and not NULL.
          arguments: {combination_of_columns: [sk_porte]}
    columns:
      - name: sk_porte
        data_type: integer
        description: '{{ doc("sk_porte") }}'
      - name: codigo_porte
        data_type: varchar
        description: RFB's two-digit code.
      - name: rotulo_porte
        data_type: varchar
        description: >-
          The label that `bh_empresas` uses: N/A, MICRO, PEQUENA or DEMAIS.
      - name: descricao_porte
        data_type: varchar
        description: The size in words.
