"""Define the demo dataset: all municipalities of Espírito Santo, common activities, and realistic names."""

import tomllib
from dataclasses import replace
from typing import override

import numpy as np

from rfb_assets.synthetic import builtin, edge_cases
from rfb_assets.synthetic.lookups import LookupTables
from rfb_assets.synthetic.population import EstablishmentColumns, Population
from rfb_assets.synthetic.render import WORDS, RecordRenderer, choose_words
from rfb_assets.synthetic.rng import IntArray, KeyedRng
from rfb_assets.synthetic.text import TextColumn, concatenate_columns, encode_strings, select_where

ESTABLISHMENT_COUNT = 150_000
STATE, AREA_CODE, FIRST_CEP = "ES", "27", 29_000_000
CARIACICA = {"uf": STATE, "municipio": "5625", "cep": "29140000"}
# Establishments per resident increase slightly with the population.
POPULATION_EXPONENT = 1.05
# Maps a market's supply, as a percentage of the expected count, to its sampling weight.
# The low percentages create the under-served markets that `rfb where` reports.
SUPPLY_PERCENTS = {25: 5, 55: 10, 85: 25, 100: 25, 120: 25, 160: 10}
BAIRROS_PER_MUNICIPALITY = 24

DEMO_DATA = tomllib.loads((builtin.DATA_DIRECTORY / "demo.toml").read_text("utf-8"))
MUNICIPALITIES = sorted(
    (row for row in builtin.ALL_MUNICIPALITIES if row["sigla_uf"] == STATE), key=lambda row: -int(row["populacao"])
)
CNAES = builtin.parse_csv((builtin.DATA_DIRECTORY / "demo_cnaes.csv").read_bytes())


def build_demo_lookups() -> LookupTables:
    cnaes = [_build_cnae_row(cnae) for cnae in CNAES]
    municipality_weights = np.array([float(row["populacao"]) for row in MUNICIPALITIES]) ** POPULATION_EXPONENT
    cnae_weights = np.array([float(cnae["weight"]) for cnae in CNAES])
    expected_weights = np.outer(municipality_weights, cnae_weights)
    supply_percents = (
        KeyedRng("supply", np.arange(expected_weights.size))
        .choose_value("percent", SUPPLY_PERCENTS)
        .reshape(expected_weights.shape)
    )
    return LookupTables(
        rfb=builtin.build_rfb_tables(MUNICIPALITIES, cnaes),
        bd=builtin.build_bd_tables(MUNICIPALITIES, cnaes),
        municipalities=[municipality["id_municipio_rf"].zfill(4) for municipality in MUNICIPALITIES],
        ufs=[STATE] * len(MUNICIPALITIES),
        municipality_weights=municipality_weights,
        cnaes=[cnae["subclasse"] for cnae in CNAES],
        cnae_weights=cnae_weights,
        market_weights=expected_weights * supply_percents,
    )


def restrict_to_state(cases: list[edge_cases.EdgeCase]) -> list[edge_cases.EdgeCase]:
    """Move `cases` into the state: elsewhere, a municipality with few rows would rank as the most under-served."""
    return [
        replace(case, estabelecimentos=[CARIACICA | fields for fields in case.estabelecimentos])
        for case in cases
        if case.categories != "municipality_linked_by_seed"
    ]


class DemoRenderer(RecordRenderer):
    """Renders readable names instead of the high-entropy text that the benchmark needs."""

    def __init__(self, population: Population) -> None:
        super().__init__(population)
        self._first_names, self._surnames, self._rare_words = WORDS["first_names"], WORDS["surnames"], WORDS["surnames"]
        self._brands = encode_strings(
            _split_list(DEMO_DATA["brands"]) + [name.decode() for name in WORDS["surnames"].to_pylist()]
        )
        self._first_ceps = FIRST_CEP + np.arange(len(MUNICIPALITIES)) * 12_000
        self._area_codes = encode_strings([AREA_CODE] * len(MUNICIPALITIES))
        self._bairro_counts = np.minimum(self._bairro_counts, BAIRROS_PER_MUNICIPALITY)
        bairros = [
            name
            for municipality_index, municipality in enumerate(population.lookups.municipalities)
            for name in _list_bairros(municipality, municipality_index)
        ]
        self._bairros, self._short_bairros = encode_strings(bairros), encode_strings(map(_abbreviate_bairro, bairros))
        prefix_lists = [cnae["name_prefixes"].split(";") for cnae in CNAES]
        self._name_prefixes = encode_strings(prefix for prefixes in prefix_lists for prefix in prefixes)
        self._prefix_counts = np.array([len(prefixes) for prefixes in prefix_lists])

    @override
    def _render_trade_names(self, rows: EstablishmentColumns) -> TextColumn:
        # Use the initial CNAE, so that a change of activity does not change the trade name.
        cnae, rng = self._population.get_establishments(rows.id).cnae_index, rows.rng
        prefix_offsets = np.cumsum(self._prefix_counts) - self._prefix_counts
        prefix = self._name_prefixes.take(prefix_offsets[cnae] + rng.integers("sign", self._prefix_counts[cnae]))
        return select_where(
            rng.bernoulli("has trade name", 0.8),
            concatenate_columns(prefix, choose_words(rng, "brand", self._brands), separator=" "),
        )

    @override
    def _render_business_names(self, rng: KeyedRng) -> TextColumn:
        return concatenate_columns(
            choose_words(rng, "partner", self._surnames),
            choose_words(rng, "other partner", self._surnames),
            separator=" & ",
        )

    @override
    def _render_bairro_names(self, rows: EstablishmentColumns, bairro: IntArray) -> TextColumn:
        indices = rows.municipality_index * BAIRROS_PER_MUNICIPALITY + bairro
        return select_where(
            rows.rng.bernoulli("abbreviated", 0.15), self._short_bairros.take(indices), self._bairros.take(indices)
        )


def _build_cnae_row(cnae: builtin.Row) -> builtin.Row:
    """Expand `cnae` to a row of BD's table. The class uses the subclass name, and the group uses the division name."""
    code, description = cnae["subclasse"], cnae["descricao_subclasse"]
    section, division = DEMO_DATA["divisions"][code[:2]]
    values = code, description, code[:5], description, code[:3], division, code[:2], division, section
    return dict(zip(builtin.CNAES[0], (*values, DEMO_DATA["sections"][section]), strict=True))


def _list_bairros(municipality: str, municipality_index: int) -> list[str]:
    """Return the bairros of `municipality`: CENTRO, the names listed for it in demo.toml, and then generic names."""
    generic_names = np.roll(_split_list(DEMO_DATA["bairros"]), municipality_index * 7).tolist()
    local_names = _split_list(DEMO_DATA["municipality_bairros"].get(municipality, "CENTRO"))
    return list(dict.fromkeys(["CENTRO", *local_names, *generic_names]))[:BAIRROS_PER_MUNICIPALITY]


def _abbreviate_bairro(bairro: str) -> str:
    return " ".join(DEMO_DATA["abbreviations"].get(word, word) for word in bairro.split())


def _split_list(text: str) -> list[str]:
    return [word.strip() for word in text.split(",")]
