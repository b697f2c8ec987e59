models:
  - name: int_matrizes_excedentes
    description: >-
      Head offices that count as branches, because their root has another that is active or has a lower order. Grain:
      one row per CNPJ.

  - name: int_situacao_matrizes
    description: >-
      The status of each head office that has a branch, for the branch's `alerta`. Grain: one row per CNPJ root.

  - name: int_municipio_do_caso
    description: >-
      The case study's municipality, matched within its state by IBGE's or RFB's spelling, whatever its case, accents
      and punctuation. Grain: one row.

  - name: int_rotulos_municipio
    description: >-
      The flat tables' upper-case municipality and region names. Municipalities with equal labels share `sk_rotulo`.
      Grain: one row per municipality.

  - name: int_rotulos_cnae
    description: >-
      The flat tables' upper-case activity names. Grain: one row per CNAE subclass.

  - name: int_rotulos_natureza
    description: >-
      The flat tables' upper-case legal natures. Natures with equal labels share `sk_rotulo`. Grain: one row per legal
      nature.
