models:
  - name: mart_concorrencia_municipio
    description: >-
      Competitors in each municipality, and how dense they are for the state. Grain: one row a main CNAE and
      municipality with an establishment.


      Warning: Active means registered as such, not trading. In a small municipality, one establishment is enough for a
      high density.
    data_tests:
      - unique_combination_of_columns:
          name: mart_concorrencia_municipio_key
          description: No two rows share the grain, and no part of it is missing.
          arguments: {combination_of_columns: [sk_cnae, sk_municipio]}
    columns:
      - name: sk_cnae
        data_type: integer
        description: '{{ doc("sk_cnae") }}'
      - name: cnae_principal
        data_type: varchar
        description: '{{ doc("cnae_principal") }}'
      - name: desc_cnae_principal
        data_type: varchar
        description: '{{ doc("desc_cnae_principal") }}'
      - name: sk_municipio
        data_type: integer
        description: '{{ doc("sk_municipio") }}'
      - name: municipio
        data_type: varchar
        description: '{{ doc("municipio") }}'
      - name: uf
        data_type: varchar
        description: '{{ doc("uf") }}'
      - name: populacao
        data_type: bigint
        description: '{{ doc("populacao") }}'
      - name: ativos
        data_type: bigint
        description: '{{ doc("ativos") }}'
      - name: inativos
        data_type: bigint
        description: '{{ doc("inativos") }}'
      - name: ativos_por_10k_hab
        data_type: double
        description: Active establishments per 10,000 residents, to two decimals. NULL without a population.
      - name: ranking_uf
        data_type: bigint
        description: >-
          The rank by unrounded density within the CNAE and state, highest first. Ties share a rank; NULL without a
          density.
