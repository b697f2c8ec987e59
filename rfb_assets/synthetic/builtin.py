"""Build small lookup tables for the region of Fundão/ES, with the irregularities of the real tables.

The municipalities' codes, names and rounded populations are real. `geography.csv`, which scripts/geography.py writes,
has their regions, approximate areas and borders. All other values are synthetic.
"""

import csv
import gzip
import io
import tomllib
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.resources import files
from zlib import crc32

from rfb_assets.package_data import get_package_data_path
from rfb_assets.source_schemas import INCOME_TABLE
from rfb_assets.synthetic.text import format_record

Row = dict[str, str]

STATES = {
    "ES": ("Espírito Santo", "Sudeste"),
    "MA": ("Maranhão", "Nordeste"),
    "MG": ("Minas Gerais", "Sudeste"),
    "MT": ("Mato Grosso", "Centro-Oeste"),
    "RJ": ("Rio de Janeiro", "Sudeste"),
    "SP": ("São Paulo", "Sudeste"),
}
DATA_DIRECTORY = files(__package__) / "data"


def parse_csv(content: bytes) -> list[Row]:
    return list(csv.DictReader(io.StringIO(content.decode(), newline="")))


def _read_municipalities() -> list[Row]:
    """Join `municipalities.csv` to `geography.csv`. A municipality that the mesh lacks gets empty columns."""
    rows = parse_csv((DATA_DIRECTORY / "geography.csv").read_bytes())
    geography, empty_row = {row["id_municipio"]: row for row in rows}, dict.fromkeys(rows[0], "")
    municipalities = parse_csv((DATA_DIRECTORY / "municipalities.csv").read_bytes())
    municipalities = [geography.get(row["id_municipio"], empty_row) | row for row in municipalities]
    # IBGE's boundary mesh predates the immediate and intermediate regions, so those columns copy the region levels that
    # they replaced.
    replaced_levels = {"regiao_imediata": "microrregiao", "regiao_intermediaria": "mesorregiao"}
    aliases = {f"{field}_{new}": f"{field}_{old}" for new, old in replaced_levels.items() for field in ("id", "nome")}
    return [row | {alias: row[column] for alias, column in aliases.items()} for row in municipalities]


ALL_MUNICIPALITIES = _read_municipalities()
# Rows without a sampling weight are used only by the demo dataset.
MUNICIPALITIES = [row for row in ALL_MUNICIPALITIES if row["weight"]]
CNAES = parse_csv((DATA_DIRECTORY / "cnaes.csv").read_bytes())  # The CNAEs are in descending order of frequency.


def build_rfb_tables(municipalities: list[Row], cnaes: list[Row]) -> dict[str, bytes]:
    tables = tomllib.loads((DATA_DIRECTORY / "codes.toml").read_text("utf-8"))
    tables["cnaes"] |= {cnae["subclasse"]: cnae["descricao_subclasse"] for cnae in cnaes}
    for municipality in _exclude_new_municipalities(municipalities):
        name = unicodedata.normalize("NFKD", municipality["nome"]).encode("ascii", "ignore").decode().upper()
        tables["municipios"][municipality["id_municipio_rf"].zfill(4)] = name
    return {entity: b"".join(map(format_record, sorted(codes.items()))) for entity, codes in tables.items()}


def build_bd_tables(municipalities: list[Row], cnaes: list[Row]) -> dict[str, bytes]:
    tables = {
        "municipio": _iter_municipality_rows(municipalities),
        "cnae_2": iter([list(cnaes[0]), *(list(cnae.values()) for cnae in cnaes)]),
        "populacao": _iter_population_rows(municipalities),
        "pib": _iter_gdp_rows(municipalities),
        "censo_2022_municipio": _iter_census_rows(municipalities),
        "regiao_metropolitana_2017": _iter_metro_region_rows(municipalities),
        "vizinhanca_municipio": _iter_neighbor_rows(municipalities),
    }
    return {name: _to_gzipped_csv(rows) for name, rows in tables.items()} | generate_income_table(
        _exclude_new_municipalities(municipalities)
    )


def generate_income_table(municipalities: list[Row]) -> dict[str, bytes]:
    """Return the income file by table name, with values of about R$ 1,500 to 5,000 that rise with population."""
    rows: list[Sequence[object]] = [INCOME_TABLE.columns]
    for municipality in municipalities:
        code, population = municipality["id_municipio"], int(municipality["populacao"])
        rows.append((code, f"{600 + 160 * population**0.2 + crc32(code.encode()) % 90_000 / 100:.2f}"))
    return {INCOME_TABLE.name: _to_gzipped_csv(rows)}


