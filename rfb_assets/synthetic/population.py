"""Generate the numeric attributes of regular companies and establishments, as a pure function of seed, id and month."""

from dataclasses import dataclass, field
from datetime import date

import numpy as np

from rfb_assets.synthetic.lookups import LookupTables
from rfb_assets.synthetic.rng import BoolArray, IntArray, KeyedRng, permute_positions
from rfb_assets.synthetic.text import to_day_number

ACTIVE, INAPT, CLOSED = 2, 4, 8
SOLE_TRADER, LIMITED, SIMPLE_LIMITED = 2135, 2062, 2240
STATUS_SHARES = {CLOSED: 47, ACTIVE: 38.5, INAPT: 13.7, 3: 0.4, 1: 0.15}
NATURE_SHARES = {SOLE_TRADER: 66, LIMITED: 24, 4090: 4, 3999: 2.2, SIMPLE_LIMITED: 1.2, 4120: 1, 3085: 0.6}
NATURE_SHARES |= {2054: 0.6, 2143: 0.2, 1244: 0.1, 2046: 0.1}
CAPITAL_SHARES = {0: 22, 1000: 16, 5000: 15, 10000: 12, 1: 5, 2000: 5, 3000: 5, 500: 4, 20000: 4, 50000: 4, 100000: 3}
BRANCH_SHARE = 0.045
MONTHLY_GROWTH = 0.006
HIGHEST_FIRST_ROOT = 75_000_000
HISTORY_DAYS = 60 * 365
# The case study's market gap: Ibiraçu, which borders Fundão, has no paint shop.
GAP_MUNICIPALITY, GAP_CNAE = "5649", "4741500"


