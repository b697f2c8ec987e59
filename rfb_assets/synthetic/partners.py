"""Render the partners of the regular companies, as a pure function of seed, company id and month."""

from dataclasses import dataclass

import numpy as np

from rfb_assets.month import Month
from rfb_assets.synthetic import text
from rfb_assets.synthetic.history import PopulationHistory
from rfb_assets.synthetic.render import RecordRenderer
from rfb_assets.synthetic.rng import BoolArray, IntArray, KeyedRng, permute_positions
from rfb_assets.synthetic.text import TextColumn, concatenate_columns, format_digits, select_where

FIRST_MONTH_WITH_ROOTS = Month("2026-08")
# With these shares, 73.4 million establishments have 28.5 million partners, and 740,000 of those are companies.
PARTNER_COUNT_SHARES = {1: 69, 2: 25, 3: 4.2, 4: 1.3, 6: 0.45, 20: 0.05}
CORPORATE_SHARE, CORPORATE_SHARE_OF_HOLDINGS, FOREIGN_SHARE = 0.0175, 0.45, 0.00045
HOLDING_CANDIDATE_SHARE, MIN_HOLDING_CANDIDATES = 0.02, 100
HOLDINGS_PER_CYCLE, CYCLE_LENGTH = 200, 3
PERSONS_PER_COMPANY = 0.6
MONTHLY_TURNOVER = 0.004
MAX_SLOTS, MAX_REPLACEMENTS = 32, 64
AGE_BAND_SHARES = {1: 0.1, 2: 0.5, 3: 4.5, 4: 23, 5: 33, 6: 20, 7: 12.6, 8: 5, 9: 1.3}
# RFB's list of roles lacks 36.
ROLE_SHARES = {49: 68, 22: 21, 16: 6, 5: 3, 10: 1.9, 36: 0.1}
PARTNER_ROLE, MINOR_ROLE, FOREIGN_ROLE, TREASURY_ROLE = 22, 30, 37, 63
NO_REPRESENTATIVE = "***000000**"
# The built-in list of roles has only the roles of Empresas. The demo adds these partner roles.
ROLE_LABELS = {
    "05": "Administrador",
    "10": "Diretor",
    "22": "Sócio",
    "30": "Sócio Menor (Assistido/Representado)",
    "37": "Sócio Pessoa Jurídica Domiciliado no Exterior",
    "63": "Cotas em Tesouraria",
}
MALFORMED_LINE = text.format_record(["99999990", "2", "REGISTRO CORTADO"])


