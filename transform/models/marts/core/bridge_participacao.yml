models:
  - name: bridge_participacao
    description: >-
      Links a company to each legal entity that is its partner. It exists only with RFB_SOCIOS=true, and names no person.
      Grain: one row per company, corporate partner and role.


      Warning: the links have cycles, and treasury shares (role 63) make a company its own partner. RFB publishes no
      share percentage.
    data_tests:
      - unique_combination_of_columns:
          name: bridge_participacao_key
          description: Every link has both roots, and no company, partner and role is duplicated.
          arguments:
            combination_of_columns: [cnpj_raiz, cnpj_raiz_socio, qualificacao_socio]
            nullable_columns: [qualificacao_socio]
    columns:
      - name: cnpj_raiz
        data_type: varchar
        description: The root of the company that has the partner.
      - name: cnpj_raiz_socio
        data_type: varchar
        description: The partner's root.
      - name: razao_social_socio
        data_type: varchar
        description: The partner's legal name. NULL unless the registry lists the partner as a legal entity.
      - name: qualificacao_socio
        data_type: varchar
        description: The code of the partner's role. Its label is in the list `qualificacoes` of `codigos_rfb`.
      - name: dat_entrada
        data_type: date
        description: The day the partner joined.

  - name: socios_rejeitados
    description: >-
      The partner records that RFB published this month and that could not be read. A company that is listed here has
      a partner that is unknown. It exists only with RFB_SOCIOS=true. Grain: one row per record.
    data_tests:
      - expression_is_false:
          name: unreadable_partners
          description: Every partner's record is well formed, and has its type and its roots.
          config: {severity: warn}
          arguments: {expression: "true", sample_columns: cnpj_raiz}
    columns:
      - name: cnpj_raiz
        data_type: varchar
        description: The company's root. NULL if it is unreadable too.
