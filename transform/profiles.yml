# The pipeline and `rfb dbt` run dbt in the directory of a month's build.duckdb; `rfb dbt --setup` copies one here.
# That file stores every per-run value, because a change to a value in this profile would make dbt parse again.
rfb_assets:
  target: build
  outputs:
    build:
      type: duckdb
      path: build.duckdb
      # One model at a time: DuckDB already uses every core and all the memory for each.
      threads: 1
      config_options:
        autoinstall_known_extensions: false
        preserve_insertion_order: false
        # The operating system already caches the files; a second cache would take memory from the hash tables.
        enable_external_file_cache: false
        # Joins run in the written order: the left side is the probe side, and the right side is the build side.
        disabled_optimizers: build_side_probe_side,join_order