@dataclass
class PartnerRenderer:
    """Renders the latest month of `history`. Only the holdings own companies, so ownership forms chains and cycles."""

    history: PopulationHistory
    renderer: RecordRenderer

    def __post_init__(self) -> None:
        population = self._population = self.history.population
        self._extract_dates = population.extract_dates[: len(self.history.steps) + 1]
        self._days = text.build_calendar(self._extract_dates[-1])
        self._company_count = int(population.company_counts[0])
        candidate_count = max(MIN_HOLDING_CANDIDATES, int(self._company_count * HOLDING_CANDIDATE_SHARE))
        ids = np.setdiff1d(permute_positions(np.arange(candidate_count), self._company_count), population.reserved_ids)
        self._holding_ids = ids[~population.get_companies(ids).is_person]

    def render_partners(self, ids: IntArray) -> TextColumn:
        """Return the lines of the companies `ids`. A sole trader has none."""
        population = self._population
        ids = ids[self.history.is_listed(ids) & ~population.get_companies(ids).is_person]
        counts = population.create_rng("partners", ids).choose_value("count", PARTNER_COUNT_SHARES)
        company_ids = np.repeat(ids, counts)
        slots = np.arange(len(company_ids)) - np.repeat(np.cumsum(counts) - counts, counts)
        rng, entry_days = self._draw_occupants(company_ids, slots)
        is_corporate, owner_ids = self._draw_owners(rng, company_ids, slots)
        is_foreign = ~is_corporate & rng.bernoulli("foreign", FOREIGN_SHARE)
        is_person = ~is_corporate & ~is_foreign

        person_ids = rng.integers("person", int(self._company_count * PERSONS_PER_COMPANY))
        person = population.create_rng("person", person_ids)
        age_bands = person.choose_value("age", AGE_BAND_SHARES) * is_person
        roles = np.select(
            [is_corporate & (owner_ids == company_ids), is_corporate, is_foreign, age_bands == 1],
            [TREASURY_ROLE, PARTNER_ROLE, FOREIGN_ROLE, MINOR_ROLE],
            rng.choose_value("role", ROLE_SHARES),
        )
        owners = population.get_companies(owner_ids)
        has_representative = ~is_person | (age_bands == 1)
        representative = population.create_rng("representative", person_ids)
        return text.format_records(
            format_digits(population.get_roots(company_ids), 8),
            format_digits(np.select([is_corporate, is_person], [1, 2], 3)),
            select_where(
                is_corporate, self.renderer.render_legal_names(owners), self.renderer.render_full_names(person)
            ),
            select_where(is_corporate, self._render_cnpjs(owners.root), select_where(is_person, _render_cpfs(person))),
            format_digits(roles, 2),
            self._days.take(entry_days),
            select_where(is_foreign, "249"),
            select_where(has_representative, _render_cpfs(representative), NO_REPRESENTATIVE),
            select_where(has_representative, self.renderer.render_full_names(representative)),
            select_where(has_representative, "05", "00"),
            format_digits(age_bands),
        )

    def render_edge_cases(self) -> list[bytes]:
        """Return lines that give the root 00000000 a group: an owner, a subsidiary, treasury shares and a minor."""
        holdings = self._population.get_companies(self._holding_ids[[0, CYCLE_LENGTH]])
        owner, subsidiary = (cnpj.decode() for cnpj in self._render_cnpjs(holdings.root).to_pylist())
        owner_name = self.renderer.render_legal_names(holdings)[0].as_py().decode("latin-1")
        cnpj, representative = (
            self._render_cnpjs(np.array([0]))[0].as_py().decode(),
            ("***111222**", "ANA MODELO", "05"),
        )
        rows = [
            ("00000000", "1", owner_name, owner, "22", *representative, "0"),
            ("00000000", "1", "EM TESOURARIA", cnpj, "63", NO_REPRESENTATIVE, "", "00", "0"),
            ("00000000", "2", "ANA MODELO", "***111222**", "16", NO_REPRESENTATIVE, "", "00", "6"),
            ("00000000", "2", "BENTO MODELO", "***333444**", "30", *representative, "1"),
            (subsidiary[:8], "1", "EMPRESA MODELO SA", cnpj, "22", *representative, "0"),
            (
                f"{self._population.get_roots(self._holding_ids[-1:])[0]:08}",
                "2",
                "ANA MODELO",
                "***111222**",
                "49",
                NO_REPRESENTATIVE,
                "",
                "00",
                "6",
            ),
        ]
        return [text.format_record([*row[:5], "20200115", "", *row[5:]]) for row in rows]

    def _draw_occupants(self, company_ids: IntArray, slots: IntArray) -> tuple[KeyedRng, IntArray]:
        """Return the RNG of the partner that occupies each slot in the latest month, and its day of entry."""
        population, slot_ids = self._population, company_ids * MAX_SLOTS + slots
        slot_rng, replacement_counts = population.create_rng("slot", slot_ids), np.zeros_like(slot_ids)
        entry_days = population.get_establishments(company_ids + population.branch_count).start_day
        for extract_date in self._extract_dates[1:]:
            is_replaced = slot_rng.bernoulli(f"replaced on {extract_date}", MONTHLY_TURNOVER)
            replacement_counts += is_replaced
            entry_days[is_replaced] = text.to_day_number(extract_date)
        return population.create_rng("occupant", slot_ids * MAX_REPLACEMENTS + replacement_counts), entry_days

    def _draw_owners(self, rng: KeyedRng, company_ids: IntArray, slots: IntArray) -> tuple[BoolArray, IntArray]:
        """Return whether each slot has a corporate partner, and the company id of that partner."""
        holding_ids = self._holding_ids
        ranks = np.searchsorted(holding_ids, company_ids)
        is_holding = holding_ids.take(ranks, mode="clip") == company_ids
        offsets = ranks % HOLDINGS_PER_CYCLE
        is_in_cycle = is_holding & (slots == 0) & (offsets < CYCLE_LENGTH)
        owner_ranks = np.where(
            is_in_cycle,
            ranks - offsets + (offsets + 1) % CYCLE_LENGTH,
            permute_positions(rng.integers("owner", len(holding_ids), skew=2), len(holding_ids)),
        )
        share = np.where(is_holding, CORPORATE_SHARE_OF_HOLDINGS, CORPORATE_SHARE)
        return is_in_cycle | rng.bernoulli("corporate", share), holding_ids.take(owner_ranks, mode="clip")

    def _render_cnpjs(self, roots: IntArray) -> TextColumn:
        if Month.from_date(self._extract_dates[-1]) >= FIRST_MONTH_WITH_ROOTS:
            return format_digits(roots, 8)
        base = concatenate_columns(format_digits(roots, 8), "0001")
        return concatenate_columns(base, text.compute_check_digits(base))


def _render_cpfs(rng: KeyedRng) -> TextColumn:
    return concatenate_columns("***", format_digits(1 + rng.integers("cpf", 999_999), 6), "**")
