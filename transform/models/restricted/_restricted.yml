# These models name persons. A release stores them in _restrito/, never in gold.
models:
  - name: socios
    description: >-
      Every partner and officer, sorted by company. It names persons, but nobody who may be a minor. Grain: one row per
      source record.
    data_tests:
      - expression_is_false:
          name: no_minor_is_named
          description: No person in the age bands 0-12 and 13-20 has a name or a masked CPF.
          arguments:
            expression: >-
              faixa_etaria in (1, 2) and coalesce(cpf_socio, nome_socio) is not null
            sample_columns: cnpj_raiz
    columns:
      - {name: cnpj_raiz, data_type: varchar, description: "The company's root. NULL if it is unreadable."}
      - {name: tipo_socio, data_type: tinyint, description: "1 for a company, 2 for a person, 3 for a foreigner."}
      - {name: nome_socio, data_type: varchar, description: "The partner's name. NULL for a possible minor."}
      - {name: cpf_socio, data_type: varchar, description: "RFB's masked CPF, which many persons share."}
      - {name: cnpj_raiz_socio, data_type: varchar, description: "The root of a corporate partner."}
      - {name: qualificacao_socio, data_type: varchar, description: "The code of the partner's role."}
      - {name: dat_entrada, data_type: date, description: "The day the partner joined."}
      - {name: pais, data_type: varchar, description: "The code of the partner's country."}
      - {name: nome_representante, data_type: varchar, description: "The legal representative's name."}
      - {name: cpf_representante, data_type: varchar, description: "The legal representative's masked CPF."}
      - {name: qualificacao_representante, data_type: varchar, description: "The code of the representative's role."}
      - {name: faixa_etaria, data_type: tinyint, description: "The age band: 1 is 0-12, 2 is 13-20, 0 is none."}

  - name: socios_por_pessoa
    description: >-
      An index of `socios` by person, for finding the other companies of a partner. Grain: one row per named person
      and company.
    columns:
      - name: chave_pessoa
        data_type: bigint
        description: The masked CPF and a short hash of the name. Different persons may share it.
      - {name: cnpj_raiz, data_type: varchar, description: "The company's root."}
