"""Search every output for the persons that support.py and conftest.py inject into the partners and the sanctions."""

import io
import re
import sqlite3
import stat
import sys
import zipfile
from contextlib import closing

import duckdb
import pyarrow.parquet as pq
import pytest

import rfb_assets
from rfb_assets.dbt_runner.dag import DagNode
from rfb_assets.dbt_runner.post_processing import _has_private_lineage
from rfb_assets.errors import RfbError
from rfb_assets.publishing.publisher import publish_tables
from rfb_assets.s3.push import push_data_directory
from rfb_assets.storage.files import list_files
from rfb_assets.storage.gold import GoldSnapshot
from tests.http_api.support import RECORDS_PATH
from tests.partners.support import ADULTS, BULK_PARTNERS, MINORS, OWNER, PERSONS, SANCTIONED
from tests.s3.conftest import bucket_client, s3_server  # noqa: F401
from tests.transform.harness import get_node


def decode_content(content):
    """Return the text of `content`, which may be a Parquet file or a workbook."""
    if content.startswith(b"PAR1"):
        return "\n".join(str(column.unique().to_pylist()) for column in pq.read_table(io.BytesIO(content)).columns)
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            content = b"\n".join(map(archive.read, archive.namelist()))
    return content.decode("latin-1")


def find_person_values(texts, persons=PERSONS):
    tokens = set(re.findall(r"\*{3}\d{6}\*\*|\d{3}\.\d{3}\.\d{3}-\d\d|\d+|[A-Z]+", "\n".join(texts).upper()))
    return {secret for person in persons for secret in person.pii_values} & tokens


def read_files(directory):
    return [decode_content(path.read_bytes()) for path in list_files(directory)]


def test_raw_has_the_injected_persons_and_the_restricted_table_has_no_minor_or_full_cpf(partners_environment):
    data_paths = partners_environment.data_paths
    raw = read_files(data_paths.raw / "rfb/socios") + read_files(data_paths.raw / "_rejeitos/socios")
    assert all(find_person_values(raw, [person]) for person in (*ADULTS, *MINORS, *BULK_PARTNERS))
    restricted = read_files(data_paths.restricted)
    assert find_person_values(restricted, [OWNER]) == {*OWNER.name.split(), OWNER.masked_cpf}
    assert find_person_values(restricted, MINORS) == set()
    assert find_person_values(restricted).isdisjoint(
        cpf for person in PERSONS for cpf in (person.cpf, person.punctuated_cpf)
    )


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no permission bits")
def test_only_the_owner_can_read_the_restricted_table_and_its_index(partners_environment, settings):
    (index_directory,) = settings.rfb_pasta_indice.glob("*/*/socios")
    assert [
        stat.S_IMODE(path.stat().st_mode) for path in (partners_environment.data_paths.restricted, index_directory)
    ] == [0o700] * 2


def test_gold_releases_history_and_reports_name_nobody(partners_environment):
    data_paths = partners_environment.data_paths
    assert {"bridge_participacao", "sancoes"} <= GoldSnapshot.read(data_paths).tables.keys()
    for directory in (data_paths.gold, data_paths.releases, data_paths.history, data_paths.root / "relatorios"):
        assert find_person_values(read_files(directory)) == set(), directory


@pytest.mark.journey
def test_a_bucket_has_no_restricted_table_and_its_gold_names_nobody(partners_environment, bucket_client, tmp_path):  # noqa: F811
    environment = partners_environment.copy(tmp_path)
    push_data_directory(
        environment.data_paths, environment.load_settings(**bucket_client.credential_settings), bucket_client.url
    )
    keys = {key for key in bucket_client.list_keys() if not key.startswith("raw/")}
    assert "gold/bridge_participacao.parquet" in keys
    assert find_person_values(decode_content(bucket_client.get_object(key)) for key in keys) == set()


def test_a_published_database_names_nobody(partners_environment, tmp_path):
    gold = GoldSnapshot.read(partners_environment.data_paths)
    publish_tables(gold, partners_environment.load_settings(), to=tmp_path / "cnpj.duckdb", tables=())
    with duckdb.connect(tmp_path / "cnpj.duckdb") as connection:
        tables = [table for (table,) in connection.sql("show tables").fetchall()]
        assert {"bridge_participacao", "sancoes"} <= set(tables)
        assert find_person_values(str(connection.table(table).fetchall()) for table in tables) == set()


def test_sql_names_nobody_and_cannot_read_the_restricted_table(partners_environment):
    with rfb_assets.open(partners_environment.data_paths.root) as registry:
        tables = registry.sql("show tables").to_arrow()["name"].to_pylist()
        assert "bridge_participacao" in tables
        rows = registry.sql(
            " union all ".join(f"select t::varchar from {table} as t" for table in tables if table != "dim_data")
        )
        assert find_person_values(rows.to_arrow().column(0).to_pylist()) == set()
        with pytest.raises(RfbError, match="There is no table socios"):
            registry.sql("from socios")
        with pytest.raises(RfbError, match="file and URL access is disabled"):
            registry.sql(f"from '{next(partners_environment.data_paths.restricted.rglob('fatia_01.parquet'))}'")


def test_the_name_index_finds_no_injected_person(client):
    for person in (*ADULTS, *MINORS, *BULK_PARTNERS[:3], *SANCTIONED[:3]):
        assert client.get("/api/v1/search", params={"words": person.name}).json()["data"] == []


def test_no_response_names_a_minor_and_no_public_response_names_anybody(client, public_client, cnpjs_by_name):
    names = ("target", "parent", "sibling", "same_name", "crowded", "unreadable")
    cnpj_list = "&".join(f"cnpjs={cnpj}" for cnpj in cnpjs_by_name.values())
    paths = [
        *(f"/api/v1/{query}?{cnpj_list}" for query in ("lookup", "lookup.csv", "sanctions")),
        f"{RECORDS_PATH}?natureza_juridica=2062&limit=1000",
        *(
            path + cnpjs_by_name[name]
            for name in names
            for path in (f"{RECORDS_PATH}/", "/api/v1/group?cnpj=", "/empresa?cnpj=")
        ),
        *(
            f"/empresa/{page}cnpj={cnpjs_by_name[name]}"
            for name in ("target", "sibling")
            for page in ("dossie?", "planilha?lista=grupo&")
        ),
    ]
    private, public = (
        [decode_content(server.get(path).raise_for_status().content) for path in paths]
        for server in (client, public_client)
    )
    assert find_person_values(private, [OWNER])
    assert find_person_values(private, [*MINORS, *SANCTIONED]) == set()
    assert find_person_values(public) == set()


def test_the_log_and_dagsters_events_name_nobody(partners_environment):
    texts = [(partners_environment.data_paths.root.parent / "run.log").read_text(encoding="utf-8")]
    for path in list_files(partners_environment.data_paths.dagster_home):
        texts.append(path.read_bytes().decode("latin-1"))
        if path.suffix == ".db":  # A long value spans pages of the file.
            with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as connection:
                texts += connection.iterdump()
    assert any("unreadable_partners" in text for text in texts)
    assert find_person_values(texts) == set()


@pytest.mark.parametrize(
    ("parent", "code", "expected"),
    [("stg_rfb__socios", "nome_socio as dono", True), ("socios", "*", True), ("stg_rfb__socios", "count(*)", False)],
)
def test_a_new_mart_that_selects_a_partners_name_is_detected(parent, code, expected):
    mart = DagNode("model.new", "mart_new", "", frozenset([get_node(parent).id]), f"select {code}", layer="marts")
    assert _has_private_lineage(mart, "socios") is expected
