models:
  - name: registros_rejeitados
    description: >-
      The records that RFB published this month and that could not be read, by as much of their key as is intact. A CNPJ
      that is listed here and absent from `estabelecimentos` is unknown, not unregistered. Grain: one row per record.
    columns:
      - name: entidade
        data_type: varchar
        description: The record's file, which is `empresas`, `estabelecimentos` or `simples`.
      - name: cnpj_raiz
        data_type: varchar
        description: The first eight characters of the CNPJ. NULL if they are unreadable too.
      - name: cnpj_ordem
        data_type: varchar
        description: The next four, in an establishment's record. NULL if they are unreadable, and in the other files.
