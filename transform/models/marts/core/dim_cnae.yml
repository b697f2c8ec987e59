models:
  - name: dim_cnae
    description: >-
      Every CNAE subclass in Base dos Dados, with the levels above it. Grain: one row per subclass, plus member -1.
    data_tests:
      - unique_combination_of_columns:
          name: dim_cnae_key
          description: >-
            `sk_cnae` is unique and not NULL.
          arguments: {combination_of_columns: [sk_cnae]}
      - expression_is_false:
          name: cnaes_missing_from_bd
          description: A CNAE in RFB's list is not in Base dos Dados. Its establishments get key -1.
          arguments:
            relation: ref('audit_codigos_sem_bd')
            expression: tabela = 'cnaes'
            sample_columns: codigo, descricao
          config: {severity: warn}
    columns:
      - name: sk_cnae
        data_type: integer
        description: '{{ doc("sk_cnae") }}'
      - name: codigo_secao
        data_type: varchar
        description: The section's one-letter code.
      - name: descricao_secao
        data_type: varchar
        description: The section's description.
      - name: codigo_divisao
        data_type: varchar
        description: The division's two-digit code.
      - name: descricao_divisao
        data_type: varchar
        description: The division's description.
      - name: codigo_grupo
        data_type: varchar
        description: The group's three-digit code.
      - name: descricao_grupo
        data_type: varchar
        description: The group's description.
      - name: codigo_classe
        data_type: varchar
        description: The class's five-digit code.
      - name: descricao_classe
        data_type: varchar
        description: The class's description.
      - name: codigo_subclasse
        data_type: varchar
        description: The subclass's seven-digit code.
      - name: descricao_subclasse
        data_type: varchar
        description: The subclass's description.
