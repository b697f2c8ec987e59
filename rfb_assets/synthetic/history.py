"""Select the companies that change in each month, and apply the changes to their attributes."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from rfb_assets.errors import RfbError
from rfb_assets.synthetic import text
from rfb_assets.synthetic.population import (
    ACTIVE,
    CLOSED,
    GAP_MUNICIPALITY,
    INAPT,
    LIMITED,
    SIMPLE_LIMITED,
    SOLE_TRADER,
    CompanyColumns,
    EstablishmentColumns,
    Population,
)
from rfb_assets.synthetic.rng import BoolArray, IntArray, permute_positions

COMPANY_CHANGES = ("razao_social", "natureza_juridica", "porte", "capital_social", "simples", "mei")
# The fraction of companies that get each change type in a month.
CHANGE_SHARES = {"baixa": 0.003, "situacao": 0.001, "endereco": 0.001, "removido": 0.00001}
DEFAULT_CHANGE_SHARE = 0.0003
CANDIDATE_SHARE = 0.02
MIN_CANDIDATES = 2000
CHANGES_SCHEMA = pa.schema({"cnpj_completo": pa.string(), "tipo": pa.string()})


@dataclass
class PopulationHistory:
    """The population as of its latest month. Each of `steps` maps a change type to sorted company ids."""

    population: Population
    steps: list[dict[str, IntArray]] = field(default_factory=list)

    @property
    def company_count(self) -> int:
        return int(self.population.company_counts[len(self.steps)])

    def is_listed(self, company_ids: IntArray) -> BoolArray:
        absent_ids = np.concatenate([self.population.reserved_ids, *(step["removido"] for step in self.steps)])
        return ~_is_member(company_ids, np.sort(absent_ids))

    def get_companies(self, ids: IntArray) -> CompanyColumns:
        rows = self.population.get_companies(ids)
        for step, day in zip(self.steps, self.population.extract_dates[1:], strict=False):
            extract_day = text.to_day_number(day)
            is_selected = {change_type: _is_member(ids, step[change_type]) for change_type in COMPANY_CHANGES}
            rows.rename_count += is_selected["razao_social"]
            rows.nature = np.where(
                is_selected["natureza_juridica"], LIMITED + SIMPLE_LIMITED - rows.nature, rows.nature
            )
            rows.size = np.where(is_selected["porte"], np.where(rows.size == 1, 3, 1), rows.size)
            rows.capital += is_selected["capital_social"] * 10_000
            _toggle_option(
                is_selected["simples"], rows.simples_until == 0, rows.simples_from, rows.simples_until, extract_day
            )
            _toggle_option(is_selected["mei"], rows.is_mei, rows.mei_from, rows.mei_until, extract_day)
        return rows

    def get_establishments(self, ids: IntArray) -> EstablishmentColumns:
        rows = self.population.get_establishments(ids)
        company_ids = ids - self.population.branch_count
        for step, day in zip(self.steps, self.population.extract_dates[1:], strict=False):
            is_closed = _is_member(company_ids, step["baixa"])
            is_status_changed = _is_member(company_ids, step["situacao"])
            rows.status[is_closed] = CLOSED
            rows.status[is_status_changed] = np.where(rows.status[is_status_changed] == ACTIVE, INAPT, ACTIVE)
            rows.status_day[is_closed | is_status_changed] = text.to_day_number(day)
            is_relocated = _is_member(company_ids, step["municipio"])
            is_cnae_changed = _is_member(company_ids, step["cnae_principal"])
            # Move the establishment to the largest municipality, or to the second largest if it is already in the
            # largest.
            rows.municipality_index[is_relocated] = rows.municipality_index[is_relocated] == 0
            rows.cnae_index[is_cnae_changed] = (rows.cnae_index[is_cnae_changed] + 1) % len(
                self.population.lookups.cnaes
            )
            rows.move_count += _is_member(company_ids, step["endereco"])
        return rows

    def advance_month(self) -> PopulationHistory:
        """Return the history with one more month. Each company gets at most one change, which the feed can detect."""
        company_count = self.company_count
        candidate_count = min(company_count, max(MIN_CANDIDATES, int(company_count * CANDIDATE_SHARE)))
        ids = permute_positions(
            (np.arange(candidate_count) + len(self.steps) * (candidate_count + 37)) % company_count, company_count
        )
        is_available, step = self.is_listed(ids), {}
        for change_type, is_eligible in self._get_eligibility_masks(ids).items():
            quota = max(1, round(company_count * CHANGE_SHARES.get(change_type, DEFAULT_CHANGE_SHARE)))
            selected_indices = np.flatnonzero(is_eligible & is_available)[:quota]
            if not len(selected_indices):
                raise RfbError(
                    f"No company is eligible for the change type {change_type!r}. "
                    "Generate more establishments or fewer months."
                )
            is_available[selected_indices] = False
            step[change_type] = np.sort(ids[selected_indices])
        return PopulationHistory(self.population, [*self.steps, step])

    def _get_eligibility_masks(self, ids: IntArray) -> dict[str, BoolArray]:
        company, head_office = self.get_companies(ids), self.get_establishments(ids + self.population.branch_count)
        has_branches = _is_member(ids, self.population.branch_company_ids)
        is_regular = (
            ~head_office.is_abroad
            & ~head_office.has_unknown_cnae
            & (head_office.municipality_index != self.population.lookups.municipalities.index(GAP_MUNICIPALITY))
        )
        return {
            "capital_social": has_branches,
            "simples": company.in_simples_file & ~company.is_mei,
            "mei": company.in_simples_file & (company.nature == SOLE_TRADER) & (company.simples_until == 0),
            "natureza_juridica": np.isin(company.nature, [LIMITED, SIMPLE_LIMITED]),
            "baixa": (head_office.status == ACTIVE) | (head_office.status == INAPT),
            "situacao": head_office.status != CLOSED,
            "municipio": is_regular,
            "endereco": is_regular,
            "cnae_principal": is_regular,
            "razao_social": is_regular,
            "porte": is_regular,
            "removido": ~has_branches,
        }

    def get_changes(self) -> pa.Table:
        """Return the expected change feed rows between the previous month and the latest one."""
        if not self.steps:
            return CHANGES_SCHEMA.empty_table()
        opened_ids = np.arange(self.population.company_counts[len(self.steps) - 1], self.company_count)
        tables = []
        step = self.steps[-1]
        status_ids = np.sort(np.concatenate([step["baixa"], step["situacao"]]))
        for change_type, company_ids in {"abertura": opened_ids, **step, "situacao_matriz": status_ids}.items():
            ids = company_ids + self.population.branch_count
            if change_type in (*COMPANY_CHANGES, "situacao_matriz"):
                branch_ids = np.flatnonzero(_is_member(self.population.branch_company_ids, company_ids))
                ids = np.concatenate([ids, branch_ids]) if change_type in COMPANY_CHANGES else branch_ids
            rows = self.population.get_establishments(ids)
            base = text.concatenate_columns(text.format_digits(rows.root, 8), text.format_digits(rows.order, 4))
            cnpjs = text.concatenate_columns(base, text.compute_check_digits(base))
            tables.append(pa.table([cnpjs, pa.repeat(change_type, len(ids))], CHANGES_SCHEMA.names))
        return pa.concat_tables(tables).cast(CHANGES_SCHEMA)


def _is_member(ids: IntArray, sorted_ids: IntArray) -> BoolArray:
    mask: BoolArray = sorted_ids.take(np.searchsorted(sorted_ids, ids), mode="clip") == ids
    return mask


def _toggle_option(
    is_selected: BoolArray, has_option: BoolArray, start_days: IntArray, end_days: IntArray, extract_day: int
) -> None:
    """For the rows in `is_selected`, end the tax option where `has_option` is set, and start it elsewhere."""
    start_days[is_selected & ~has_option] = extract_day
    end_days[is_selected] = extract_day * has_option[is_selected]
