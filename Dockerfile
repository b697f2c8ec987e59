FROM python:3.14-slim AS build
RUN python -m venv /opt/venv
WORKDIR /src
COPY . .
# "true" installs the newest DuckDB that MotherDuck accepts instead of the locked version.
ARG MOTHERDUCK=false
RUN case "${MOTHERDUCK:-false}" in \
        true) extras=postgres,celery,motherduck && sed -i '/^duckdb==/d' requirements.lock ;; \
        false) extras=postgres,celery ;; \
        *) echo "MOTHERDUCK must be true or false, got '$MOTHERDUCK'." >&2 && exit 1 ;; \
    esac \
    && pip install --no-cache-dir --constraint requirements.lock uv \
    && uv pip install --no-cache --python /opt/venv --compile-bytecode --constraints requirements.lock ".[$extras]"

FROM python:3.14-slim
ENV PATH=/opt/venv/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    DAGSTER_DISABLE_TELEMETRY=1 \
    DO_NOT_TRACK=1
# A new volume takes the owner of the directory that it is mounted on.
RUN useradd --create-home --uid 1000 rfb && install -d -o rfb -g rfb /srv/rfb /srv/rfb/dados /srv/rfb/dagster
COPY --from=build /opt/venv /opt/venv
WORKDIR /srv/rfb
COPY --chown=rfb:rfb workspace.yaml ./
COPY --chown=rfb:rfb deploy deploy
USER rfb
# Parses the dbt project now, so that no container has to at its start.
RUN python -c "from rfb_assets.dbt_runner.project import load_manifest; load_manifest()"
CMD ["rfb", "--help"]
