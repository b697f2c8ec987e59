seeds:
  - name: seed_portes
    description: >-
      RFB's company sizes. Grain: one row per code.
    config:
      column_types: {codigo: varchar}

  - name: seed_situacoes_cadastrais
    description: >-
      RFB's registration statuses. Grain: one row per code.
    config:
      column_types: {codigo: varchar}

  - name: seed_matriz_filial
    description: >-
      RFB's codes for head office and branch. Grain: one row per code.
    config:
      column_types: {codigo: varchar}

  - name: seed_excecoes_municipio
    description: >-
      RFB municipality codes known to be missing from Base dos Dados, with the IBGE id where there is one. Grain: one
      row per code.
    config:
      column_types: {codigo_rfb: varchar, id_municipio_ibge: integer}

  - name: seed_motivos_de_oficio
    description: >-
      The status reasons that mean RFB closed an establishment ex officio, often years after it stopped trading. Grain:
      one row per code.
    config:
      column_types: {codigo: varchar}

  - name: seed_sedes_municipios
    description: >-
      Each municipality's seat, from GeoNames (CC BY 4.0), checked against its boundary by scripts/geography.py. A few
      municipalities have none. Grain: one row per municipality.
    config:
      column_types: {id_municipio: integer, latitude_sede: double, longitude_sede: double}
