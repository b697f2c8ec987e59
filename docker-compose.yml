# docker compose up -d                            the UI, the API, the daemon and Postgres; runs execute in the daemon
# COMPOSE_PROFILES=celery docker compose up -d    adds Redis and workers; runs execute on the workers
# See docs/deployment.md.
name: rfb-assets

x-dagster: &dagster
  build:
    context: .
    args:
      MOTHERDUCK: ${MOTHERDUCK_BANCO:+true}
  init: true
  restart: unless-stopped
  env_file:
    - path: .env
      required: false
  environment:
    # A profile cannot change another service, so its variable picks the instance's configuration.
    DAGSTER_HOME: /srv/rfb/deploy/${COMPOSE_PROFILES:-single}
    PYTHONPATH: /srv/rfb/deploy/${COMPOSE_PROFILES:-single}
    DAGSTER_STORAGE: /srv/rfb/dagster
    DAGSTER_POSTGRES_URL: postgresql+psycopg2://dagster:${POSTGRES_PASSWORD:-dagster}@postgres:5432/dagster
    CELERY_BROKER_URL: redis://redis:6379/0
    CELERY_RESULT_BACKEND: redis://redis:6379/1
    RFB_WORKERS: ${RFB_WORKERS:-2}
    RFB_SENSOR_ATIVO: ${RFB_SENSOR_ATIVO:-true}
    # Longer than the sensor's retries of the source.
    DAGSTER_SENSOR_GRPC_TIMEOUT_SECONDS: "600"
    DAGSTER_DISABLE_TELEMETRY: "1"
    DO_NOT_TRACK: "1"
  volumes:
    - ${RFB_VOLUME:-dados}:/srv/rfb/dados
    - ./zips:/srv/rfb/zips:ro
    - dagster:/srv/rfb/dagster

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    # No port is published: only this file's services can reach it.
    environment:
      POSTGRES_USER: dagster
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-dagster}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=dagster]
      interval: 5s
      retries: 20

  webserver:
    <<: *dagster
    command: [dagster-webserver, --workspace=workspace.yaml, --host=0.0.0.0, --port=3000]
    ports:
      # The UI has no login.
      - 127.0.0.1:3000:3000
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:3000/server_info', trust_env=False).raise_for_status()"]
      interval: 10s
      start_period: 2m

  daemon:
    <<: *dagster
    command: [dagster-daemon, run, --workspace=workspace.yaml]
    # A new container keeps the name, and so knows the runs that died with the old one.
    hostname: daemon
    depends_on:
      # The webserver creates Dagster's tables, which two processes must not do at once.
      webserver: { condition: service_healthy }

  api:
    <<: *dagster
    command: [rfb, serve, --host=0.0.0.0, --port=8000, "--published-on=${RFB_API_ENDERECO:-127.0.0.1}"]
    environment: {}
    volumes:
      - ${RFB_VOLUME:-dados}:/srv/rfb/dados
    ports:
      - ${RFB_API_ENDERECO:-127.0.0.1}:${RFB_API_PORTA:-8000}:8000
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8000/healthz', trust_env=False).raise_for_status()"]
      interval: 10s
      start_period: 2m

  redis:
    profiles: [celery]
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes"]
    volumes:
      - redis:/data
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s
      retries: 20

  worker:
    <<: *dagster
    profiles: [celery]
    command:
      - celery
      - --app=dagster_celery.app
      - worker
      - --loglevel=INFO
      # One run at a time, each in a new process, and none reserved while another worker is idle.
      - --concurrency=1
      - --max-tasks-per-child=1
      - --disable-prefetch
      # Not found under `--profile celery` alone, where the daemon would send the workers nothing.
      - --include=watchful_launcher
    deploy:
      replicas: ${RFB_WORKERS:-2}
    depends_on:
      redis: { condition: service_healthy }
      webserver: { condition: service_healthy }

volumes:
  dados:
  dagster:
  postgres:
  redis:
