models:
  - name: stg_bd__municipio
    description: >-
      Municipalities with their IBGE and RFB codes, regions and centroids. Grain: one row per municipality.
    data_tests:
      - no_excluded_rows:
          name: bd_municipio_set_aside
          description: >-
            A row has a blank, malformed or duplicated key, and was excluded.
            It warns, and blocks above both 5% of the rows and 5 rows.
          arguments:
            source_table: source('bd', 'municipio')
            key_expressions: {id_municipio: to_integer(id_municipio)}
          config: {error_if: "> greatest(5, 0.05 * max(_linhas))"}

  - name: stg_bd__cnae_2
    description: >-
      The CNAE hierarchy, from section down to subclass. Grain: one row per subclass.
    data_tests:
      - no_excluded_rows:
          name: bd_cnae_2_set_aside
          description: >-
            A row has a blank, malformed or duplicated key, and was excluded.
            It warns, and blocks above both 5% of the rows and 5 rows.
          arguments:
            source_table: source('bd', 'cnae_2')
            key_expressions: {codigo_subclasse: "pad_code(subclasse, 7)"}
          config: {error_if: "> greatest(5, 0.05 * max(_linhas))"}

  - name: stg_bd__populacao
    description: >-
      IBGE's population estimates, by municipality and year. Grain: one row per municipality and year.
    data_tests:
      - no_excluded_rows:
          name: bd_populacao_set_aside
          description: >-
            A row has a blank, malformed or duplicated key, and was excluded.
            It warns, and blocks above both 5% of the rows and 5 rows.
          arguments:
            source_table: source('bd', 'populacao')
            key_expressions: {ano: to_integer(ano), id_municipio: to_integer(id_municipio)}
            row_condition: trim_to_null(id_municipio) is not null
          config: {error_if: "> greatest(5, 0.05 * max(_linhas))"}
      - expression_is_false:
          name: population_without_municipality
          description: A population row names no municipality, so it is not used.
          arguments:
            relation: source('bd', 'populacao')
            expression: trim_to_null(id_municipio) is null
            sample_columns: ano, populacao
          config: {severity: warn}

  - name: stg_bd__pib
    description: >-
      IBGE's GDP in reais, by municipality and year. Grain: one row per municipality and year.
    data_tests:
      - no_excluded_rows:
          name: bd_pib_set_aside
          description: >-
            A row has a blank, malformed or duplicated key, and was excluded.
            It warns, and blocks above both 5% of the rows and 5 rows.
          arguments:
            source_table: source('bd', 'pib')
            key_expressions: {ano: to_integer(ano), id_municipio: to_integer(id_municipio)}
          config: {error_if: "> greatest(5, 0.05 * max(_linhas))"}

  - name: stg_bd__censo_2022_municipio
    description: >-
      The 2022 census: households, population, area and age, by municipality. Grain: one row per municipality.
    data_tests:
      - no_excluded_rows:
          name: bd_censo_2022_municipio_set_aside
          description: >-
            A row has a blank, malformed or duplicated key, and was excluded.
            It warns, and blocks above both 5% of the rows and 5 rows.
          arguments:
            source_table: source('bd', 'censo_2022_municipio')
            key_expressions: {id_municipio: to_integer(id_municipio)}
          config: {error_if: "> greatest(5, 0.05 * max(_linhas))"}

  - name: stg_bd__regiao_metropolitana_2017
    description: >-
      The municipalities of each metropolitan region. Grain: one row per municipality and region.

  - name: stg_bd__vizinhanca_municipio
    description: >-
      Pairs of municipalities that share a border, by year. Grain: one row per pair and year, as published: pairs may
      repeat or come in one direction.

  - name: stg_bd__renda_responsavel_2022
    description: >-
      The household head's mean monthly income in the 2022 census, in reais. It may have no rows. Grain: one row per
      municipality.
