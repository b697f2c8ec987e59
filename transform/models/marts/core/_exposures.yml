exposures:
  - name: power_bi
    label: Power BI
    type: dashboard
    description: The star as a Power BI model, read from the Parquet files of gold, through ODBC or from an export.
    owner: {name: rfb-assets}
    depends_on:
      - ref('fct_estabelecimentos')
      - ref('fct_resumo_mensal')
      - ref('bridge_estabelecimento_cnae_secundario')
      - ref('bridge_municipio_vizinho')
      - ref('dim_cnae')
      - ref('dim_data')
      - ref('dim_municipio')
      - ref('dim_natureza_juridica')
      - ref('dim_porte')
      - ref('dim_situacao_cadastral')
