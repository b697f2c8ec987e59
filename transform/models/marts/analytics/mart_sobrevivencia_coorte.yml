models:
  - name: mart_sobrevivencia_coorte
    description: >-
      How many establishments lasted 1, 3 and 5 years, among those with a start in the calendar. Grain: one row a start
      year, main CNAE, size and state.


      Warning: Size and CNAE are the current ones, not those at opening. An establishment may stop trading years before
      its status changes, so rates are overestimated: `incertos_Na` bounds the error. To combine rows, sum survivors and
      eligible, then divide.
    data_tests:
      - unique_combination_of_columns:
          name: mart_sobrevivencia_coorte_key
          description: No two rows share the grain, and no part of it is missing.
          arguments: {combination_of_columns: [ano_coorte, sk_cnae, sk_porte, uf]}
      - expression_is_false:
          name: survival_rates_in_range
          description: Every survival rate lies between 0 and 1.
          arguments:
            expression: least(taxa_1a, taxa_3a, taxa_5a) < 0 or greatest(taxa_1a, taxa_3a, taxa_5a) > 1
            sample_columns: ano_coorte, sk_cnae, sk_porte, uf, taxa_1a, taxa_3a, taxa_5a
      - expression_is_false:
          name: survivors_never_grow
          description: A cohort has no more survivors at 3 years than at 1, nor at 5 than at 3.
          arguments:
            expression: sobreviventes_3a > sobreviventes_1a or sobreviventes_5a > sobreviventes_3a
            sample_columns: ano_coorte, sk_cnae, sk_porte, uf, sobreviventes_1a, sobreviventes_3a, sobreviventes_5a
    columns:
      - name: ano_coorte
        data_type: integer
        description: The year activity started.
      - name: sk_cnae
        data_type: integer
        description: '{{ doc("sk_cnae") }}'
      - name: cnae_principal
        data_type: varchar
        description: '{{ doc("cnae_principal") }}'
      - name: sk_porte
        data_type: integer
        description: '{{ doc("sk_porte") }}'
      - name: porte
        data_type: varchar
        description: '{{ doc("porte") }}'
      - name: uf
        data_type: varchar
        description: '{{ doc("uf") }}'
      - name: estabelecimentos
        data_type: bigint
        description: Establishments in the cohort.
      - name: elegiveis_1a
        data_type: bigint
        description: Those that started at least 1 year before the reference date.
      - name: sobreviventes_1a
        data_type: bigint
        description: The eligible ones that are active, or got their status 1 year or more after starting.
      - name: taxa_1a
        data_type: double
        description: Survivors over eligible at 1 year, from 0 to 1. NULL if none is eligible.
      - name: elegiveis_3a
        data_type: bigint
        description: Those that started at least 3 years before the reference date.
      - name: sobreviventes_3a
        data_type: bigint
        description: The eligible ones that are active, or got their status 3 years or more after starting.
      - name: taxa_3a
        data_type: double
        description: Survivors over eligible at 3 years, from 0 to 1. NULL if none is eligible.
      - name: elegiveis_5a
        data_type: bigint
        description: Those that started at least 5 years before the reference date.
      - name: sobreviventes_5a
        data_type: bigint
        description: The eligible ones that are active, or got their status 5 years or more after starting.
      - name: taxa_5a
        data_type: double
        description: Survivors over eligible at 5 years, from 0 to 1. NULL if none is eligible.
      - name: incertos_1a
        data_type: bigint
        description: >-
          The survivors at 1 year that are inapta or that RFB closed ex officio, and so may have stopped sooner. The
          true count lies between `sobreviventes_1a` less these and `sobreviventes_1a`.
      - name: incertos_3a
        data_type: bigint
        description: Likewise, of the survivors at 3 years.
      - name: incertos_5a
        data_type: bigint
        description: Likewise, of the survivors at 5 years.
