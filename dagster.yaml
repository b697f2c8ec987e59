# The instance of one machine: SQLite files in DAGSTER_HOME. `rfb` copies this file to $RAIZ_DADOS/_dagster.
telemetry:
  enabled: false

# No sign-up dialog over the first page.
nux:
  enabled: false

concurrency:
  runs:
    # A month uses every core and most of the memory.
    max_concurrent_runs: 1

# Dagster's own launcher, but Terminate also stops a run that was started on the command line.
run_launcher:
  module: rfb_assets.defs.runs
  class: RunLauncher

run_monitoring:
  enabled: true
  max_runtime_seconds: 86400

python_logs:
  managed_python_loggers: [rfb_assets]
  python_log_level: INFO
