models:
  - name: dim_municipio
    description: >-
      Every municipality in Base dos Dados, with its regions, seat, population, GDP and census figures. Grain: one
      row per municipality, plus member -1.


      Warning: population, GDP and census figures are from different years.
    data_tests:
      - unique_combination_of_columns:
          name: dim_municipio_key
          description: >-
            `sk_municipio` is unique and not NULL.
          arguments: {combination_of_columns: [sk_municipio]}
      - unique_where_not_null:
          name: dim_municipio_rfb_code
          description: No two municipalities share an RFB code.
          arguments:
            unique_column: codigo_rfb
      - expression_is_false:
          name: municipalities_missing_from_bd
          description: >-
            A municipality in RFB's list is neither in Base dos Dados nor a known exception. Its establishments get key
            -1.
          arguments:
            relation: ref('audit_codigos_sem_bd')
            expression: tabela = 'municipios'
            sample_columns: codigo, descricao
          config: {severity: warn}
    columns:
      - name: sk_municipio
        data_type: integer
        description: '{{ doc("sk_municipio") }}'
      - name: id_municipio_ibge
        data_type: varchar
        description: IBGE's seven-digit id.
      - name: codigo_rfb
        data_type: varchar
        description: RFB's four-digit code, from Base dos Dados or else from the seed of known exceptions.
      - name: nome_municipio
        data_type: varchar
        description: '{{ doc("municipio") }}'
      - name: sigla_uf
        data_type: varchar
        description: '{{ doc("uf") }}'
      - name: nome_uf
        data_type: varchar
        description: The state's name.
      - name: nome_regiao
        data_type: varchar
        description: The name of the state's region, one of five.
      - name: id_mesorregiao
        data_type: varchar
        description: IBGE's id of the mesoregion.
      - name: nome_mesorregiao
        data_type: varchar
        description: The name of the mesoregion.
      - name: id_microrregiao
        data_type: varchar
        description: IBGE's id of the microregion.
      - name: nome_microrregiao
        data_type: varchar
        description: The name of the microregion.
      - name: id_regiao_intermediaria
        data_type: varchar
        description: IBGE's id of the intermediate region.
      - name: nome_regiao_intermediaria
        data_type: varchar
        description: The name of the intermediate region.
      - name: id_regiao_imediata
        data_type: varchar
        description: IBGE's id of the immediate region.
      - name: nome_regiao_imediata
        data_type: varchar
        description: The name of the immediate region.
      - name: latitude
        data_type: double
        description: The centroid's latitude, in degrees. It can lie far from the seat. Use `latitude_sede`.
      - name: longitude
        data_type: double
        description: The centroid's longitude, in degrees.
      - name: ano_populacao
        data_type: integer
        description: The year of `populacao`.
      - name: populacao
        data_type: bigint
        description: '{{ doc("populacao") }}'
      - name: ano_pib
        data_type: integer
        description: The year of `pib`, the latest that covers 95% of the municipalities.
      - name: pib
        data_type: double
        description: GDP in reais, at that year's prices.
      - name: populacao_censo_2022
        data_type: bigint
        description: Residents in the 2022 census.
      - name: domicilios_2022
        data_type: bigint
        description: '{{ doc("domicilios_2022") }}'
      - name: area_km2
        data_type: double
        description: '{{ doc("area_km2") }}'
      - name: densidade_hab_km2
        data_type: double
        description: Census residents per km².
      - name: taxa_alfabetizacao
        data_type: double
        description: The share of residents aged 15 or more who can read and write, from 0 to 1.
      - name: idade_mediana
        data_type: double
        description: The residents' median age.
      - name: indice_envelhecimento
        data_type: double
        description: >-
          The census ageing index: elderly residents per 100 children.
      - name: razao_sexo
        data_type: double
        description: Men per 100 women.
      - name: nome_regiao_metropolitana
        data_type: varchar
        description: '{{ doc("nome_regiao_metropolitana") }}'
      - name: latitude_sede
        data_type: double
        description: >-
          The latitude of the municipal seat, from GeoNames (CC BY 4.0); the centroid's where that has none.
          Distances and maps use it.
      - name: longitude_sede
        data_type: double
        description: The seat's longitude, likewise.
      - name: renda_media_responsavel_2022
        data_type: double
        description: >-
          The household head's mean monthly income in IBGE's 2022 census, in reais. It is not per capita income.
          NULL for every municipality if the month was built without IBGE's income file.
