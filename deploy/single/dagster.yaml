# The instance under compose: Postgres, with runs in the daemon's container.
telemetry:
  enabled: false

storage:
  postgres:
    postgres_url:
      env: DAGSTER_POSTGRES_URL

local_artifact_storage:
  module: dagster.core.storage.root
  class: LocalArtifactStorage
  config:
    base_dir:
      env: DAGSTER_STORAGE

compute_logs:
  module: dagster.core.storage.local_compute_log_manager
  class: LocalComputeLogManager
  config:
    base_dir:
      env: DAGSTER_STORAGE

python_logs:
  managed_python_loggers: [rfb_assets]
  python_log_level: INFO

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
