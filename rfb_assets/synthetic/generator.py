"""Write consecutive months of zips, rendering each shard in chunks on all cores."""

import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa

from rfb_assets import system_resources
from rfb_assets.errors import RfbError
from rfb_assets.month import Month
from rfb_assets.source_schemas import ALL_RFB_ENTITIES, MIN_SHARDS, PARTNERS, RFB_ENTITIES
from rfb_assets.synthetic import demo, edge_cases, text
from rfb_assets.synthetic.history import PopulationHistory
from rfb_assets.synthetic.lookups import RFB_MEMBER_SUFFIXES, load_lookups
from rfb_assets.synthetic.partners import MALFORMED_LINE, ROLE_LABELS, PartnerRenderer
from rfb_assets.synthetic.population import Population
from rfb_assets.synthetic.render import RecordRenderer
from rfb_assets.synthetic.rng import permute_positions

MIN_ESTABLISHMENTS, MAX_ESTABLISHMENTS = 200, 80_000_000
MAX_MONTHS = 48  # More months than this limit would overflow the eight-digit CNPJ root.
SHARD_0_SHARE = 0.42
CHUNK_ROWS = 32_768
ZIP64_ROWS = 15_000_000  # A zip member with fewer rows than this threshold is under 4 GiB, and does not need Zip64.
COMPRESSION_LEVEL = 4
SATURDAY = 5
MEMBER_NAME_TEMPLATES = {
    "empresas": "K3241.K03200Y{shard}.{extract_code}.EMPRECSV",
    "estabelecimentos": "K3241.K03200Y{shard}.{extract_code}.ESTABELE",
    "socios": "K3241.K03200Y{shard}.{extract_code}.SOCIOCSV",
    "simples": "F.K03200$W.SIMPLES.CSV.{extract_code}",
    **{entity: f"F.K03200$Z.{{extract_code}}.{suffix}" for entity, suffix in RFB_MEMBER_SUFFIXES.items()},
}


@dataclass(frozen=True)
class GeneratedMonth:
    """The expected counts and changes of a generated month.

    `invalid_row_counts` is keyed by the categories in `edge_cases.py`. Regular rows contribute only to `cnae_not_in_bd`
    and `abroad`. A duplicate counts once per key. An establishment is excluded from `bh_empresas` for at most one
    reason: `without_company`, `unknown_nature`, `cnae_not_in_bd`, or its municipality (`abroad`,
    `municipality_linked_by_seed`, `unknown_municipality`).
    """

    month: Month
    extract_date: date
    row_counts: dict[str, int]
    invalid_row_counts: Counter[str]
    _history: PopulationHistory = field(repr=False, compare=False)

    @cached_property
    def changes(self) -> pa.Table:
        """Return the `(cnpj_completo, tipo)` changes since the previous month. The first month has none."""
        return self._history.get_changes()


def generate_months(
    directory: Path,
    *,
    first_month: Month,
    months: int = 1,
    establishments: int,
    seed: int = 0,
    dirt: bool = True,
    lookups: Path | None = None,
    entities: Collection[str] = tuple(RFB_ENTITIES),
) -> list[GeneratedMonth]:
    """Write `rfb/YYYY-MM/*.zip` and `bd/<table>.csv.gz` in `directory`.

    The first month has exactly `establishments` records, and a month's content does not depend on `months`. `lookups`
    contains the real tables, as `rfb/*CSV` and `bd/<table>.csv.gz`; None selects the built-in ones. The zips of one of
    `entities` do not depend on the others, so a second call with only `socios` adds the partners to existing months.
    """
    if not MIN_ESTABLISHMENTS <= establishments <= MAX_ESTABLISHMENTS:
        raise RfbError(
            f"Expected {MIN_ESTABLISHMENTS} to {MAX_ESTABLISHMENTS:,} establishments, got {establishments:,}."
        )
    if not 1 <= months <= MAX_MONTHS:
        raise RfbError(f"Expected 1 to {MAX_MONTHS} months, got {months}.")
    tables, extract_dates = load_lookups(lookups), _list_extract_dates(first_month, months)
    cases = edge_cases.build_valid_cases() + (
        edge_cases.build_invalid_cases(extract_dates[0], tables.cnaes) if dirt else []
    )
    population = Population(
        seed, tables, extract_dates, establishments - edge_cases.count_establishments(cases), reserved_count=len(cases)
    )
    return _write_months(directory, population, RecordRenderer(population), cases, entities)


