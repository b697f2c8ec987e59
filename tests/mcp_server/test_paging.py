"""Every MCP response fits its token budget, and its cursors return exactly the remaining items."""

import re
from operator import itemgetter

import pytest

from rfb_assets.mcp_server.tools import create_server
from rfb_assets.queries.engine import QueryEngine
from rfb_assets.storage.catalog import Catalog
from tests.http_api.support import KNOWN_CNPJ, call_tools, create_client, create_settings
from tests.indexes.test_refresher import publish_july_release
from tests.support.pipeline import query_gold

# Both limits equal 20,000 tokens. SmolLM2's tokenizer averages 1.9 characters per token on these responses, and uses
# one token per digit.
MAX_CHARACTERS = 38_000
MAX_DIGITS = 20_000
CURSOR_NOTE = re.compile(r"`data\.?([\w.]*)` has ([\d,]+) more items.*cursor `(.*)` to")


@pytest.fixture(scope="module")
def engine(settings):
    return QueryEngine(settings)


@pytest.fixture(scope="module")
def sample_settings(released_sample, tmp_path_factory):
    return create_settings(released_sample, tmp_path_factory.mktemp("sample"), indexed=False)


def call_tool(engine, name, **arguments):
    [result] = call_tools(create_server(engine), [(name, arguments)])
    text = result.content[0].text
    if "max_tokens" not in arguments:
        assert len(text) <= MAX_CHARACTERS and len(re.findall(r"\d", text)) <= MAX_DIGITS
    return result.structured_content


def read_pages(engine, name, **arguments):
    pages = [call_tool(engine, name, **arguments)]
    while cursor := pages[-1]["cursor"]:
        pages.append(call_tool(engine, name, **arguments | {"cursor": cursor}))
    return pages


def restore_lists(engine, name, arguments, response, root_path="", offset=0):
    """Return the `data` of `response`, with every list completed through the cursors in its notes."""
    for path, remaining_count, cursor in (
        match.groups() for match in map(CURSOR_NOTE.match, response["notes"]) if match
    ):
        items = response["data"]
        keys = [key for key in path.removeprefix(root_path).split(".") if key]
        for depth, key in enumerate(keys):
            items = items[int(key) - (0 if depth else offset) if isinstance(items, list) else key]
        page = call_tool(engine, name, **arguments, cursor=cursor)
        remaining_items = restore_lists(engine, name, arguments, page, path, len(items) + (0 if keys else offset))
        assert len(remaining_items) == int(remaining_count.replace(",", ""))
        items += remaining_items
    return response["data"]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("export", {"uf": "ES", "cnae": "47", "situacao": "ativa"}),
        ("count", {"por": "cnae,ano_abertura", "uf": "ES", "cnae": "4"}),
        ("changes", {}),
        ("lookup", {"cnpjs": [KNOWN_CNPJ] * 70}),
    ],
)
def test_concatenated_table_pages_equal_the_http_response(engine, client, name, arguments):
    expected = client.post(f"/api/v1/{name}", json=arguments).json()["data"]
    pages = read_pages(engine, name, **arguments, **({"max_tokens": 5000} if name == "changes" else {}))
    assert len(pages) > 1 and all("`cursor`" in page["notes"][-1] for page in pages[:-1])
    if name == "export":
        expected.sort(key=itemgetter("cnpj_completo"))
    assert [row for page in pages for row in page["data"]] == expected


def test_a_search_page_that_is_split_continues_into_the_next(engine, released):
    expected = query_gold(
        released.data_paths, "select cnpj_completo from estabelecimentos where uf = 'ES' and sk_cnae // 100000 = 56"
    )
    pages = read_pages(engine, "search", uf="ES", cnae="56", limit=len(expected) * 2 // 3)
    assert len(pages) > 2
    assert sorted((row["cnpj_completo"],) for page in pages for row in page["data"]) == sorted(expected)


def test_a_default_search_page_is_not_truncated(engine):
    assert len(call_tool(engine, "search", uf="ES")["data"]) == 20


@pytest.mark.parametrize("value", ["range", "range::text || repeat('7', 90)"])
def test_sql_pages_past_1024_rows(engine, value):
    pages = read_pages(engine, "sql", query=f"select range as n, {value} as v from range(1100) order by n")
    assert [row["n"] for page in pages for row in page["data"]] == list(range(1100))


def test_a_national_ranking_starts_at_the_top_and_reports_the_remaining_count(sample_settings, released_sample):
    [(municipality_count,)] = query_gold(
        released_sample.data_paths, "select count(*) from dim_municipio where sk_municipio > 0"
    )
    engine = QueryEngine(sample_settings)
    first = call_tool(engine, "where", cnae="padaria")
    second = call_tool(engine, "where", cnae="padaria", cursor=first["cursor"])
    municipalities = [*first["data"]["municipios"], *second["data"]]
    assert (
        municipality_count > 5000
        and len({municipality["id_municipio"] for municipality in municipalities}) == len(municipalities) > 20
    )
    assert f"`data.municipios` has {municipality_count - len(first['data']['municipios']):,} more" in first["notes"][-1]
    top = call_tool(engine, "where", cnae="padaria", limit=len(municipalities), max_tokens=200_000)
    assert (top["data"]["municipios"], top["cursor"]) == (municipalities, None)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("study", {"cnae": "47", "municipio": "São Paulo/SP", "raio": 60}), ("cnae", {"words": "4"})],
)
def test_restored_lists_equal_the_http_response(sample_settings, name, arguments):
    with create_client(sample_settings) as client:
        expected = client.post(f"/api/v1/{name}", json=arguments).json()["data"]
    engine = QueryEngine(sample_settings)
    response = call_tool(engine, name, **arguments)
    assert response["cursor"] and response["data"] != expected
    assert restore_lists(engine, name, arguments, response) == expected


def test_a_row_over_the_budget_is_an_error_until_the_budget_is_raised(engine):
    sql = "select repeat('a', 100000) as text"
    assert itemgetter("code", "field")(call_tool(engine, "sql", query=sql)) == ("too_large", "max_tokens")
    assert call_tool(engine, "sql", query=sql, max_tokens=100_000)["data"] == [{"text": "a" * 100_000}]


def test_an_error_that_quotes_a_long_value_fits_the_budget(engine):
    assert call_tool(engine, "sql", query="select repeat('x', 100000)::integer")["field"] == "query"
    assert call_tool(engine, "count", **{"x" * 100_000: 1})["code"] == "invalid"


@pytest.mark.parametrize("cursor", ["42", "~{release}~nothing~1", "~{release}~ativos~1", "~{release}~municipios.x~1"])
def test_a_malformed_cursor_is_an_error(engine, released, cursor):
    cursor = cursor.format(release=Catalog.read(released.data_paths).current.id)
    assert call_tool(engine, "where", cnae="padaria", uf="ES", cursor=cursor)["field"] == "cursor"


def test_a_cursor_of_another_release_is_an_error(june, released, tmp_path):
    environment = june.copy(tmp_path)
    engine = QueryEngine(environment.load_settings())
    cursor = call_tool(engine, "count", por="cnae,municipio")["cursor"]
    publish_july_release(environment.data_paths, released)
    assert "release has changed" in call_tool(engine, "count", por="cnae,municipio", cursor=cursor)["message"]
