models:
  - name: mart_concorrencia_area_mercado
    description: >-
      Competitors in each municipality, in its neighbours and in its metro region. Grain: one row a main CNAE and
      municipality that has an establishment, or has an active one in a neighbour or in its metro region.


      Warning: areas overlap, so the neighbour and metro counts must not be summed over municipalities. A gap shows
      absence, not demand.
    data_tests:
      - unique_combination_of_columns:
          name: mart_concorrencia_area_mercado_key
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
      - name: nome_regiao_metropolitana
        data_type: varchar
        description: '{{ doc("nome_regiao_metropolitana") }}'
      - name: domicilios_2022
        data_type: bigint
        description: '{{ doc("domicilios_2022") }}'
      - name: area_km2
        data_type: double
        description: '{{ doc("area_km2") }}'
      - name: tem_estabelecimento_local
        data_type: boolean
        description: Whether the municipality has an establishment with this main activity, active or not.
      - name: eh_vazio_de_mercado
        data_type: boolean
        description: Whether it has no active establishment, while a neighbour or its metro region has one.
      - name: ativos
        data_type: bigint
        description: '{{ doc("ativos") }}'
      - name: inativos
        data_type: bigint
        description: '{{ doc("inativos") }}'
      - name: qtd_vizinhos
        data_type: bigint
        description: Municipalities that border it.
      - name: ativos_vizinhos
        data_type: bigint
        description: Active establishments in its neighbours, its own excluded.
      - name: inativos_vizinhos
        data_type: bigint
        description: Inactive establishments in its neighbours, its own excluded.
      - name: ativos_regiao_metropolitana
        data_type: bigint
        description: Active establishments in its metro region, its own included. NULL outside a region.
      - name: inativos_regiao_metropolitana
        data_type: bigint
        description: Inactive establishments in its metro region, its own included. NULL outside a region.
      - name: ativos_por_mil_domicilios
        data_type: double
        description: >-
          Its active establishments per 1,000 households, to six decimals. NULL if the divisor is zero or missing.
      - name: ativos_por_km2
        data_type: double
        description: Its active establishments per km², to six decimals. NULL if the divisor is zero or missing.
      - name: ativos_area_por_mil_domicilios
        data_type: double
        description: >-
          Active establishments per 1,000 households, over it and its neighbours, to six decimals. NULL if the divisor
          is zero or missing.
      - name: ativos_area_por_km2
        data_type: double
        description: >-
          Active establishments per km², over it and its neighbours, to six decimals. NULL if the divisor is zero or
          missing.
