"""Measure the accuracy of `match` on real names.

REFERENCE has typed_vs_registry.csv.gz, with names as Procon clerks typed them beside RFB's, and
entities_with_town.csv.gz. Companies are split by root: the thresholds were tuned on one half, and the other is held
out. DATA_DIRECTORY is any released data directory, which only supplies the session.

    python -m bench.match DATA_DIRECTORY REFERENCE [--generated 1000000]
"""

import argparse
import csv
import gzip
import random
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rfb_assets.indexes.name_index import get_location_terms
from rfb_assets.queries.cnpj import LookupStatus
from rfb_assets.queries.engine import QueryEngine
from rfb_assets.queries.market.text_normalization import normalize_text
from rfb_assets.queries.names.finder import NameSource
from rfb_assets.queries.names.matcher import match_name
from rfb_assets.queries.names.sources import create_temporary_source
from rfb_assets.queries.session import QuerySession
from rfb_assets.settings import Settings
from rfb_assets.synthetic.lookups import load_lookups
from rfb_assets.synthetic.population import Population
from rfb_assets.synthetic.render import RecordRenderer

HARD_DIFFERENCES = ("legal_form", "words_differ")
FULL_SIZE = 73_000_000


class ReferenceEstablishment(NamedTuple):
    cnpj_completo: str
    razao_social: str
    nome_fantasia: str | None
    sk_municipio: int


class UserEnteredName(NamedTuple):
    text: str
    root: str
    municipality_key: int


class Accuracy(NamedTuple):
    correct_share: float
    incorrect_share: float
    absent_companies: float  # the share of absent companies that get `encontrado`, each averaged over its typed names
    absent_names: float  # the same share over typed names, in which a company with many complaints counts many times


def is_held_out(root: str) -> bool:
    return zlib.crc32(root.encode()) % 2 == 1


def read_reference(directory: Path, *, held_out: bool) -> tuple[list[ReferenceEstablishment], list[UserEnteredName]]:
    """Return every establishment, and the `held_out` split's entered names that differ from RFB's in form or words.

    A company's municipality comes from entities_with_town, or else from a random row of that file.
    """

    def read_rows(name: str) -> list[dict[str, str]]:
        with gzip.open(directory / f"{name}.csv.gz", "rt", encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    establishments = {
        row["cnpj"]: ReferenceEstablishment(
            row["cnpj"],
            row["name"],
            row["trade_name"] or None,
            zlib.crc32(normalize_text(f"{row['town']} {row['uf']}").encode()) // 2 + 1,
        )
        for row in read_rows("entities_with_town")
    }
    keys, names = [row.sk_municipio for row in establishments.values()], []
    for row in read_rows("typed_vs_registry"):
        cnpj = row["cnpj"]
        key = establishments[cnpj].sk_municipio if cnpj in establishments else random.Random(cnpj).choice(keys)
        trade_name = row["rfb_nome_fantasia"] or None
        establishments[cnpj] = ReferenceEstablishment(cnpj, row["rfb_razao_social"], trade_name, key)
        if row["difference"] in HARD_DIFFERENCES and is_held_out(cnpj[:8]) == held_out:
            names.append(UserEnteredName(row["typed_name"], cnpj[:8], key))
    return list(establishments.values()), names


def generate_establishments(count: int, municipality_keys: Sequence[int]) -> list[ReferenceEstablishment]:
    """Return `count` companies with the names of a full-size month. Their roots start with a letter."""
    population = Population(0, load_lookups(None), [date(2026, 9, 12)], FULL_SIZE, reserved_count=1)
    lines = RecordRenderer(population).render_companies(population.get_companies(np.arange(count))).to_pylist()
    keys = random.Random(0).choices(municipality_keys, k=count)
    return [
        ReferenceEstablishment(f"G{number:07}000100", line.decode("latin-1").split('";"')[1], None, key)
        for number, (line, key) in enumerate(zip(lines, keys, strict=True))
    ]


def index_establishments(session: QuerySession, establishments: Sequence[ReferenceEstablishment]) -> NameSource:
    columns = dict(zip(ReferenceEstablishment._fields, zip(*establishments, strict=True), strict=True))
    session.connection.register("named", pa.table(columns))
    template = f"select * exclude ({', '.join(columns)}, eh_matriz) from estabelecimentos limit 1"
    return create_temporary_source(
        session, f"(select *, substr(cnpj_completo, 9, 4) = '0001' as eh_matriz from named, ({template}))"
    )


def match_roots(source: NameSource, names: Iterable[UserEnteredName], *, with_municipalities: bool) -> list[str | None]:
    """Return the root that each of `names` is matched to, or None unless the result is `encontrado`."""
    outcomes = (
        match_name(source, name.text, get_location_terms([name.municipality_key] if with_municipalities else None, []))
        for name in names
    )
    return [
        outcome.candidates[0].fields["cnpj_completo"][:8] if outcome.status is LookupStatus.FOUND else None
        for outcome in outcomes
    ]


def measure_accuracy(
    session: QuerySession,
    establishments: Sequence[ReferenceEstablishment],
    names: Sequence[UserEnteredName],
    municipality_options: Sequence[bool] = (False,),
) -> Iterator[Accuracy]:
    """Yield an accuracy for each of `municipality_options`. Absent shares use a registry without `names`' roots."""
    name_counts = Counter(name.root for name in names)
    complete_source = index_establishments(session, establishments)
    reduced_source = index_establishments(
        session, [row for row in establishments if row.cnpj_completo[:8] not in name_counts]
    )
    for with_municipalities in municipality_options:
        matched = list(
            zip(names, match_roots(complete_source, names, with_municipalities=with_municipalities), strict=True)
        )
        false_matches = list(
            compress(names, match_roots(reduced_source, names, with_municipalities=with_municipalities))
        )
        yield Accuracy(
            correct_share=sum(root == name.root for name, root in matched) / len(names),
            incorrect_share=sum(root not in (None, name.root) for name, root in matched) / len(names),
            absent_companies=sum(1 / name_counts[name.root] for name in false_matches) / len(name_counts),
            absent_names=len(false_matches) / len(names),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_directory")
    parser.add_argument("reference", type=Path)
    parser.add_argument("--generated", type=int, default=1_000_000, help="The number of generated companies to add.")
    parser.add_argument("--tuning-half", action="store_true", help="Measure the tuning half, not the held-out one.")
    arguments = parser.parse_args()
    real, names = read_reference(arguments.reference, held_out=not arguments.tuning_half)
    generated = generate_establishments(arguments.generated, [row.sk_municipio for row in real])
    print(f"{len(names):,} typed names.\n")
    print("| Establishments | Municipality given | Right | Wrong | Absent companies found | Their names found |")
    print("|---" * 6 + "|")
    with QueryEngine(Settings.load(raiz_dados=arguments.data_directory)).open_session() as session:
        for establishments in real, real + generated:
            results = measure_accuracy(session, establishments, names, (False, True))
            for label, accuracy in zip(("no", "yes"), results, strict=True):
                print(
                    f"| {len(establishments):,} | {label} | {' | '.join(map('{:.2%}'.format, accuracy))} |", flush=True
                )


if __name__ == "__main__":
    main()
