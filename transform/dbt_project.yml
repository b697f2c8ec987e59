name: rfb_assets
version: "1.0.0"
profile: rfb_assets
require-dbt-version: ">=1.11.0"

flags:
  send_anonymous_usage_stats: false
  skip_nodes_if_on_run_start_fails: true
  # A test runs if all its parents are selected or upstream of the selection, so a mart's tests run with the mart.
  indirect_selection: buildable

on-run-start:
  - |
    {{ start_run() }}
    {{ define_business_macros() }} {{ define_privacy_macros() }} {{ define_record_macros() }}
    {{ define_cleaning_macros() }} {{ define_bucket_macros() }}
    {{ define_key_number_macros() }} {{ define_audit_macros() }}

models:
  rfb_assets:
    +materialized: parquet
    +meta: {escopo: escopo_adicao}
    staging:
      +tags: escopo_adicao
    intermediate:
      +tags: escopo_adicao
    audit:
      +tags: escopo_adicao
    restricted:
      +tags: escopo_adicao
      +materialized: parquet_sorted
      +contract: {enforced: true}
    marts:
      +contract: {enforced: true}
      core:
        +tags: escopo_adicao
      analytics:
        +tags: escopo_adicao

seeds:
  +meta: {escopo: escopo_adicao}
  +tags: escopo_adicao

data_tests:
  +meta: {escopo: escopo_adicao}
