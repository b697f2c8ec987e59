models:
  - name: dim_natureza_juridica
    description: >-
      RFB's legal natures. `0000` is a real one. Grain: one row per legal nature, plus member -1.
    data_tests:
      - unique_combination_of_columns:
          name: dim_natureza_juridica_key
          description: >-
            `sk_natureza_juridica` is unique and not NULL.
          arguments: {combination_of_columns: [sk_natureza_juridica]}
    columns:
      - name: sk_natureza_juridica
        data_type: integer
        description: '{{ doc("sk_natureza_juridica") }}'
      - name: codigo_natureza_juridica
        data_type: varchar
        description: RFB's four-digit code.
      - name: descricao_natureza_juridica
        data_type: varchar
        description: RFB's description.
