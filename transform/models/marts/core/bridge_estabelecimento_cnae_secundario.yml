models:
  - name: bridge_estabelecimento_cnae_secundario
    description: >-
      The secondary activities of each establishment, its main one included if it is listed again. Grain: one row per
      CNPJ and secondary code.


      Warning: a join through it repeats establishments, so count distinct CNPJs.
    data_tests:
      - no_audit_failures:
          name: bridge_key
          description: Every row of the secondary-activity bridge has a CNPJ and a code, and no pair is duplicated.
          arguments: {audit_model: ref('audit_estrela'), check_name: bridge_key, sample_columns: [cnpj_completo, problema]}
      - no_audit_failures:
          name: bridge_sk_cnae
          description: Every `sk_cnae` of the secondary-activity bridge is in `dim_cnae`.
          arguments: {audit_model: ref('audit_estrela'), check_name: bridge_sk_cnae, sample_columns: [cnpj_completo, sk_cnae]}
      - no_audit_failures:
          name: bridge_cnpj_completo
          description: Every CNPJ of the secondary-activity bridge is in the fact.
          arguments:
            audit_model: ref('audit_estrela')
            check_name: bridge_cnpj_completo
            sample_columns: [cnpj_completo, codigo_cnae_secundario]
    columns:
      - name: cnpj_completo
        data_type: varchar
        description: '{{ doc("cnpj_completo") }}'
      - name: sk_cnae
        data_type: integer
        description: '{{ doc("sk_cnae") }}'
      - name: codigo_cnae_secundario
        data_type: varchar
        description: The seven-digit code of the secondary activity, kept even when `dim_cnae` lacks it.
