import shutil

import duckdb
import pytest

from rfb_assets.storage.files import list_files
from tests.support.pipeline import compute_gold_digest, query_gold, read_gold_version, run_rfb


@pytest.mark.journey
def test_empty_data_directory_resumes_from_bucket(june, released, bucket_client, tmp_path):
    """The expected result is the `released` fixture, which ran June and July in one local data directory."""
    environment = june.copy(tmp_path)
    env = environment.env | {
        "RAIZ_DADOS": bucket_client.url,
        "RAIZ_DADOS_LOCAL": str(environment.data_paths.root),
        "RFB_ESPERA_S": "0",
    }
    env |= {name.upper(): value for name, value in bucket_client.credential_settings.items()}

    run_rfb(env, "sync")
    shutil.rmtree(environment.data_paths.root)
    # Remove the BD source, so that July's run falls back to the BD snapshot in the bucket.
    shutil.rmtree(environment.bd)
    run_rfb(env, "run")

    assert read_gold_version(environment.data_paths)["mes_referencia"] == "2026-07"
    assert compute_gold_digest(environment.data_paths) == compute_gold_digest(released.data_paths)
    assert query_gold(environment.data_paths, "select count(*) from fct_mudancas") == [
        (released.months[1].changes.num_rows,)
    ]
    assert query_gold(environment.data_paths, "select count(*) from dq_resumo_execucao") == [(2,)]
    assert bucket_client.read_json("gold/_versao.json") == read_gold_version(environment.data_paths)
    local_keys = {
        path.relative_to(environment.data_paths.root).as_posix() for path in list_files(environment.data_paths.gold)
    }
    assert bucket_client.list_keys("gold/") == local_keys

    shutil.rmtree(environment.data_paths.root)
    assert "nothing new" in run_rfb(env, "run").output.lower()
    assert not list(environment.data_paths.root.rglob("*.parquet"))
    run_rfb(env, "publish", "--to", tmp_path / "cnpj.duckdb", "--tables", "fct_mudancas")
    with duckdb.connect(tmp_path / "cnpj.duckdb") as connection:
        assert connection.table("fct_mudancas").shape[0] == released.months[1].changes.num_rows
