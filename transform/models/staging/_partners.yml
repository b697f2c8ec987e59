# Every model that descends from this source is built only with RFB_SOCIOS=true. Otherwise the source has no rows.
sources:
  - name: rfb
    tables:
      - name: socios
        description: >-
          Partners and officers, by the company's CNPJ root. Loaded only with RFB_SOCIOS=true. It names persons.
        columns:
          - {name: cnpj_raiz, data_type: varchar, description: "The first eight characters of the company's CNPJ."}
          - {name: tipo_socio, data_type: varchar, description: "1 for a company, 2 for a person, 3 for a foreigner."}
          - {name: nome_socio, data_type: varchar, description: "The partner's name, even a minor's."}
          - name: documento_socio
            data_type: varchar
            description: A person's masked CPF, or a company's CNPJ, which is only the root from 2026-08.
          - {name: qualificacao_socio, data_type: varchar, description: "The code of the partner's role."}
          - {name: dat_entrada, data_type: varchar, description: "The day the partner joined, as YYYYMMDD."}
          - {name: pais, data_type: varchar, description: "The code of the partner's country."}
          - name: documento_representante
            data_type: varchar
            description: The masked CPF of the legal representative. Six zeros mean that there is none.
          - {name: nome_representante, data_type: varchar, description: "The legal representative's name."}
          - {name: qualificacao_representante, data_type: varchar, description: "The code of the representative's role."}
          - {name: faixa_etaria, data_type: varchar, description: "The age band: 1 is 0-12, 2 is 13-20, 0 is none."}
          - {name: _fatia, data_type: tinyint, description: "The root's first digit, or 10."}
          - {name: _arquivo_origem, data_type: varchar, description: "The file that the row came from."}
          - {name: _mes_referencia, data_type: varchar, description: "The month, as YYYY-MM."}
          - {name: _ingerido_em, data_type: timestamp, description: "When the file was converted, in UTC."}
          - {name: _data_referencia, data_type: date, description: "The extract date of its zip."}

models:
  - name: stg_rfb__socios
    description: >-
      The partners, typed, without the name and document of anyone who may be a minor. Grain: one row per source record.
