models:
  - name: mart_fornecedores_proximos
    description: >-
      Active establishments, in any state, that offer one of the case study's supplier activities within its radius. It
      may be empty. Grain: one row a CNPJ.


      Warning: distances are straight lines between the seats of municipalities, not routes between addresses.
    data_tests:
      - unique_combination_of_columns:
          name: mart_fornecedores_proximos_key
          description: >-
            `cnpj_completo` is filled in and never repeats.
          arguments: {combination_of_columns: [cnpj_completo]}
      - expression_is_false:
          name: case_town_not_found
          description: >-
            `caso_municipio` and `caso_uf` name no municipality, so the empty
            `mart_fornecedores_proximos` says nothing about suppliers.
          arguments:
            relation: ref('int_municipio_do_caso')
            expression: latitude_sede is null or longitude_sede is null
            sample_columns: caso_municipio, caso_uf
          config: {severity: warn}
    columns:
      - name: cnpj_completo
        data_type: varchar
        description: '{{ doc("cnpj_completo") }}'
      - name: nome
        data_type: varchar
        description: >-
          The trade name, or the legal name where the trade name is blank or has no letter or digit, such as asterisks.
          CPFs, phones and e-mails are masked.
      - name: sk_cnae
        data_type: integer
        description: Key of `dim_cnae` for `cnae_fornecido`, or -1 when unknown.
      - name: cnae_fornecido
        data_type: varchar
        description: >-
          The listed code that matched: the main activity, else the lowest secondary one.
      - name: via
        data_type: varchar
        description: >-
          Which activity matched: `principal` or `secundario`.
      - name: sk_municipio
        data_type: integer
        description: '{{ doc("sk_municipio") }}'
      - name: municipio
        data_type: varchar
        description: '{{ doc("municipio") }}'
      - name: uf
        data_type: varchar
        description: '{{ doc("uf") }}'
      - name: distancia_km
        data_type: double
        description: The haversine distance from the seat of the case's municipality in km, to two decimals.