def _to_gzipped_csv(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return gzip.compress(text.getvalue().encode(), mtime=0)


def _iter_municipality_rows(municipalities: list[Row]) -> Iterator[Sequence[object]]:
    copied_columns = [column for column in municipalities[0] if column.startswith(("id_", "nome", "sigla"))]
    yield *copied_columns, "nome_uf", "nome_regiao", "centroide"
    for municipality in municipalities:
        point = "POINT({} {})".format(*_read_seat_coordinates()[municipality["id_municipio"]])
        yield *(municipality[column] for column in copied_columns), *STATES[municipality["sigla_uf"]], point


def _iter_population_rows(municipalities: list[Row]) -> Iterator[Sequence[object]]:
    yield "ano", "sigla_uf", "id_municipio", "populacao"
    for year, percent in {2021: 99, 2022: 100, 2024: 103, 2025: 104}.items():
        for municipality in municipalities:
            has_estimate = municipality["id_municipio_rf"] or year == 2025
            population = int(municipality["populacao"]) * percent // 100 if has_estimate else ""
            yield year, municipality["sigla_uf"], municipality["id_municipio"], population
    yield 2025, "", "", 5900


def _iter_gdp_rows(municipalities: list[Row]) -> Iterator[Sequence[object]]:
    yield "id_municipio", "ano", "pib", "impostos_liquidos", "va"
    for year in (2019, 2020, 2021):
        for municipality in _exclude_new_municipalities(municipalities):
            value_added = int(municipality["populacao"]) * (year - 2000 + int(municipality["id_municipio"]) % 23) * 1000
            yield municipality["id_municipio"], year, value_added + value_added // 8, value_added // 8, value_added


def _iter_census_rows(municipalities: list[Row]) -> Iterator[Sequence[object]]:
    measures = "taxa_alfabetizacao", "idade_mediana", "razao_sexo", "indice_envelhecimento"
    yield "id_municipio", "sigla_uf", "domicilios", "populacao", "area", *measures
    for row in _exclude_new_municipalities(municipalities):
        population, variation = int(row["populacao"]), int(row["id_municipio"]) % 7
        values = (91 + variation) / 100, 33 + variation, 92.5 + variation, 48.25 + 5 * variation
        yield row["id_municipio"], row["sigla_uf"], population * 10 // 27, population, row["area"], *values


def _iter_metro_region_rows(municipalities: list[Row]) -> Iterator[Sequence[object]]:
    yield "nome_regiao_metropolitana", "tipo", "id_municipio", "sigla_uf", "geometria"
    for municipality in municipalities:
        if municipality["metro"]:
            x, y = _read_seat_coordinates()[municipality["id_municipio"]]
            polygon = f"POLYGON(({x} {y}, {x + 0.1:.2f} {y}, {x} {y + 0.1:.2f}, {x} {y}))"
            yield f"RM {municipality['metro']}", "RM", municipality["id_municipio"], municipality["sigla_uf"], polygon


def _iter_neighbor_rows(municipalities: list[Row]) -> Iterator[Sequence[object]]:
    yield "ano", "id_municipio_1", "id_municipio_2"
    ids = [row["id_municipio"] for row in municipalities]
    pairs = [
        (row["id_municipio"], neighbor_id)
        for row in municipalities
        for neighbor_id in row["borders"].split()
        if neighbor_id in ids
    ]
    first_id, distant_id = ids[0], _exclude_new_municipalities(municipalities)[-1]["id_municipio"]
    reversed_pairs = [(neighbor_id, municipality_id) for municipality_id, neighbor_id in pairs[::2]]
    yield from ((2019, *pair) for pair in [*pairs, (first_id, distant_id)])
    yield from ((2020, *pair) for pair in [*pairs, *reversed_pairs, pairs[0], (first_id, first_id)])


def _exclude_new_municipalities(municipalities: list[Row]) -> list[Row]:
    """Exclude Boa Esperança do Norte, which has no RFB code, census row or GDP row in BD's tables."""
    return [municipality for municipality in municipalities if municipality["id_municipio_rf"]]


@cache
def _read_seat_coordinates() -> dict[str, tuple[float, float]]:
    """Return the longitude and latitude of each municipality's seat, from the dbt seed that gold uses."""
    rows = parse_csv((get_package_data_path("transform") / "seeds" / "seed_sedes_municipios.csv").read_bytes())
    return {row["id_municipio"]: (float(row["longitude_sede"]), float(row["latitude_sede"])) for row in rows}
