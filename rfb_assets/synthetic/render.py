"""Render the regular rows as RFB's CSV records, with text of realistic length and entropy."""

import tomllib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rfb_assets.synthetic.builtin import DATA_DIRECTORY
from rfb_assets.synthetic.population import (
    ACTIVE,
    CLOSED,
    INAPT,
    LIMITED,
    SOLE_TRADER,
    CompanyColumns,
    EstablishmentColumns,
    Population,
)
from rfb_assets.synthetic.rng import IntArray, KeyedRng
from rfb_assets.synthetic.text import (
    TextColumn,
    build_calendar,
    compute_check_digits,
    concatenate_columns,
    encode_strings,
    format_digits,
    format_records,
    select_where,
)

WORDS = {
    name: encode_strings(word.strip() for word in words.split(","))
    for name, words in tomllib.loads((DATA_DIRECTORY / "words.toml").read_text("utf-8")).items()
}
RARE_WORD_COUNT = 30_000
# Beyond the rare words, the vocabulary of names grows with the population, to millions of words at full size.
ESTABLISHMENTS_PER_WORD, TAIL_WORD_SHARE = 12, 0.5
MAX_SECONDARY_CNAES = 99
ABROAD_MUNICIPALITY, UNKNOWN_CNAE = "9707", "8888888"
# The status reason codes 71 and 73 are ex officio closures.
CLOSING_REASON_SHARES = {1: 74, 2: 1, 67: 2, 71: 16, 73: 7}
SPECIAL_STATUS_SHARE = 0.0004
SPECIAL_STATUSES = encode_strings(["FALIDO", "RECUPERACAO JUDICIAL", "EM LIQUIDACAO", "ESPOLIO EV 407"])


def choose_words(rng: KeyedRng, stream: str, words: TextColumn, skew: int = 1) -> TextColumn:
    return words.take(rng.integers(stream, len(words), skew))


def _compose_words(rng: KeyedRng) -> TextColumn:
    return concatenate_columns(*(choose_words(rng, f"syllable {n}", WORDS["syllables"]) for n in range(3)))


