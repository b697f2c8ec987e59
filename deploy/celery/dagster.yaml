# The instance under compose's celery profile: Postgres, with each run on a Celery worker.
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

run_launcher:
  module: watchful_launcher
  class: HealthCheckingCeleryRunLauncher
  config:
    broker:
      env: CELERY_BROKER_URL
    backend:
      env: CELERY_RESULT_BACKEND
    default_queue: dagster

# Unlike `concurrency`, this reads the environment.
run_coordinator:
  module: dagster.core.run_coordinator
  class: QueuedRunCoordinator
  config:
    max_concurrent_runs:
      env: RFB_WORKERS

run_monitoring:
  enabled: true
  poll_interval_seconds: 15
  # While a worker is down, a run waits for another to finish its month.
  start_timeout_seconds: 21600
  max_runtime_seconds: 86400
  # The sensor retries, and the new run resumes from the data directory.
  max_resume_run_attempts: 0
