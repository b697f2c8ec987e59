"""Test the income data in `dim_municipio`, with and without the raw income table."""

import shutil

import duckdb

from rfb_assets.pipeline.scheduler import Scheduler
from rfb_assets.source_schemas import INCOME_TABLE
from rfb_assets.sources import open_rfb_source
from rfb_assets.storage.catalog import Overrides
from rfb_assets.storage.manifest import Manifest
from tests.transform.harness import open_build, run_nodes
from tests.transform.small_month import FUNDAO, MONTH, MUNICIPALITIES, OVERRIDES, SERRA


def test_income_is_null_where_ibge_suppresses_or_omits_it(row_fetcher):
    incomes = row_fetcher("select sk_municipio, renda_media_responsavel_2022 from dim_municipio")
    assert dict(incomes) == dict.fromkeys([*MUNICIPALITIES, -1]) | {FUNDAO: 2345.67, SERRA: 3000}


def test_manifest_without_the_income_table_builds_with_null_income(small_environment, tmp_path):
    environment = small_environment.copy(tmp_path)
    manifest = Manifest.read(environment.data_paths, MONTH)
    del manifest.bd[INCOME_TABLE.name]
    manifest.write(environment.data_paths)
    shutil.rmtree(environment.data_paths.get_bd_partition(INCOME_TABLE.name, MONTH))

    build = open_build(environment, MONTH, OVERRIDES)
    assert all(result.passed for result in run_nodes(build, upstream_of=["dim_municipio"]).values())

    with duckdb.connect() as connection:
        municipalities = connection.read_parquet(str(build.cache.path / "dim_municipio.parquet"))
        assert municipalities.aggregate("count(*), count(renda_media_responsavel_2022)").fetchall() == [(10, 0)]


def test_month_released_without_income_is_not_pending(released_sample):
    """Test the Scheduler directly, because the sensor and `rfb run` both use it to find pending months."""
    settings = released_sample.load_settings()
    source = open_rfb_source(settings)
    scheduler = Scheduler(source, released_sample.data_paths, settings)
    (decision,) = scheduler.evaluate_months(source.list_months())
    assert Manifest.read(released_sample.data_paths, decision.month).bd[INCOME_TABLE.name].row_count == 0
    assert not decision.is_pending and scheduler.is_up_to_date(decision.month, Overrides(), backfill=())
