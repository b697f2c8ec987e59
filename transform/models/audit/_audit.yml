models:
  - name: audit_fontes
    description: >-
      The checks on raw values, counted in one scan of each large entity. Grain: one row per check and entity.

  - name: audit_codigos_sem_bd
    description: >-
      Codes in RFB's lists that Base dos Dados lacks, known exceptions apart. Grain: one row per list and code.

  - name: audit_estabelecimentos
    description: >-
      The checks on the registry's rows, counted in one scan. Grain: one row per check and bucket.

  - name: audit_estrela
    description: >-
      The foreign keys of the fact, and the keys of the secondary-activity bridge. Grain: one row per check and bucket.

  - name: audit_chaves
    description: >-
      The count and the digest of the CNPJs of the registry, the fact and `bh_empresas`, beside those that raw implies.
      Grain: one row per table.

  - name: audit_consulta_de_referencia
    description: >-
      The reference query behind `bh_empresas`, computed directly from raw with no other model. Grain: one row per
      establishment.

  - name: audit_paridade
    description: >-
      Row counts and order-independent digests of the reference query and of `bh_empresas`. Grain: one row per bucket.

  - name: audit_cnpjs_distintos
    description: >-
      The number and an order-independent digest of the distinct CNPJs in raw, computed with no other model. Grain: one
      row per bucket.

  - name: audit_totais
    description: >-
      Totals that two tables must agree on. Grain: one row per check and measure.

  - name: audit_diferencas
    description: >-
      The first few CNPJs of each bucket whose rows differ between the reference query and `bh_empresas`. It is empty
      while their digests agree. Grain: one row per CNPJ.