class RecordRenderer:
    def __init__(self, population: Population) -> None:
        self._population = population
        self._days = build_calendar(population.extract_dates[-1])
        lookups = population.lookups
        self._municipalities = encode_strings(lookups.municipalities)
        self._ufs, self._cnaes = encode_strings(lookups.ufs), encode_strings(lookups.cnaes)
        self._sorted_cnaes = encode_strings(sorted(lookups.cnaes))
        self._cnae_ranks = np.argsort(np.argsort(lookups.cnaes))

        expected_row_counts = (
            lookups.municipality_weights / lookups.municipality_weights.sum() * population.initial_establishment_count
        )
        self._bairro_counts = 3 + (np.sqrt(expected_row_counts) / 6).astype(np.int64)
        self._street_counts = 5 + (np.sqrt(expected_row_counts) / 8).astype(np.int64)
        # RFB's codes are ordered by state, so nearby municipalities get similar CEPs and area codes.
        relative_rank = np.argsort(np.argsort(lookups.municipalities)) / len(lookups.municipalities)
        self._first_ceps = (1000 + relative_rank * 97_000).astype(np.int64) * 1000
        self._area_codes = format_digits((11 + relative_rank * 88).astype(np.int64), 2)

        rng = KeyedRng("words", np.arange(RARE_WORD_COUNT))
        self._rare_words = _compose_words(rng)
        word_count = population.initial_establishment_count // ESTABLISHMENTS_PER_WORD
        tail_rng = KeyedRng("words", np.arange(RARE_WORD_COUNT, word_count))
        self._tail_words = concatenate_columns(
            _compose_words(tail_rng), choose_words(tail_rng, "ending", WORDS["endings"])
        )
        is_common = rng.bernoulli("common", 0.8)
        self._surnames = select_where(is_common, choose_words(rng, "surname", WORDS["surnames"], 2), self._rare_words)
        self._first_names = select_where(
            is_common, choose_words(rng, "first name", WORDS["first_names"], 2), self._rare_words
        )
        bairro = select_where(
            rng.bernoulli("bairro", 0.7), choose_words(rng, "bairro name", WORDS["bairro_names"]), self._rare_words
        )
        self._bairros = concatenate_columns(
            choose_words(rng, "kind", WORDS["bairro_prefixes"], 2), bairro, separator=" "
        )

    def render_companies(self, rows: CompanyColumns) -> TextColumn:
        capital = concatenate_columns(format_digits(rows.capital), ",00")
        qualification = np.select([rows.is_person, rows.nature == LIMITED], [50, 49], 16)
        name = concatenate_columns(
            self.render_legal_names(rows),
            select_where(rows.rename_count > 0, concatenate_columns(" NOVA FASE ", format_digits(rows.rename_count))),
        )
        public_body = select_where(rows.nature == 1244, "MUNICIPIO")
        root, nature, size = format_digits(rows.root, 8), format_digits(rows.nature, 4), format_digits(rows.size, 2)
        return format_records(root, name, nature, format_digits(qualification, 2), capital, size, public_body)

    def render_simples(self, rows: CompanyColumns) -> TextColumn:
        return format_records(
            format_digits(rows.root, 8),
            select_where(rows.simples_until == 0, "S", "N"),
            self._days.take(rows.simples_from),
            self._days.take(rows.simples_until),
            select_where(rows.is_mei, "S", "N"),
            self._days.take(rows.mei_from),
            self._days.take(rows.mei_until),
        ).filter(rows.in_simples_file)

    def render_establishments(self, rows: EstablishmentColumns) -> TextColumn:
        rng = rows.rng
        root, order = format_digits(rows.root, 8), format_digits(rows.order, 4)
        is_special = rng.bernoulli("special", SPECIAL_STATUS_SHARE)
        closing_reason = rng.choose_value("reason", CLOSING_REASON_SHARES)
        reason = np.select(
            [rows.status == ACTIVE, rows.status == CLOSED, rows.status == INAPT], [0, closing_reason, 63], 21
        )
        return format_records(
            root,
            order,
            compute_check_digits(concatenate_columns(root, order)),
            select_where(rows.order == 1, "1", "2"),
            self._render_trade_names(rows),
            format_digits(rows.status, 2),
            self._days.take(rows.status_day),
            format_digits(reason, 2),
            select_where(rows.is_abroad, "LISBOA"),
            select_where(rows.is_abroad, "607"),
            self._days.take(rows.start_day),
            select_where(rows.has_unknown_cnae, UNKNOWN_CNAE, self._cnaes.take(rows.cnae_index)),
            self._render_secondary_cnaes(rows),
            *self._render_addresses(rows),
            *self._render_contacts(rows),
            select_where(is_special, choose_words(rng, "special status", SPECIAL_STATUSES)),
            select_where(is_special, self._days.take(rows.start_day)),
        )

    def _choose_rare_words(self, rng: KeyedRng, stream: str, skew: int = 1) -> TextColumn:
        words = choose_words(rng, stream, self._rare_words, skew)
        if not len(self._tail_words):
            return words
        tail_words = choose_words(rng, f"{stream} tail word", self._tail_words, 3)
        return select_where(rng.bernoulli(f"{stream} in tail", TAIL_WORD_SHARE), tail_words, words)

    def _render_trade_names(self, rows: EstablishmentColumns) -> TextColumn:
        return select_where(rows.rng.bernoulli("has trade name", 0.36), self._render_business_names(rows.rng))

    def _render_business_names(self, rng: KeyedRng) -> TextColumn:
        brand = choose_words(rng, "brand", self._surnames), self._choose_rare_words(rng, "brand 2", 3)
        return concatenate_columns(*brand, choose_words(rng, "trade", WORDS["trades"], 2), separator=" ")

    def render_full_names(self, rng: KeyedRng) -> TextColumn:
        """Return the names of persons, for the partners."""
        surnames = choose_words(rng, "middle", self._surnames), choose_words(rng, "last", self._surnames)
        return concatenate_columns(choose_words(rng, "first", self._first_names), *surnames, separator=" ")

    def render_legal_names(self, rows: CompanyColumns) -> TextColumn:
        rng = rows.rng
        first_name = choose_words(rng, "first", self._first_names)
        middle_name = choose_words(rng, "middle", self._surnames)
        middle_name = select_where(
            rng.bernoulli("long name", 0.7),
            concatenate_columns(self._choose_rare_words(rng, "second"), middle_name, separator=" "),
            middle_name,
        )
        surnames = concatenate_columns(middle_name, choose_words(rng, "last", self._surnames), separator=" ")
        # 17% of legal names contain a CPF: at the end, in the middle, without a space, or punctuated.
        style = np.where(rows.nature == SOLE_TRADER, rng.choose_index("style", [52.2, 22, 24.6, 0.4, 0.4, 0.4]), 0)
        cpf = format_digits(rng.integers("cpf", 10**11), 11)
        suffix = select_where(style == 2, concatenate_columns(" ", cpf), select_where(style == 4, cpf))
        suffix = select_where(
            style == 5, concatenate_columns(" ", _insert_separators(cpf, {9: "-", 6: ".", 3: "."})), suffix
        )
        prefix = select_where(style == 1, _insert_separators(format_digits(rows.root, 8), {8: " ", 5: ".", 2: "."}))
        person_name = concatenate_columns(
            prefix, first_name, select_where(style == 3, concatenate_columns(" ", cpf, " "), " "), surnames, suffix
        )
        return select_where(
            rows.is_person,
            person_name,
            concatenate_columns(self._render_business_names(rng), select_where(rows.nature // 1000 == 2, " LTDA")),
        )

    def _render_secondary_cnaes(self, rows: EstablishmentColumns) -> TextColumn:
        """Return comma-separated lists of distinct CNAEs in ascending order, with long-tailed lengths."""
        rng, cnae_count = rows.rng, len(self._cnaes)
        max_length = np.where(rng.bernoulli("long list", 0.015), MAX_SECONDARY_CNAES, 12)
        counts = rng.bernoulli("has secondary", 0.47) * (1 + rng.integers("secondaries", max_length, skew=3))
        row_indices = np.repeat(np.arange(len(counts)), counts)
        list_indices = np.arange(len(row_indices)) - (np.cumsum(counts) - counts)[row_indices]
        item_rng = self._population.create_rng("secondary", rows.id[row_indices] * MAX_SECONDARY_CNAES + list_indices)
        pairs = np.sort(
            row_indices * cnae_count
            + self._cnae_ranks[item_rng.choose_index("cnae", self._population.lookups.cnae_weights)]
        )
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        offsets = np.searchsorted(pairs, np.arange(len(counts) + 1) * cnae_count)
        return pc.binary_join(pa.ListArray.from_arrays(offsets, self._sorted_cnaes.take(pairs % cnae_count)), b",")

    def _render_addresses(self, rows: EstablishmentColumns) -> list[TextColumn]:
        rng, municipality_index = rows.rng, rows.municipality_index
        # An address change goes to the next bairro, which changes the CEP even where the street is masked.
        bairro_count = self._bairro_counts[municipality_index]
        bairro = (rng.integers("bairro", bairro_count, skew=2) + rows.move_count) % bairro_count
        street = rng.integers("street", self._street_counts[municipality_index])
        street_rng = self._population.create_rng("street", (municipality_index * 1000 + bairro) * 1000 + street)
        name = concatenate_columns(
            choose_words(street_rng, "first", self._first_names),
            choose_words(street_rng, "last", self._surnames),
            separator=" ",
        )
        return [
            choose_words(street_rng, "type", WORDS["street_types"], 2),
            select_where(rng.bernoulli("quoted", 0.0002), 'PROJETADA ""B""', name),
            select_where(
                rng.bernoulli("has number", 0.88), format_digits(1 + rng.integers("number", 3000, skew=3)), "S/N"
            ),
            self._render_complements(rng),
            select_where(bairro == 0, "CENTRO", self._render_bairro_names(rows, bairro)),
            select_where(
                rows.is_abroad, "", format_digits(self._first_ceps[municipality_index] + bairro * 1000 + street, 8)
            ),
            select_where(rows.is_abroad, "EX", self._ufs.take(municipality_index)),
            select_where(rows.is_abroad, ABROAD_MUNICIPALITY, self._municipalities.take(municipality_index)),
        ]

    def _render_bairro_names(self, rows: EstablishmentColumns, bairro: IntArray) -> TextColumn:
        return choose_words(
            self._population.create_rng("bairro", rows.municipality_index * 1000 + bairro), "name", self._bairros
        )

    @staticmethod
    def _render_complements(rng: KeyedRng) -> TextColumn:
        style = rng.choose_index("complement", [59, 34.8, 5, 1.2])
        unit_type = select_where(
            style == 2, concatenate_columns("QUADRA ", format_digits(rng.integers("block", 60)), ";LOTE"), "SALA Nº"
        )
        unit_type = select_where(style == 1, choose_words(rng, "unit kind", WORDS["complements"], 2), unit_type)
        return select_where(
            style > 0,
            concatenate_columns(unit_type, format_digits(1 + rng.integers("unit", 900, skew=3)), separator=" "),
        )

    def _render_contacts(self, rows: EstablishmentColumns) -> list[TextColumn]:
        rng, area_code = rows.rng, self._area_codes.take(rows.municipality_index)
        columns = []
        for phone, probability in {"phone": 0.85, "second phone": 0.08, "fax": 0.09}.items():
            has_phone = rng.bernoulli(f"has {phone}", probability)
            columns += [
                select_where(has_phone, area_code),
                select_where(has_phone, format_digits(20_000_000 + rng.integers(phone, 80_000_000))),
            ]
        number = select_where(
            rng.bernoulli("numbered mail", 0.4), format_digits(rng.integers("mail number", 2000, skew=2))
        )
        user = concatenate_columns(
            choose_words(rng, "mail first", self._first_names), choose_words(rng, "mail last", self._surnames), number
        )
        email = concatenate_columns(user, choose_words(rng, "mail host", WORDS["mail_hosts"], 3), separator="@")
        return [*columns, select_where(rng.bernoulli("has mail", 0.71), email)]


def _insert_separators(number: TextColumn, separators: dict[int, str]) -> TextColumn:
    """Insert `separators`, keyed by position, into `number`. The positions must be in descending order."""
    for position, separator in separators.items():
        number = pc.binary_replace_slice(number, position, position, separator)
    return number
