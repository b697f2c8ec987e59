"""An edit to a macro or a raw table changes the cache keys of the nodes that depend on it, and no others."""

import pytest

from rfb_assets.dbt_runner import cache_keys
from rfb_assets.dbt_runner.project import load_manifest
from tests.transform.harness import get_node


def compute_keys(raw_tables):
    cache_keys._load_macros.cache_clear()
    cache_keys._resolve_references.cache_clear()
    keys = cache_keys.compute_node_keys({}, raw_tables)
    cache_keys._load_macros.cache_clear()
    cache_keys._resolve_references.cache_clear()
    return keys


@pytest.mark.parametrize(
    ("macro", "old_text", "dependent", "independent"),
    [
        ("define_privacy_macros", "viela", "estabelecimentos", "dim_cnae"),
        ("define_privacy_macros", "hotmail", "no_personal_data_in_dim_porte", "dim_porte"),
        ("define_record_macros", "FILIAL", "rotulos_mudancas", "estabelecimentos"),
        ("select_duplicate_rows", "bitmap", "stg_rfb__duplicatas", "dim_cnae"),
        ("copy_to_parquet", "zstd", "dim_porte", "seed_portes"),
        ("test_sequential_dates", "expected", "calendar_without_gaps", "dim_data"),
    ],
)
def test_macro_edit_changes_only_the_keys_of_its_dependents(monkeypatch, macro, old_text, dependent, independent):
    original_keys, entry = compute_keys({}), load_manifest()["macros"][f"macro.rfb_assets.{macro}"]
    monkeypatch.setitem(entry, "macro_sql", entry["macro_sql"].replace(old_text, "edited"))
    keys = compute_keys({})
    assert keys[get_node(dependent).id] != original_keys[get_node(dependent).id]
    assert keys[get_node(independent).id] == original_keys[get_node(independent).id]


def test_raw_table_read_through_a_macro_changes_only_the_keys_of_its_dependents():
    original_keys, keys = compute_keys({("bd", "cnae_2"): "old"}), compute_keys({("bd", "cnae_2"): "new"})
    assert keys[get_node("dim_cnae").id] != original_keys[get_node("dim_cnae").id]
    assert keys[get_node("dim_porte").id] == original_keys[get_node("dim_porte").id]
