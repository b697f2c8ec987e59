"""Test the exceptions that are raised when the dbt process fails."""

import pytest

from rfb_assets.errors import RfbError, TransientError
from tests.transform.harness import get_node, open_build, run_nodes
from tests.transform.small_month import MONTH, OVERRIDES


def test_io_exception_in_a_model_is_transient(small_environment, tmp_path, monkeypatch):
    build = open_build(small_environment.copy(tmp_path), MONTH, OVERRIDES)
    monkeypatch.setattr(build.cache, "invalidate", lambda _: build.cache.cached_results.pop(get_node("dim_cnae").id))
    build.cache.get_path(get_node("stg_bd__cnae_2")).unlink()
    with pytest.raises(TransientError, match=r"(?s)dbt could not build.*stg_bd__cnae_2.parquet"):
        run_nodes(build, "dim_cnae")


def test_sql_error_that_quotes_an_io_error_is_not_transient(small_environment, tmp_path):
    build = open_build(small_environment.copy(tmp_path), MONTH, OVERRIDES)
    build.inputs.model_settings["data_referencia"] = "IO Error"
    with pytest.raises(RfbError, match=r"(?s)dbt could not build.*IO Error") as raised:
        run_nodes(build, "dim_data")
    assert not isinstance(raised.value, TransientError)
