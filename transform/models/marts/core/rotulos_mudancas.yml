models:
  - name: rotulos_mudancas
    description: >-
      The labels of the codes that `fct_mudancas` stores in `valor_anterior` and `valor_novo`. Grain: one row per change
      type and code.
    columns:
      - name: tipo
        data_type: varchar
        description: The change type, as in `fct_mudancas.tipo`.
      - name: codigo
        data_type: varchar
        description: The code, as `fct_mudancas` stores it.
      - name: rotulo
        data_type: varchar
        description: The label that `rfb changes` shows in place of the code.