def generate_demo(
    directory: Path, *, first_month: Month, establishments: int = demo.ESTABLISHMENT_COUNT
) -> list[GeneratedMonth]:
    """Write two months of the Espírito Santo demo dataset in `directory`, in the layout of `generate_months`."""
    tables, extract_dates = demo.build_demo_lookups(), _list_extract_dates(first_month, 2)
    tables.rfb["qualificacoes"] += b"".join(map(text.format_record, ROLE_LABELS.items()))
    cases = demo.restrict_to_state(
        edge_cases.build_valid_cases() + edge_cases.build_invalid_cases(extract_dates[0], tables.cnaes)
    )
    population = Population(
        0, tables, extract_dates, establishments - edge_cases.count_establishments(cases), reserved_count=len(cases)
    )
    return _write_months(directory, population, demo.DemoRenderer(population), cases, ALL_RFB_ENTITIES)


def _list_extract_dates(first_month: Month, month_count: int) -> list[date]:
    """Return the second Saturday of each of `month_count` months from `first_month`."""
    first_days = [Month(first_month).add_months(offset).first_day for offset in range(month_count)]
    return [first_day + timedelta(7 + (SATURDAY - first_day.weekday()) % 7) for first_day in first_days]


def _write_months(
    directory: Path,
    population: Population,
    renderer: RecordRenderer,
    cases: list[edge_cases.EdgeCase],
    entities: Collection[str],
) -> list[GeneratedMonth]:
    histories = [PopulationHistory(population)]
    while len(histories) < len(population.extract_dates):
        histories.append(histories[-1].advance_month())
    (directory / "bd").mkdir(parents=True, exist_ok=True)
    for table, content in population.lookups.bd.items():
        (directory / "bd" / f"{table}.csv.gz").write_bytes(content)
    return [_MonthWriter(directory / "rfb", history, renderer, cases).write(entities) for history in histories]


type Chunk = tuple[memoryview, Counter[str]]


