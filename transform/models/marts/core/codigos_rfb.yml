models:
  - name: codigos_rfb
    description: >-
      RFB's six lists of codes, with RFB's own descriptions. They label the registry's codes. Grain: one row per list
      and code.
    data_tests:
      - unique_combination_of_columns:
          name: codigos_rfb_key
          description: No list has a duplicated or blank code.
          arguments: {combination_of_columns: [lista, codigo]}
    columns:
      - name: lista
        data_type: varchar
        description: >-
          `cnaes`, `municipios`, `naturezas`, `motivos`, `paises` or `qualificacoes`.
      - name: codigo
        data_type: varchar
        description: The code, padded with zeros as the registry has it.
      - name: descricao
        data_type: varchar
        description: RFB's description.
