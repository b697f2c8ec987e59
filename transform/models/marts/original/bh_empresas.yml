models:
  - name: bh_empresas
    description: >-
      The flat table of the reference query that analysts rely on, all in upper case. Grain: one row per establishment.


      Warning: an establishment is excluded unless its company, legal nature, main CNAE and municipality are all known,
      so totals fall short of the registry's; `estabelecimentos.motivo_fora_bh` gives each one's reason. Active means
      registered as such, not trading.
    config:
      meta: {escopo: escopo_adaptado}
      tags: [escopo_adaptado]
    data_tests:
      - no_audit_failures:
          name: left_out_for_company
          description: Excluded from `bh_empresas` because its company is missing.
          arguments:
            audit_model: ref('audit_estabelecimentos')
            check_name: left_out_for_company
            sample_columns: [cnpj_completo, cnpj_raiz_ausente]
          config: {severity: warn}
      - no_audit_failures:
          name: left_out_for_nature
          description: >-
            Excluded from `bh_empresas` because its legal nature is not in RFB's list, and for no earlier reason.
          arguments:
            audit_model: ref('audit_estabelecimentos')
            check_name: left_out_for_nature
            sample_columns: [cnpj_completo, natureza_juridica]
          config: {severity: warn}
      - no_audit_failures:
          name: left_out_for_cnae
          description: >-
            Excluded from `bh_empresas` because its main CNAE is not in Base dos Dados, and for no earlier reason.
          arguments:
            audit_model: ref('audit_estabelecimentos')
            check_name: left_out_for_cnae
            sample_columns: [cnpj_completo, cnae_principal]
          config: {severity: warn}
      - no_audit_failures:
          name: left_out_for_municipality
          description: Excluded from `bh_empresas` only because Base dos Dados lacks its municipality's RFB code.
          arguments:
            audit_model: ref('audit_estabelecimentos')
            check_name: left_out_for_municipality
            sample_columns: [cnpj_completo, municipio_rfb]
          config: {severity: warn}
      - same_cnpjs_as_raw:
          name: bh_empresas_key
          description: >-
            `bh_empresas` has each CNPJ of raw that was not excluded exactly once, and no other row.
          arguments: {table: bh_empresas}
      - equal_totals:
          name: bh_empresas_reconciles
          description: Every row of the registry is either in `bh_empresas` or has a reason for its exclusion.
          arguments: {audit_model: ref('audit_totais'), check_name: bh_empresas_reconciles}
    columns:
      - name: cnpj_raiz
        data_type: varchar
        description: '{{ doc("cnpj_raiz") }}'
      - name: cnpj_completo
        data_type: varchar
        description: '{{ doc("cnpj_completo") }}'
      - name: nome
        data_type: varchar
        description: '{{ doc("nome") }}'
      - name: natureza_juridica
        data_type: varchar
        description: '{{ doc("natureza_juridica") }}'
      - name: porte
        data_type: varchar
        description: '{{ doc("porte") }}'
      - name: cnae_principal
        data_type: varchar
        description: '{{ doc("cnae_principal") }}'
      - name: desc_cnae_principal
        data_type: varchar
        description: '{{ doc("desc_cnae_principal") }}'
      - name: grupo_cnae_principal
        data_type: varchar
        description: '{{ doc("grupo_cnae_principal") }}'
      - name: cnaes_secundarios
        data_type: varchar
        description: '{{ doc("cnaes_secundarios") }}'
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
      - name: situacao
        data_type: varchar
        description: '{{ doc("situacao") }}'
      - name: idade_atual
        data_type: double
        description: >-
          Years from the start of activity to the reference date, to one decimal. NULL if inactive or without a start.
