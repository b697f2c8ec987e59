"""Test name search: its spellings, scores, filters and pages, and the indexes that it reads."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rfb_assets
from rfb_assets.indexes import name_index
from rfb_assets.indexes.lookup_index import IndexStore
from rfb_assets.indexes.name_words import split_names
from rfb_assets.indexes.record_codec import RECORD_SQL, split_line
from rfb_assets.queries.engine import QueryEngine
from rfb_assets.queries.market.establishment_suggestions import find_by_name
from rfb_assets.queries.names import finder, ranking, sources
from rfb_assets.queries.names.finder import NameMatch
from rfb_assets.queries.names.rows import select_registry_rows
from rfb_assets.queries.record import select_records
from rfb_assets.queries.search import NameSearchPage
from rfb_assets.storage.catalog import Catalog
from tests.history.small_history import SmallHistory, build_cnpj
from tests.http_api.support import create_client, create_settings, parse_error
from tests.queries.conftest import capture_error
from tests.support.names import copy_with_names


@pytest.fixture(scope="module")
def named_registry(released, tmp_path_factory):
    environment, _ = copy_with_names(released, tmp_path_factory.mktemp("names"))
    return rfb_assets.open(environment.data_paths.root)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("RR BUENO", "R. R. BUENO LTDA"),
        ("r r bueno", "R. R. BUENO LTDA"),
        ("J.B.S.", "JBS S/A"),
        ("J.B.S. S.A.", "JBS S/A"),
        ("C&A", "C & A CABELEIREIROS"),
        ("ZANOTTI IND E COM", "ZANOTTI INDUSTRIA E COMERCIO LTDA"),
        ("KRUGER INDUSTRIA E COMERCIO", "KRUGER IND. E COM. LTDA"),
        ("ZANOTTI INDUSTRIA E COMERCIO LIMITADA", "ZANOTTI INDUSTRIA E COMERCIO LTDA"),
        ("Grupo Zanotti", "ZANOTTI INDUSTRIA E COMERCIO LTDA"),
        ("Kruger Ind e Com - Matriz", "KRUGER IND. E COM. LTDA"),
        ("RR Bueno (Colatina)", "R. R. BUENO LTDA"),
        ("COMPANHIA PARANAENSE DE ENERGIA COPEL", "COMPANHIA PARANAENSE DE ENERGIA"),
        ("auto pecas wolff", "AUTOPECAS WOLFF LTDA"),
        ("ottobock", "OTTO BOCK LTDA"),
        ("otorrinolaringologistas", "OTORRINOLARINGOLOGISTAS LTDA"),
        ("paranae", "COMPANHIA PARANAENSE DE ENERGIA"),
    ],
)
def test_an_ordinary_spelling_is_found_first(named_registry, words, expected):
    assert named_registry.search(words)[0]["razao_social"] == expected


def test_a_weak_match_has_a_low_score(named_registry):
    def get_score(words):
        return named_registry.search(words)[0]["pontuacao"]

    assert named_registry.search("Itau")[0]["razao_social"] == "TAU JIDIMIA"
    assert 0 < get_score("Itau") < 0.6 < get_score("tau jidimla") < get_score("tau jidimia") == 1


def test_an_active_head_office_breaks_a_tie(registry):
    rows = [row for row in registry.search("armarinho modelo", limit=1024) if row["pontuacao"] == 1]
    ranks = [(row["situacao"] != "ATIVA", not row["eh_matriz"]) for row in rows]
    assert len(set(ranks)) > 2 and ranks[:21] == [(False, False)] * 21 and ranks[21:] == sorted(ranks[21:])


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text('aS/.&1 \n"\\é\u0301\0')))
def test_a_name_has_the_same_words_alone_and_in_a_batch(names):
    batch = split_names(names)
    assert batch == [split_names([name])[0] for name in names]
    assert all(word.isascii() and word.isalnum() and word == word.upper() for words in batch for word in words)


@pytest.mark.parametrize("environment_name", ["released", "released_sample"])
def test_an_index_line_gives_the_same_row_and_record_as_the_registry(environment_name, request):
    with QueryEngine(request.getfixturevalue(environment_name).load_settings()).open_session() as session:
        rows = "(from estabelecimentos order by razao_social like 'ARMARINHO%' desc, hash(cnpj_completo) limit 1000)"
        lines = session.fetch_values(f"select {RECORD_SQL} from {rows}")
        stored_rows = session.fetch_rows(f"from {rows}")
        decoded_rows = session.fetch_rows(t"from {select_registry_rows(lines)} order by ordem")
        names = stored_rows[0].keys() & decoded_rows[0].keys()
        assert [{name: row[name] for name in names} for row in decoded_rows] == [
            {name: row[name] for name in names} for row in stored_rows
        ]
        records = {row["cnpj_completo"]: row for row in session.fetch_rows(select_records(rows))}
        expected = [records[row["cnpj_completo"]] | {"pontuacao": 0.5} for row in stored_rows]
        table = NameSearchPage(
            session, [NameMatch(0.5, line, split_line(line)) for line in lines], None, []
        ).to_result()
        for actual in (table.table.fetch_rows(), session.fetch_rows(table.table.query)):
            assert actual == expected and list(actual[0]) == list(expected[0])


FILTERS = [
    {},
    {"uf": "ES"},
    {"municipio": "Serra/ES"},
    {"perto_de": "Fundão/ES", "raio": 40, "situacao": "ativa"},
    {"cnae": "47", "secundarios": True, "exceto_cnae": "4781400", "porte": "micro"},
    {"bairro": "centro", "cep": "0,1,2,3,4,5", "natureza": "2135", "situacao_especial": "nenhuma"},
    {"mei": False, "aberta_como_mei": True, "simples": False, "matriz": True, "nome": "a", "exceto": "00000000"},
    {"capital_min": 1000, "capital_max": 50_000, "aberta_desde": "2010-01-01", "aberta_ate": "2024-01-01"},
    {"baixada_desde": "2020-01-01"},
]


def list_cnpjs_named_silva(registry, filters):
    rows = registry.export(**filters)
    return {row["cnpj_completo"] for row in rows if "SILVA" in f"{row['razao_social']} {row['nome_fantasia']}".split()}


@pytest.mark.parametrize("filters", FILTERS)
def test_the_pages_of_a_filtered_search_have_each_match_once(registry, filters):
    expected = list_cnpjs_named_silva(registry, filters)
    pages = [registry.search("silva", **filters, limit=10)]
    while pages[-1].cursor:
        pages.append(registry.search("silva", **filters, limit=30 * len(pages) ** 3, cursor=pages[-1].cursor))
    found = [row for page in pages for row in page]
    assert len({row["cnpj_completo"] for row in found}) == len(found)
    assert {
        row["cnpj_completo"] for row in found if "SILVA" in f"{row['razao_social']} {row['nome']}".split()
    } == expected
    assert expected and {row["cnpj_completo"] for row in found} <= set(registry.export(**filters)["cnpj_completo"])


def test_a_filter_that_rejects_most_candidates_loses_no_match_in_silence(registry, monkeypatch):
    monkeypatch.setattr(finder, "FILTER_ROUND_SIZES", (5, 20))
    filters = {"situacao": "ativa", "porte": "demais"}
    assert list_cnpjs_named_silva(registry, filters) <= set(
        registry.search("silva", **filters, limit=1024)["cnpj_completo"]
    )
    monkeypatch.setattr(ranking, "_index_filtered_rows", lambda *_: None)
    assert ranking.TRUNCATION_NOTE in registry.search("silva", **filters).notes


def test_a_name_of_only_a_legal_form_is_rejected(registry):
    assert capture_error(registry.search, "ltda - me").field == "words"


def test_a_suggestion_completes_the_last_word_and_lists_each_company_once(released):
    with QueryEngine(released.load_settings()).open_session() as session:
        assert find_by_name(session, "casa das co", 4)[0]["nome"] == "CASA DAS CORES"
        assert find_by_name(session, "casa das co", 4, municipality_id=3202207)[0]["sk_municipio"] == 3202207
        assert "CASA DAS CORES" not in str(find_by_name(session, "casa das co", 4, uf="SP"))
        assert len({row["cnpj"][:8] for row in find_by_name(session, "armarinho mod", 15)}) == 15


@pytest.fixture
def large_store(released, tmp_path, monkeypatch):
    """Return an empty index store, with limits under which `released` is a large release of several shards."""
    monkeypatch.setattr(sources, "MAX_TEMPORARY_ROWS", 10)
    monkeypatch.setattr(name_index, "BATCHES_PER_SHARD", 3)
    return IndexStore(released.load_settings(rfb_pasta_indice=tmp_path / "indice"))


def open_registry(store):
    return rfb_assets.open(store.settings.data_paths.root, rfb_pasta_indice=store.root)


def test_without_an_index_only_a_search_beyond_a_municipality_builds_it(large_store, registry, capsys):
    large_registry, release = open_registry(large_store), Catalog.read(large_store.settings.data_paths).current
    assert large_registry.search("casa das corres", municipio="Fundão")[0]["nome"] == "CASA DAS CORES"
    assert not len(large_registry.search("casa das cores", municipio="Fundão", capital_min=10**15))
    assert not large_store.root.exists()
    capsys.readouterr()
    expected = list_cnpjs_named_silva(registry, {"uf": "SP"})
    assert expected <= set(large_registry.search("silva", uf="SP", limit=1024)["cnpj_completo"])
    assert len(list(large_store.get_name_directory(release).glob("shard-*"))) > 1
    assert expected and "100%" in capsys.readouterr().err


@pytest.mark.parametrize("pattern", ["*-nomes/shard-00/*.idx", "*/blocks"])
def test_a_corrupt_index_is_rebuilt(large_store, pattern, caplog):
    expected = list(open_registry(large_store).search("casa das cores"))
    [path] = large_store.root.glob(f"*/{pattern}")
    path.write_bytes(bytes(path.stat().st_size))
    assert list(open_registry(large_store).search("casa das cores")) == expected
    assert "is corrupt" in caplog.text and large_store.is_built(Catalog.read(large_store.settings.data_paths).current)


def test_a_past_month_is_searched_by_the_names_of_that_month(released, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_TEMPORARY_ROWS", 0)
    renamed, removed, unchanged, opened = (build_cnpj(10_203_041 * digit) for digit in range(1, 5))
    renamed_values = {"razao_social": "OFICINA VERDE LTDA"}
    months = {
        "2026-05": {renamed: {}, removed: {}, unchanged: {}},
        "2026-06": {renamed: renamed_values, unchanged: {}, opened: {}},
    }
    history_registry = SmallHistory(released, tmp_path / "dados").release_months(months).open_registry()

    def search_name(words, **fields):
        return {row["cnpj_completo"] for row in history_registry.search(words, **fields) if row["pontuacao"] == 1}

    assert search_name("oficina azul", month="2026-05") == {renamed, removed, unchanged}
    assert search_name("oficina azul", month="2026-05", exceto=[removed, unchanged]) == {renamed}
    assert search_name("oficina verde", month="2026-05") == set()
    assert (search_name("oficina azul"), search_name("oficina verde")) == ({unchanged, opened}, {renamed})


def test_a_server_without_the_index_searches_only_within_a_municipality(released, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_TEMPORARY_ROWS", 1000)
    monkeypatch.setattr(IndexStore, "start_build", lambda *_: None)
    with create_client(create_settings(released, tmp_path, indexed=False)) as client:
        assert parse_error(client.get("/api/v1/search?words=cores")) == (503, "unavailable", None)
        assert "CASA DAS CORES" in client.get("/api/v1/search?words=cores&municipio=Fundão").text
