models:
  - name: stg_rfb__duplicatas
    description: >-
      The raw rows of the three large entities that have no usable key, or duplicate a preferred row with the same key,
      by their position in raw. Grain: one row per discarded row.

  - name: stg_rfb__empresas
    description: >-
      Companies, typed, with CPFs, phones and e-mails masked. Grain: one row per CNPJ root.

  - name: stg_rfb__estabelecimentos
    description: >-
      Establishments, typed, with names masked and without e-mail, phones or fax. Streets are as published, homes
      included: a mart takes them from `estabelecimentos`. Grain: one row per CNPJ.

  - name: stg_rfb__simples
    description: >-
      Options for Simples Nacional and MEI, typed. Grain: one row per CNPJ root.

  - name: stg_rfb__cnaes
    description: >-
      RFB's list of economic activities (CNAE subclasses). Grain: one row per code.
    data_tests:
      - no_excluded_rows:
          name: cnaes_set_aside
          description: >-
            A row of the list has a blank, malformed or duplicated code, and was excluded.
            It warns, and blocks above both 5% of the rows and 5 rows.
          arguments:
            source_table: source('rfb', 'cnaes')
            key_expressions: {codigo: "pad_code(codigo, 7)"}
          config: {error_if: "> greatest(5, 0.05 * max(_linhas))"}

  - name: stg_rfb__municipios
    description: >-
      RFB's list of municipalities, under its own four-digit codes. Grain: one row per code.
    data_tests:
      - no_excluded_rows:
          name: municipios_set_aside
          description: >-
            A row of the list has a blank, malformed or duplicated code, and was excluded.
            It warns, and blocks above both 5% of the rows and 5 rows.
          arguments:
            source_table: source('rfb', 'municipios')
            key_expressions: {codigo: "pad_code(codigo, 4)"}
          config: {error_if: "> greatest(5, 0.05 * max(_linhas))"}

  - name: stg_rfb__naturezas
    description: >-
      RFB's list of legal natures. Grain: one row per code.
    data_tests:
      - no_excluded_rows:
          name: naturezas_set_aside
          description: >-
            A row of the list has a blank, malformed or duplicated code, and was excluded.
            It warns, and blocks above both 5% of the rows and 5 rows.
          arguments:
            source_table: source('rfb', 'naturezas')
            key_expressions: {codigo: "pad_code(codigo, 4)"}
          config: {error_if: "> greatest(5, 0.05 * max(_linhas))"}

  - name: stg_rfb__motivos
    description: >-
      RFB's list of reasons for a registration status. Grain: one row per code.
    data_tests:
      - no_excluded_rows:
          name: motivos_set_aside
          description: >-
            A row of the list has a blank, malformed or duplicated code, and was excluded.
            It warns, and blocks above both 5% of the rows and 5 rows.
          arguments:
            source_table: source('rfb', 'motivos')
            key_expressions: {codigo: "pad_code(codigo, 2)"}
          config: {error_if: "> greatest(5, 0.05 * max(_linhas))"}

  - name: stg_rfb__paises
    description: >-
      RFB's list of countries. Grain: one row per code.
    data_tests:
      - no_excluded_rows:
          name: paises_set_aside
          description: >-
            A row of the list has a blank, malformed or duplicated code, and was excluded.
            It warns, and blocks above both 5% of the rows and 5 rows.
          arguments:
            source_table: source('rfb', 'paises')
            key_expressions: {codigo: "pad_code(codigo, 3)"}
          config: {error_if: "> greatest(5, 0.05 * max(_linhas))"}

  - name: stg_rfb__qualificacoes
    description: >-
      RFB's list of roles of the person responsible for a company. Grain: one row per code.
    data_tests:
      - no_excluded_rows:
          name: qualificacoes_set_aside
          description: >-
            A row of the list has a blank, malformed or duplicated code, and was excluded.
            It warns, and blocks above both 5% of the rows and 5 rows.
          arguments:
            source_table: source('rfb', 'qualificacoes')
            key_expressions: {codigo: "pad_code(codigo, 2)"}
          config: {error_if: "> greatest(5, 0.05 * max(_linhas))"}
