models:
  - name: bridge_municipio_vizinho
    description: >-
      Municipalities that share a border, in the latest year. Grain: one row per pair and direction.
    data_tests:
      - unique_combination_of_columns:
          name: bridge_municipio_vizinho_key
          description: The key columns are unique together, and no required one is NULL.
          arguments: {combination_of_columns: [sk_municipio, sk_municipio_vizinho]}
      - foreign_keys:
          name: bridge_municipio_vizinho_foreign_keys
          description: Every foreign key exists in its dimension.
          arguments:
            keys:
              sk_municipio: dim_municipio.sk_municipio
              sk_municipio_vizinho: dim_municipio.sk_municipio
      - symmetric_relationship:
          name: neighbours_symmetric
          description: Every border is listed in both directions, and no municipality borders itself.
          arguments:
            from_column: sk_municipio
            to_column: sk_municipio_vizinho
    columns:
      - name: sk_municipio
        data_type: integer
        description: '{{ doc("sk_municipio") }}'
      - name: sk_municipio_vizinho
        data_type: integer
        description: Key of `dim_municipio` for the neighbour.
