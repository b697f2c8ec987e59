"""Load the lookup tables of a generated month, with the sampling weights of municipalities and activities."""

import gzip
from dataclasses import dataclass
from pathlib import Path
from zlib import crc32

import numpy as np

from rfb_assets.errors import RfbError
from rfb_assets.source_schemas import BD_TABLES, INCOME_TABLE
from rfb_assets.synthetic import builtin
from rfb_assets.synthetic.rng import FloatArray

RFB_MEMBER_SUFFIXES = {
    "cnaes": "CNAECSV",
    "municipios": "MUNICCSV",
    "naturezas": "NATJUCSV",
    "motivos": "MOTICSV",
    "paises": "PAISCSV",
    "qualificacoes": "QUALSCSV",
}
# These parameters are fitted to a real month: São Paulo has 9% of the rows, and there are 2.0 million (municipality,
# CNAE) pairs.
POPULATION_EXPONENT = 1.125
CNAE_EXPONENT = 2.18
CNAE_RANK_OFFSET = 20


@dataclass(frozen=True)
class LookupTables:
    """`municipalities` and `cnaes` are the codes present in both RFB and BD, in descending order of frequency."""

    rfb: dict[str, bytes]
    bd: dict[str, bytes]
    municipalities: list[str]
    ufs: list[str]
    municipality_weights: FloatArray
    cnaes: list[str]
    cnae_weights: FloatArray
    # A municipality-by-CNAE matrix. If None, all municipalities have the same CNAE distribution.
    market_weights: FloatArray | None = None


def load_lookups(directory: Path | None) -> LookupTables:
    """Read `rfb/*CSV` and `bd/<table>.csv.gz` in `directory`; None selects the built-in tables.

    The income table is always synthetic.
    """
    if directory is None:
        rfb = builtin.build_rfb_tables(builtin.MUNICIPALITIES, builtin.CNAES)
        bd = builtin.build_bd_tables(builtin.MUNICIPALITIES, builtin.CNAES)
        weights = {row["id_municipio"]: float(row["weight"]) for row in builtin.MUNICIPALITIES}
    else:
        rfb = {entity: _read_lookup_file(directory / "rfb" / name) for entity, name in RFB_MEMBER_SUFFIXES.items()}
        bd = {
            table: _read_lookup_file(directory / "bd" / f"{table}.csv.gz")
            for table in BD_TABLES
            if table != INCOME_TABLE.name
        }
        census = _parse_gzipped_csv(bd["censo_2022_municipio"])
        bd |= builtin.generate_income_table(census)
        weights = {row["id_municipio"]: float(row["populacao"]) ** POPULATION_EXPONENT for row in census}

    municipalities = [
        row for row in _parse_gzipped_csv(bd["municipio"]) if row["id_municipio_rf"] and row["id_municipio"] in weights
    ]
    municipalities.sort(key=lambda row: -weights[row["id_municipio"]])
    ranks = {cnae["subclasse"]: rank for rank, cnae in enumerate(builtin.CNAES)}
    cnaes = [cnae["subclasse"] for cnae in _parse_gzipped_csv(bd["cnae_2"])]
    cnaes.sort(key=lambda code: ranks.get(code, crc32(code.encode())))
    return LookupTables(
        rfb=rfb,
        bd=bd,
        municipalities=[row["id_municipio_rf"].zfill(4) for row in municipalities],
        ufs=[row["sigla_uf"] for row in municipalities],
        municipality_weights=np.array([weights[row["id_municipio"]] for row in municipalities]),
        cnaes=cnaes,
        cnae_weights=(np.arange(len(cnaes), dtype=np.float64) + CNAE_RANK_OFFSET) ** -CNAE_EXPONENT,
    )


def _read_lookup_file(path: Path) -> bytes:
    if not path.is_file():
        raise RfbError(f"{path} is missing. The lookup directory must contain rfb/*CSV and bd/<table>.csv.gz.")
    return path.read_bytes()


def _parse_gzipped_csv(table: bytes) -> list[builtin.Row]:
    return builtin.parse_csv(gzip.decompress(table))
