models:
  - name: mart_dinamica_mercado
    description: >-
      Openings and closings by year. An event whose date is missing or outside the calendar is not counted. Grain: one
      row a year, main CNAE and municipality with an event.


      Warning: CNAE and municipality are the current ones, and only each establishment's latest status is known. The
      reference date's year is incomplete, and RFB closes dormant companies in batches.
    data_tests:
      - unique_combination_of_columns:
          name: mart_dinamica_mercado_key
          description: No two rows share the grain, and no part of it is missing.
          arguments: {combination_of_columns: [ano, sk_cnae, sk_municipio]}
    columns:
      - name: ano
        data_type: integer
        description: The year of the events.
      - name: sk_cnae
        data_type: integer
        description: '{{ doc("sk_cnae") }}'
      - name: sk_municipio
        data_type: integer
        description: '{{ doc("sk_municipio") }}'
      - name: cnae_principal
        data_type: varchar
        description: '{{ doc("cnae_principal") }}'
      - name: desc_cnae_principal
        data_type: varchar
        description: '{{ doc("desc_cnae_principal") }}'
      - name: municipio
        data_type: varchar
        description: '{{ doc("municipio") }}'
      - name: uf
        data_type: varchar
        description: '{{ doc("uf") }}'
      - name: aberturas
        data_type: bigint
        description: Establishments that started in the year.
      - name: encerramentos
        data_type: bigint
        description: Establishments closed (BAIXADA) in the year.
      - name: outras_inativacoes
        data_type: bigint
        description: Establishments that got any other inactive status in the year.
      - name: saldo
        data_type: bigint
        description: >-
          `aberturas` minus `encerramentos`.
      - name: baixas_de_oficio
        data_type: bigint
        description: >-
          The closings that RFB imposed, as in 2008. They are part of `encerramentos`, and most of those companies had
          stopped trading years before.
