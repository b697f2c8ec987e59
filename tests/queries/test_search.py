from collections import Counter

import pytest

from rfb_assets.queries.requests import GROUP_NAMES
from tests.queries.conftest import capture_error, parse_csv_rows


@pytest.mark.parametrize(
    "words", ["casa das cores", "CASA DAS CORRES", "caza das cores ltda", "casa ocres", "cása côres", "casa cors"]
)
def test_a_name_is_found_first_despite_a_typo(registry, words):
    assert registry.search(words, municipio="Fundão")[0]["nome"] == "CASA DAS CORES"


def test_a_long_word_may_have_two_typos_but_not_three(registry):
    assert registry.search("depozitu serano")[0]["nome"] == "DEPOSITO SERRANO"
    assert len(registry.search("dipozitu")) == 0


def test_a_real_name_is_found_nationwide_with_any_letter_missing(sample_registry):
    establishments = [
        row
        for row in sample_registry.export(natureza="2062", uf="ES")
        if row["razao_social"].replace(" ", "").isalpha()
    ]
    for index, establishment in enumerate(establishments[:8]):
        words = establishment["razao_social"].split()
        longest = max(words, key=len)
        words[words.index(longest)] = longest[: index % 5] + longest[index % 5 + 1 :]
        assert sample_registry.search(" ".join(words))[0]["cnpj_completo"][:8] == establishment["cnpj_completo"][:8], (
            words
        )


def test_a_stored_name_in_lower_case_or_with_accents_is_found(cli_factory):
    stored = "Açougue São João"
    rows = parse_csv_rows(cli_factory(stored)("search", "acogue", "sao", "joao", "--limit", "2").stdout)
    assert [row["razao_social"] for row in rows] == [stored] * 2


@pytest.mark.parametrize("fields", [{"uf": "ES", "porte": "demais"}, {"words": "armarino modelo"}])
def test_pages_contain_each_match_once(registry, fields):
    all_matches = registry.search(**fields, limit=1024)
    pages = [registry.search(**fields, limit=len(all_matches) // 3 + 1)]
    while pages[-1].cursor:
        pages.append(registry.search(**fields, limit=len(all_matches) // 3 + 1, cursor=pages[-1].cursor))
    assert len(pages) == 3
    assert [cnpj for page in pages for cnpj in page["cnpj_completo"]] == all_matches["cnpj_completo"]
    exact_filters = {"nome": "armarinho modelo"} if "words" in fields else fields
    assert sorted(all_matches["cnpj_completo"]) == sorted(registry.export(**exact_filters)["cnpj_completo"])


@pytest.mark.parametrize(
    ("fields", "field"),
    [({"words": "x"}, "words"), ({"cursor": "abc"}, "cursor"), ({"limit": 5000}, "limit"), ({"raio": 5}, "perto_de")],
)
def test_an_invalid_search_names_its_field(registry, fields, field):
    assert capture_error(registry.search, **fields).field == field


def test_a_count_is_grouped_under_the_filters(any_cli):
    rows = [row for row in any_cli.read_table("estabelecimentos") if row["eh_ativa"] and row["uf"] in ("ES", "SP")]
    expected = Counter(
        (row["uf"], str(row["dat_inicio_atividade"].year)) for row in rows if row["sk_data_inicio_atividade"] > 0
    )
    counts = parse_csv_rows(any_cli("count", "--por", "uf,ano_abertura", "--uf", "ES,SP", "--situacao", "ativa").stdout)
    assert sum(int(row["estabelecimentos"]) for row in counts) == len(rows)
    counts_by_year = {
        (row["uf"], row["ano_abertura"]): int(row["estabelecimentos"]) for row in counts if row["ano_abertura"]
    }
    assert counts_by_year == expected


def test_no_grouping_loses_or_repeats_an_establishment(registry, cli):
    total_count = len(cli.read_table("estabelecimentos"))
    for groups in [None, *GROUP_NAMES, GROUP_NAMES]:
        assert sum(registry.count(groups)["estabelecimentos"]) == total_count, groups
