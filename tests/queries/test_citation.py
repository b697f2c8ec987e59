import json
from urllib.parse import unquote

import openpyxl
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from rfb_assets.cli import app
from tests.http_api.support import create_client
from tests.support.pipeline import read_gold_version

# The name has characters that an SQL literal, a BLOB cast and XML each treat specially.
NAME = "d'água \\x41 <r> $1"
FILTERS = ("--uf", "ES,SP", "--aberta-desde", "2015-03-10", "--no-mei", "--nome", NAME)


def read_citation(path):
    match path.suffix:
        case ".xlsx":
            return " ".join(str(cell) for row in openpyxl.load_workbook(path)["fonte"].values for cell in row)
        case ".parquet":
            return pq.read_metadata(path).metadata[b"fonte"].decode()
    return path.with_name(f"{path.name}.fonte.txt").read_text(encoding="utf-8")


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet", ".xlsx"])
def test_a_file_cites_the_source_the_month_the_release_and_the_filters(cli, tmp_path, suffix):
    cli("count", *FILTERS, "--out", path := tmp_path / f"out{suffix}")
    release_id = read_gold_version(cli.environment.data_paths)["id"]
    citation = read_citation(path)
    for text in ("Receita Federal", "registry of 2026-07", release_id, "ES,SP", "2015-03-10", "mei", NAME):
        assert text in citation


def test_a_list_is_cited_by_its_length_and_a_past_month_by_its_own_release(cli, tmp_path):
    cli("lookup", "191", "529.982.247-25", "--month", "2026-06", "--out", path := tmp_path / "out.parquet")
    citation = json.loads(pq.read_metadata(path).metadata[b"citacao"])
    assert citation["filtros"] == {"cnpjs": "a list of 2", "month": "2026-06"}
    assert citation["versao"].startswith(citation["mes_referencia"] + ".") and citation["mes_referencia"] == "2026-06"


def test_a_ranking_and_a_star_schema_cite_their_filters(cli, tmp_path):
    arguments = ["where", "--cnae", "4741500", "--uf", "ES", "--out", str(tmp_path / "ranking.csv")]
    CliRunner().invoke(app, arguments, env=cli.environment.env, catch_exceptions=False)
    cli("export", "--star", "--uf", "ES", "--out", tmp_path)
    assert "cnae=4741500; uf=ES" in read_citation(tmp_path / "ranking.csv")
    assert "Filters: uf=ES." in read_citation(tmp_path / "fct_estabelecimentos.parquet")


def test_an_http_file_has_its_citation_in_a_header(released):
    response = create_client(released.load_settings()).get("/api/v1/count.csv", params={"municipio": "Fundão"})
    assert unquote(response.headers["x-fonte"]).endswith("Filters: municipio=Fundão.")
