import csv
import re
from collections import Counter
from pathlib import Path

import pytest

from rfb_assets.queries.errors import AnswerError
from rfb_assets.queries.market.business_types import BUSINESS_TYPES, SUCCESSORS
from rfb_assets.queries.market.text_normalization import Phrase
from tests.support.pipeline import query_gold, run_rfb


def search_codes(query_runner, words):
    return list(dict.fromkeys(code for market in query_runner("cnae", words=words) for code in market.codes))


# A language model labelled both files. The matching was tuned on everyday_terms.csv. unseen_terms.csv is held out.
@pytest.mark.parametrize("file_name", ["everyday_terms.csv", "unseen_terms.csv"])
def test_search_terms_return_an_expected_code_in_the_top_three(sample_query_runner, file_name):
    terms = list(csv.DictReader(Path(__file__).with_name(file_name).read_text("utf-8").splitlines()))

    def has_expected_code(row):
        try:
            return set(search_codes(sample_query_runner, row["termo"])[:3]) & set(row["cnaes"].split())
        except AnswerError:
            return False

    unmatched_terms = [row["termo"] for row in terms if not has_expected_code(row)]
    assert len(terms) == 40
    assert len(unmatched_terms) <= 4, unmatched_terms


@pytest.mark.parametrize(
    ("words", "expected_codes"),
    [
        ("farmácia", ["4771701", "4771702", "4771703"]),
        ("ACADEMIAS", ["9313100"]),
        ("pizzaria", ["5611201", "5611203"]),
        ("padarias", ["1091102", "4721102"]),
        ("pet", ["4789004", "9609208"]),
        ("saloes de beleza", ["9602501"]),
        ("hoteis", ["5510801"]),
        ("loja de sapatos", ["4782201"]),
        ("padria", ["1091102", "4721102"]),
        ("acoug", ["4722901"]),
        ("4741-5/00", ["4741500"]),
        ("134200", ["0134200"]),
        ("cultivo de café", ["0134200"]),
    ],
)
def test_search_returns_the_expected_codes_first(query_runner, words, expected_codes):
    assert search_codes(query_runner, words)[: len(expected_codes)] == expected_codes


def test_complete_term_does_not_match_as_a_prefix(sample_query_runner):
    descriptions = [
        activity.descricao for market in sample_query_runner("cnae", words="pet") for activity in market.cnaes
    ]
    assert not [description for description in descriptions if "petró" in description or "Bares" in description]
    assert descriptions


def test_descriptions_are_ranked_by_active_establishments(sample_query_runner, released_sample):
    query = "select cnae_principal, count(*) from estabelecimentos where eh_ativa group by all"
    active_counts, markets = (
        dict(query_gold(released_sample.data_paths, query)),
        sample_query_runner("cnae", words="cultivos"),
    )
    counts = [market.ativos for market in markets]
    assert counts == [active_counts.get(market.chave, 0) for market in markets] == sorted(counts, reverse=True)
    assert counts[0] > 0 == counts[-1]


@pytest.mark.parametrize(("code", "successor"), [("4721101", "1091102"), ("3312101", "9512600")])
def test_retired_code_is_flagged_with_its_successors(query_runner, code, successor):
    [market] = query_runner("cnae", words=code)
    assert (market.cnaes[0].em_uso, market.cnaes[0].substitutos) == (False, [successor])
    with pytest.raises(AnswerError, match=f"retired.*{successor}"):
        query_runner("study", cnae=code)


@pytest.mark.parametrize(
    ("words", "code", "suggestion"),
    [
        ("padria", "unknown", "Padaria"),
        ("conserto", "ambiguous", "Oficina mecânica"),
        ("xqzw", "unknown", None),
        ("'; --", "unknown", None),
        ("0000000", "unknown", None),
        ("8888888", "not_computed", None),
    ],
)
def test_unknown_or_ambiguous_market_is_rejected(query_runner, words, code, suggestion):
    with pytest.raises(AnswerError) as error:
        query_runner("where", cnae=words)
    assert (error.value.code, next(iter(error.value.suggestions), None)) == (code, suggestion)


@pytest.mark.parametrize("words", ["deposito", "conserto", "cultivo", "4721101"])
def test_each_suggestion_is_readable_and_is_accepted_as_a_market(sample_query_runner, words):
    with pytest.raises(AnswerError) as error:
        sample_query_runner("where", cnae=words)
    assert error.value.suggestions
    for suggestion in error.value.suggestions:
        market = sample_query_runner("where", cnae=suggestion, uf="AP").mercado
        assert suggestion != market.chave and market.nome.split()[0].rstrip(",") in suggestion


@pytest.mark.parametrize(("query_name", "field", "text"), [("where", "cnae", "47-41"), ("cnae", "words", "-47")])
def test_a_malformed_code_is_rejected(query_runner, query_name, field, text):
    with pytest.raises(AnswerError, match="is not a CNAE code"):
        query_runner(query_name, **{field: text})


def test_market_key_round_trips(query_runner):
    for business_type in BUSINESS_TYPES[::7]:
        assert query_runner("cnae", words=business_type.key)[0].codes == list(business_type.cnaes)
    combined_market = query_runner("where", cnae=["padaria", "4721102", "4722901"], limit=1).mercado
    assert combined_market.codes == ["1091102", "4721102", "4722901"]
    assert query_runner("cnae", words=combined_market.chave) == [combined_market]


def test_business_types_have_unique_names_and_code_sets():
    names = Counter(
        key
        for business_type in BUSINESS_TYPES
        for key in {Phrase.from_text(text).key for text in (business_type.name, *business_type.synonyms)}
    )
    markets = Counter(frozenset(business_type.cnaes) for business_type in BUSINESS_TYPES)
    assert [key for key, count in (names + markets).items() if count > 1] == []


def test_data_files_use_rfb_codes_and_match_bd_retirements(released_sample):
    rfb_codes = {
        code
        for (code,) in query_gold(released_sample.data_paths, "select codigo from codigos_rfb where lista = 'cnaes'")
    }
    referenced_codes = {
        code for business_type in BUSINESS_TYPES for code in business_type.cnaes + business_type.suppliers
    }.union(*SUCCESSORS.values())
    assert referenced_codes <= rfb_codes - SUCCESSORS.keys()
    table = str(released_sample.bd / "cnae_2.csv.gz")
    current_rows = query_gold(
        released_sample.data_paths, "select subclasse from read_csv(?) where indicador_cnae_2_3 = 1", table
    )
    # BD marks code 9900800 as retired, although CNAE 2.3 includes it. Code 8888888 is RFB's "not informed".
    assert SUCCESSORS.keys() == rfb_codes - {code for (code,) in current_rows} - {"9900800", "8888888"}


def test_cnae_command_prints_one_code_per_line(demo_environment):
    lines = run_rfb(demo_environment.env, "cnae", "padarias").stdout.splitlines()
    assert [line.split()[0] for line in lines] == ["1091102", "4721102"]


def test_a_retired_code_in_a_filter_names_its_successor(released_sample):
    stderr = run_rfb(released_sample.env, "count", "--cnae", "4721101").stderr
    assert re.search("4721101 is retired.*1091102", stderr)