@dataclass
class CompanyColumns:
    rng: KeyedRng
    root: IntArray
    nature: IntArray
    size: IntArray
    capital: IntArray
    rename_count: IntArray
    in_simples_file: BoolArray
    simples_from: IntArray
    simples_until: IntArray  # This day number is 0 while the company is in Simples.
    mei_from: IntArray  # This day number is 0 if the company was never a MEI.
    mei_until: IntArray

    @property
    def is_person(self) -> BoolArray:
        mask: BoolArray = (self.nature == SOLE_TRADER) | (self.nature // 1000 == 4)
        return mask

    @property
    def is_mei(self) -> BoolArray:
        mask: BoolArray = (self.mei_from > 0) & (self.mei_until == 0)
        return mask


@dataclass
class EstablishmentColumns:
    id: IntArray
    rng: KeyedRng
    root: IntArray
    order: IntArray
    start_day: IntArray
    status: IntArray
    status_day: IntArray
    municipality_index: IntArray  # This field and `cnae_index` are indexes into the lookup tables.
    cnae_index: IntArray
    is_abroad: BoolArray
    has_unknown_cnae: BoolArray
    move_count: IntArray


@dataclass
class Population:
    """The regular rows. Establishment ids number the branches first, then one head office per company id."""

    seed: int
    lookups: LookupTables
    extract_dates: list[date]
    initial_establishment_count: int
    branch_company_ids: IntArray = field(init=False)
    branch_orders: IntArray = field(init=False)
    company_counts: IntArray = field(init=False)  # The number of companies in each month.
    reserved_ids: IntArray = field(init=False)  # The company ids whose roots are used by the edge cases.
    reserved_count: int = 0

    def __post_init__(self) -> None:
        branch_count = round(self.initial_establishment_count * BRANCH_SHARE)
        initial_company_count = self.initial_establishment_count - branch_count + self.reserved_count
        monthly_increase = max(1, round(self.initial_establishment_count * MONTHLY_GROWTH))
        self.company_counts = initial_company_count + monthly_increase * np.arange(len(self.extract_dates))
        self.reserved_ids = np.arange(self.reserved_count) * initial_company_count // max(self.reserved_count, 1)

        candidates = np.setdiff1d(
            permute_positions(np.arange(min(initial_company_count, max(2 * branch_count, 200))), initial_company_count),
            self.reserved_ids,
        )
        chain_ids = candidates[
            np.isin(self._draw_legal_natures(self.create_rng("company", candidates)), [LIMITED, 2054, 2046])
        ]
        chain_indices = self.create_rng("branch", np.arange(branch_count)).integers("chain", len(chain_ids), skew=2)
        self.branch_company_ids = np.sort(chain_ids[permute_positions(chain_indices, len(chain_ids))])
        self.branch_orders = (
            np.arange(branch_count) - np.searchsorted(self.branch_company_ids, self.branch_company_ids) + 2
        )

    @property
    def branch_count(self) -> int:
        return len(self.branch_company_ids)

    def create_rng(self, namespace: str, ids: IntArray) -> KeyedRng:
        return KeyedRng(f"{self.seed} {namespace}", ids)

    def get_roots(self, company_ids: IntArray) -> IntArray:
        """Return the roots of `company_ids`. Roots increase with the id and are never 0."""
        initial_company_count = int(self.company_counts[0])
        jitter = self.create_rng("root", company_ids).integers(
            "jitter", max(1, HIGHEST_FIRST_ROOT // initial_company_count)
        )
        return 1 + company_ids * max(HIGHEST_FIRST_ROOT, initial_company_count) // initial_company_count + jitter

    def get_company_ids(self, establishment_ids: IntArray) -> IntArray:
        branch_owner_ids = self.branch_company_ids.take(establishment_ids, mode="clip")
        return np.where(establishment_ids < self.branch_count, branch_owner_ids, establishment_ids - self.branch_count)

    def get_companies(self, ids: IntArray) -> CompanyColumns:
        """Return the attributes of the companies `ids` in the first month that lists them."""
        rng = self.create_rng("company", ids)
        nature = self._draw_legal_natures(rng)
        is_sole_trader, is_limited = nature == SOLE_TRADER, nature == LIMITED
        founding_day, extract_day = self._draw_founding_days(ids, rng)
        size = np.where(is_limited, rng.choose_value("size", {1: 42, 3: 11, 5: 47}), 5)
        size = np.where(is_sole_trader, rng.choose_value("size", {1: 96.8, 3: 0.5, 5: 2.7}), size)
        capital = np.where(
            rng.bernoulli("odd capital", 0.25),
            rng.integers("capital", 50_000, skew=4) * 100,
            rng.choose_value("capital", CAPITAL_SHARES),
        )
        simples_from = np.maximum(founding_day, np.minimum(to_day_number(date(2007, 7, 1)), extract_day))
        exclusion_day = simples_from + rng.integers("left", extract_day - simples_from + 1, skew=2)
        # Most exclusions from Simples take effect at the end of a year.
        year_end = np.minimum(((exclusion_day // 365.25 + 1) * 365.25).astype(np.int64), extract_day)
        exclusion_day = np.where(rng.bernoulli("left at year end", 0.6), year_end, exclusion_day)
        simples_until = np.where(rng.bernoulli("has left", 0.52), exclusion_day, 0)
        was_mei = is_sole_trader & rng.bernoulli("mei", 0.8)
        return CompanyColumns(
            rng=rng,
            root=self.get_roots(ids),
            nature=nature,
            size=size,
            capital=capital,
            rename_count=np.zeros_like(ids),
            in_simples_file=rng.bernoulli("simples", is_sole_trader * 0.91 + is_limited * 0.495),
            simples_from=simples_from,
            simples_until=simples_until,
            mei_from=simples_from * was_mei,
            mei_until=simples_until * was_mei,
        )

    def get_establishments(self, ids: IntArray) -> EstablishmentColumns:
        """Return the attributes of the establishments `ids` in the first month that lists them."""
        rng, company_id, lookups = self.create_rng("establishment", ids), self.get_company_ids(ids), self.lookups
        is_branch, is_new = ids < self.branch_count, company_id >= self.company_counts[0]
        founding_day, extract_day = self._draw_founding_days(company_id, self.create_rng("company", company_id))
        start_day = founding_day + is_branch * rng.integers("opened", extract_day - founding_day + 1)
        status = np.where(is_new, ACTIVE, rng.choose_value("status", STATUS_SHARES))
        lifetime = rng.integers("lifetime", extract_day - start_day + 1, skew=2)
        if lookups.market_weights is None:
            municipality_index = rng.choose_index("town", lookups.municipality_weights)
            cnae_index = rng.choose_index("cnae", lookups.cnae_weights)
        else:
            municipality_index, cnae_index = np.divmod(
                rng.choose_index("market", lookups.market_weights.ravel()), len(lookups.cnaes)
            )
        is_gap_municipality = municipality_index == lookups.municipalities.index(GAP_MUNICIPALITY)
        cnae_index[is_gap_municipality & (cnae_index == lookups.cnaes.index(GAP_CNAE))] = 0
        # The exclusion reasons of bh_empresas are mutually exclusive here, so their counts need no precedence.
        anomaly = rng.choose_index("oddity", [97.77, 2, 0.23])
        return EstablishmentColumns(
            id=ids,
            rng=rng,
            root=self.get_roots(company_id),
            order=np.where(is_branch, self.branch_orders.take(ids, mode="clip"), 1),
            start_day=start_day,
            status=status,
            status_day=start_day + (status != ACTIVE) * lifetime,
            municipality_index=municipality_index,
            cnae_index=cnae_index,
            has_unknown_cnae=anomaly == 1,
            is_abroad=anomaly == 2,
            move_count=np.zeros_like(ids),
        )

    @staticmethod
    def _draw_legal_natures(rng: KeyedRng) -> IntArray:
        return rng.choose_value("nature", NATURE_SHARES)

    def _draw_founding_days(self, company_ids: IntArray, rng: KeyedRng) -> tuple[IntArray, IntArray]:
        """Return the day numbers of each company's founding and of the first extract that lists it."""
        month_index = np.searchsorted(self.company_counts, company_ids, side="right")
        extract_day = np.array([to_day_number(day) for day in self.extract_dates])[month_index]
        # Roots are assigned sequentially at an increasing rate; 3% of companies get an age unrelated to the root.
        relative_age = np.where(
            rng.bernoulli("late root", 0.03), rng.uniform("age"), 1 - company_ids / self.company_counts[0]
        )
        age = (HISTORY_DAYS * (0.35 * relative_age + 0.65 * (relative_age**2) ** 2)).astype(np.int64)
        delay = rng.integers("delay", 2 + 26 * (month_index > 0))
        return np.maximum(1, extract_day - np.where(month_index > 0, 0, age) - delay), extract_day