class _MonthWriter:
    def __init__(
        self, root: Path, history: PopulationHistory, renderer: RecordRenderer, cases: list[edge_cases.EdgeCase]
    ) -> None:
        self.history, self.population, self.renderer = history, history.population, renderer
        self.extract_date = self.population.extract_dates[len(history.steps)]
        self.directory = root / Month.from_date(self.extract_date)
        roots = [f"{root:08}" for root in self.population.get_roots(self.population.reserved_ids)]
        self.edge_case_lines = {
            name: edge_cases.render_lines(name, cases, roots)
            for name, entity in RFB_ENTITIES.items()
            if entity.is_large
        }
        self.counts = edge_cases.count_by_category(cases)
        self.has_invalid_rows = len(cases) > len(edge_cases.build_valid_cases())

    def write(self, entities: Collection[str]) -> GeneratedMonth:
        self.directory.mkdir(parents=True, exist_ok=True)
        for entity in entities:
            self._write_entity(entity)
        row_counts = {entity: self.counts.pop(entity) for entity in entities}
        return GeneratedMonth(
            Month.from_date(self.extract_date), self.extract_date, row_counts, self.counts, self.history
        )

    def _write_entity(self, entity: str) -> None:
        company_count = self.history.company_count
        if entity == "estabelecimentos":
            for shard, span in _iter_shards(self.population.branch_count + company_count):
                self._write_shard(entity, shard, span, partial(self._render_establishment_chunk, shard, span))
        elif entity == "simples":
            self._write_shard(entity, 0, range(company_count), partial(self._render_company_chunk, entity))
        elif entity in ("empresas", PARTNERS.name):
            render_chunk = (
                partial(self._render_partner_chunk, PartnerRenderer(self.history, self.renderer))
                if entity == PARTNERS.name
                else partial(self._render_company_chunk, entity)
            )
            for shard, span in _iter_shards(company_count):
                self._write_shard(entity, shard, span, render_chunk)
        else:
            content = self.population.lookups.rfb[entity]
            self.counts[entity] = content.count(b'"\n')
            with self._open_member(entity, 0) as member:
                member.write(content)

    @contextmanager
    def _open_member(self, entity: str, shard: int, *, force_zip64: bool = False) -> Iterator[IO[bytes]]:
        """Create the zip of `entity` and `shard`, and yield its single member for writing."""
        name = MEMBER_NAME_TEMPLATES[entity].format(
            shard=shard, extract_code=f"D{self.extract_date.year % 10}{self.extract_date:%m%d}"
        )
        info = zipfile.ZipInfo(name, (self.extract_date.year, self.extract_date.month, self.extract_date.day, 0, 0, 0))
        info.compress_type, info.compress_level = zipfile.ZIP_DEFLATED, COMPRESSION_LEVEL
        path = self.directory / ALL_RFB_ENTITIES[entity].get_zip_name(shard)
        with zipfile.ZipFile(path, "w") as archive, archive.open(info, "w", force_zip64=force_zip64) as member:
            yield member

    def _write_shard(self, entity: str, shard: int, span: range, render_chunk: Callable[[range], Chunk]) -> None:
        chunks = (span[start : start + CHUNK_ROWS] for start in range(0, len(span), CHUNK_ROWS))
        worker_count = system_resources.get_cpu_count()
        # Threads are sufficient, because NumPy, Arrow and zlib release the GIL.
        with (
            ThreadPoolExecutor(worker_count) as executor,
            self._open_member(entity, shard, force_zip64=len(span) >= ZIP64_ROWS) as member,
        ):
            for content, counts in executor.map(render_chunk, chunks, buffersize=2 * worker_count):
                self.counts += counts
                member.write(content)

    def _render_establishment_chunk(self, shard: int, span: range, chunk: range) -> Chunk:
        ids = permute_positions(
            np.arange(chunk.start, chunk.stop), self.population.branch_count + self.history.company_count
        )
        rows = self.history.get_establishments(ids[self.history.is_listed(self.population.get_company_ids(ids))])
        lines = self.renderer.render_establishments(rows)
        if span[len(span) // 2] in chunk:
            # Distribute round-robin, so that the two rows of a duplicate are in different shards.
            edge_case_lines = pa.array(self.edge_case_lines["estabelecimentos"][shard::MIN_SHARDS], pa.binary())
            lines = pa.concat_arrays([lines[: len(lines) // 2], edge_case_lines, lines[len(lines) // 2 :]])
        counts = Counter(
            estabelecimentos=len(lines),
            abroad=int(rows.is_abroad.sum()),
            cnae_not_in_bd=int(rows.has_unknown_cnae.sum()),
        )
        return text.get_bytes(lines), counts

    def _render_partner_chunk(self, renderer: PartnerRenderer, chunk: range) -> Chunk:
        lines = renderer.render_partners(
            permute_positions(np.arange(chunk.start, chunk.stop), self.history.company_count)
        )
        if chunk.start == 0:
            invalid_lines = [MALFORMED_LINE] if self.has_invalid_rows else []
            lines = pa.concat_arrays([lines, pa.array([*renderer.render_edge_cases(), *invalid_lines], pa.binary())])
        return text.get_bytes(lines), Counter(socios=len(lines))

    def _render_company_chunk(self, entity: str, chunk: range) -> Chunk:
        ids = np.arange(chunk.start, chunk.stop)
        rows = self.history.get_companies(ids[self.history.is_listed(ids)])
        lines = self.renderer.render_companies(rows) if entity == "empresas" else self.renderer.render_simples(rows)
        lower_bound, upper_bound = (
            b'"%08d' % root for root in self.population.get_roots(np.array([chunk.start, chunk.stop]))
        )
        is_first, is_last = chunk.start == 0, chunk.stop == self.history.company_count
        candidates = self.edge_case_lines[entity]
        if edge_case_lines := [
            line for line in candidates if (is_first or lower_bound <= line) and (is_last or line < upper_bound)
        ]:
            lines = pa.concat_arrays([lines, pa.array(edge_case_lines, pa.binary())]).sort()
        return text.get_bytes(lines), Counter({entity: len(lines)})


def _iter_shards(row_count: int) -> Iterator[tuple[int, range]]:
    """Yield each shard's number and row range. Shards 1 to 9 have equal sizes, and shard 0 has the last rows."""
    boundaries = [*np.linspace(0, row_count * (1 - SHARD_0_SHARE), MIN_SHARDS).astype(int).tolist(), row_count]
    for shard, (start, stop) in enumerate(pairwise(boundaries), 1):
        yield shard % MIN_SHARDS, range(start, stop)
