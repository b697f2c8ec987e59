import pickle
import re

import pytest

from rfb_assets import system_resources
from rfb_assets.errors import RfbError
from rfb_assets.month import parse_months
from rfb_assets.settings import Settings
from tests.support.pipeline import CHECKOUT


def test_one_error_names_every_invalid_setting_and_no_secret(monkeypatch):
    invalid_values = {
        "RFB_ORIGEM": "http://user:s3cret@example.invalid/share",
        "BD_ORIGEM": "https://user:a[s3cret]b@example.invalid/",
        "RAIZ_DADOS": "gs://bucket",
        "RFB_MAX_TAXA_REJEITO": "2",
        "RFB_MESES_RETIDOS": "0",
        "DUCKDB_MEMORY_LIMIT": "5",
        "CASO_CNAE_ALVO": "tintas",
        "RFB_WEBHOOK_URL": "ftp://example.invalid/s3cret",
    }
    for name, value in invalid_values.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(RfbError) as error:
        Settings.load()
    assert set(re.findall(r"^  (\w+):", str(error.value), re.MULTILINE)) == set(invalid_values)
    assert "s3cret" not in str(error.value)


def test_dotenv_accepts_bom_crlf_decimal_comma_and_any_case(tmp_path):
    lines = [
        "RFB_MAX_TAXA_REJEITO=0,001",
        "RFB_MESES_RETIDOS=",
        "duckdb_memory_limit=5 gb",
        "CASO_CNAES_FORNECEDORES=2071-1/00; 111301",
        "CASO_UF=es",
    ]
    (tmp_path / ".env").write_text("\r\n".join(lines), encoding="utf-8-sig")
    settings = Settings.load(_env_file=tmp_path / ".env")
    assert (settings.rfb_max_taxa_rejeito, settings.rfb_meses_retidos) == (0.001, 2)
    assert (settings.duckdb_memory_limit, settings.caso_uf) == (5 * 10**9, "ES")
    assert settings.caso_cnaes_fornecedores == ("2071100", "0111301")


@pytest.mark.parametrize("page", [".env.example", "docs/configuration.md"])
def test_every_setting_is_documented(page):
    text = (CHECKOUT / page).read_text(encoding="utf-8")
    assert [name for name in Settings.model_fields if name.upper() not in text] == []


def test_defaults_follow_a_containers_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(system_resources, "CGROUP_DIRECTORY", tmp_path)
    (tmp_path / "cpu.max").write_text("100000 100000\n")
    (tmp_path / "memory.max").write_text("3000000000\n")
    settings = Settings.load()
    assert settings.duckdb_threads == 1 and 0.5e9 < settings.duckdb_memory_limit < 1.5e9


def test_month_ranges_run_in_either_direction():
    assert parse_months(["2026-02..2025-12", "2026-01", "2026-05"]) == ["2026-02", "2026-01", "2025-12", "2026-05"]
    with pytest.raises(RfbError, match="YYYY-MM"):
        parse_months(["09/2026"])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_non_utf8_dotenv_raises_one_line_error(tmp_path, encoding):
    (tmp_path / ".env").write_text("CASO_MUNICIPIO=FUNDÃO\n", encoding=encoding)
    with pytest.raises(RfbError, match=r"^.*\.env is not UTF-8 text\. Save it again as UTF-8\.$"):
        Settings.load(_env_file=tmp_path / ".env")


def test_data_paths_is_shared_but_not_inherited_by_a_copy(tmp_path):
    settings = Settings.load(raiz_dados=str(tmp_path / "a"))
    assert settings.data_paths.checksum_cache is settings.data_paths.checksum_cache
    assert pickle.loads(pickle.dumps(settings)).data_paths.root == tmp_path / "a"
    assert settings.model_copy(update={"raiz_dados": str(tmp_path / "b")}).data_paths.root == tmp_path / "b"
