import random

from rfb_assets.month import FIRST_MONTH
from rfb_assets.storage.catalog import Catalog
from rfb_assets.storage.gold_mirror import refresh_mirror
from rfb_assets.storage.releases import roll_back_catalog
from rfb_assets.storage.retention import prune_data_directory
from tests.support.ingest import ingest_bd, ingest_rfb
from tests.support.locks import lock_month_in_thread
from tests.support.pipeline import rewrite_zip
from tests.support.releases import add_feeds, publish_test_release, read_current_build_names, read_history


def list_data_files(data_paths):
    return {path for path in data_paths.root.rglob("*") if path.is_file()}


def list_months_with_raw(data_paths):
    return sorted({path.parent.name[-7:] for path in data_paths.raw.glob("rfb/*/*/*.parquet")})


def publish_all_months(environment):
    months = [generated_month.month for generated_month in environment.months]
    for month in months:
        ingest_rfb(environment, month, settings=environment.load_settings(rfb_max_taxa_rejeito=0.5))
        ingest_bd(environment, month, "pib")
        publish_test_release(environment.data_paths, month)
    return months


def test_retention_deletes_only_expired_raw_and_releases(environment):
    data_paths, first_month = environment.data_paths, environment.months[0].month
    rewrite_zip(environment.rfb / first_month / "Simples.zip", lambda data: data + b'"bad"\n')
    _, second_month, third_month = publish_all_months(environment)
    add_feeds(data_paths)
    (data_paths.get_rfb_partition("simples", first_month) / "user.parquet").write_text("user data")
    (data_paths.releases / "user_directory").mkdir()
    original_paths, settings = list_data_files(data_paths), environment.load_settings(rfb_meses_retidos=1)
    planned_sizes = prune_data_directory(data_paths, settings, dry_run=True)
    assert {path for path in original_paths if path.exists()} == original_paths
    assert prune_data_directory(data_paths, settings) == planned_sizes and set(
        planned_sizes
    ) == original_paths - list_data_files(data_paths)
    oldest_release = Catalog.read(data_paths).months[first_month]
    raw_paths = {
        path for path in original_paths if path.is_relative_to(data_paths.raw / "rfb") and third_month not in str(path)
    }
    release_paths = {path for path in original_paths if path.is_relative_to(oldest_release.get_directory(data_paths))}
    assert set(planned_sizes) == {path for path in raw_paths if path.name != "user.parquet"} | release_paths
    assert (data_paths.releases / "user_directory").exists()
    assert list(data_paths.get_rejects_directory("simples", first_month).iterdir())
    roll_back_catalog(data_paths)
    assert read_current_build_names(data_paths) == {second_month}


def test_retention_keeps_locked_month_and_unreleased_raw(environment):
    first_month, second_month, third_month = publish_all_months(environment)
    rewrite_zip(environment.rfb / second_month / "Cnaes.zip", lambda data: data + b'"1";"A"\n')
    ingest_rfb(environment, second_month)
    with lock_month_in_thread(environment.data_paths, first_month):
        prune_data_directory(environment.data_paths, environment.load_settings(rfb_meses_retidos=1))
    assert list_months_with_raw(environment.data_paths) == [first_month, second_month, third_month]


def test_pruned_raw_is_reconverted_on_request(environment):
    first_month, *_ = publish_all_months(environment)
    prune_data_directory(environment.data_paths, environment.load_settings())
    assert first_month not in list_months_with_raw(environment.data_paths)
    assert ingest_rfb(environment, first_month)["empresas"].row_count == environment.months[0].row_counts["empresas"]
    assert first_month in list_months_with_raw(environment.data_paths)


def run_backfill(environment, months):
    max_release_count = 0
    for month in months:
        publish_test_release(environment.data_paths, month, backfill=months)
        add_feeds(environment.data_paths)
        prune_data_directory(environment.data_paths, environment.load_settings())
        max_release_count = max(max_release_count, len(list(environment.data_paths.releases.glob("20*"))))
    refresh_mirror(environment.data_paths)
    assert read_history(environment.data_paths, "fct_mudancas") == sorted(months)[1:]
    return max_release_count


def test_release_count_stays_bounded_during_42_month_backfill(environment):
    assert run_backfill(environment, FIRST_MONTH.list_months_through(FIRST_MONTH.add_months(41))[::-1]) <= 4


def test_shuffled_backfill_keeps_each_registry_until_adjacent_feeds_exist(environment):
    run_backfill(environment, random.Random(5).sample(FIRST_MONTH.list_months_through(FIRST_MONTH.add_months(11)), 12))
    assert len(list(environment.data_paths.releases.glob("20*"))) == 3
