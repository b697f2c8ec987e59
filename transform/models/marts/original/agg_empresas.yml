models:
  - name: agg_empresas
    description: >-
      The rows of `bh_empresas`, counted. Grain: one row per municipality, main CNAE, legal nature, size and status.


      Warning: `qtd_empresas` counts establishments, not companies. To combine rows, weight `media_idade` by it: a mean
      of means is wrong.
    config:
      meta: {escopo: escopo_original}
      tags: [escopo_original]
    data_tests:
      - unique_combination_of_columns:
          name: agg_empresas_key
          description: The key columns are unique together, and no required one is NULL.
          arguments:
            combination_of_columns:
              - municipio
              - microrregiao_municipio
              - mesorregiao_municipio
              - uf
              - cnae_principal
              - natureza_juridica
              - porte
              - situacao
            nullable_columns: [microrregiao_municipio, mesorregiao_municipio, natureza_juridica, porte]
      - equal_totals:
          name: agg_empresas_reconciles
          description: >-
            `qtd_empresas` adds up to the rows of `bh_empresas`.
          arguments: {audit_model: ref('audit_totais'), check_name: agg_empresas_reconciles}
    columns:
      - name: municipio
        data_type: varchar
        description: '{{ doc("municipio") }}'
      - name: microrregiao_municipio
        data_type: varchar
        description: '{{ doc("microrregiao_municipio") }}'
      - name: mesorregiao_municipio
        data_type: varchar
        description: '{{ doc("mesorregiao_municipio") }}'
      - name: uf
        data_type: varchar
        description: '{{ doc("uf") }}'
      - name: cnae_principal
        data_type: varchar
        description: '{{ doc("cnae_principal") }}'
      - name: desc_cnae_principal
        data_type: varchar
        description: '{{ doc("desc_cnae_principal") }}'
      - name: grupo_cnae_principal
        data_type: varchar
        description: '{{ doc("grupo_cnae_principal") }}'
      - name: natureza_juridica
        data_type: varchar
        description: '{{ doc("natureza_juridica") }}'
      - name: porte
        data_type: varchar
        description: '{{ doc("porte") }}'
      - name: situacao
        data_type: varchar
        description: '{{ doc("situacao") }}'
      - name: qtd_empresas
        data_type: bigint
        description: Establishments in the group.
      - name: media_idade
        data_type: double
        description: The mean of their `idade_atual`. NULL for inactive groups.
