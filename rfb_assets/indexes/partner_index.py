"""A record's `qsa`, in the schema of minha-receita and BrasilAPI, from the lookup index or from the release.

The index has two block stores with one line per partner: the corporate partners of gold, and every partner. The second
is restricted like its source table.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import orjson

from rfb_assets.identifiers import BUCKET_COUNT, ROOT_LENGTH
from rfb_assets.indexes.block_store import BlockStore, write_blocks
from rfb_assets.indexes.file_reader import CorruptIndexError
from rfb_assets.queries.partners.source import OMITTED_NAME, PartnerGap, PartnerSource
from rfb_assets.settings import Settings
from rfb_assets.storage.catalog import Release
from rfb_assets.storage.paths import make_private
from rfb_assets.storage.restricted import PARTNER_BRIDGE, PARTNER_TABLE, find_restricted_tables

if TYPE_CHECKING:
    import pyarrow as pa

type Record = dict[str, Any]

LABELS_FILE = "partner_labels.json"
BATCH_ROW_COUNT = 2**15
# The block store's key has 12 characters, so the root is padded.
_FIELDS = (
    *("cnpj_raiz || '0000'", "tipo_socio", "nome_socio", "coalesce(cnpj_raiz_socio, cpf_socio)", "qualificacao_socio"),
    *("dat_entrada", "pais", "cpf_representante", "nome_representante", "qualificacao_representante", "faixa_etaria"),
)
PARTNER_SQL = f"replace(concat({', chr(0), '.join(_FIELDS)}), chr(10), ' ')"
AGE_BAND_LABELS = {
    "0": "Não se aplica",
    "1": "Entre 0 a 12 anos",
    "2": "Entre 13 a 20 anos",
    **{str(band): f"Entre {band - 1}1 a {band}0 anos" for band in range(3, 9)},
    "9": "Maiores de 80 anos",
}


@dataclass(frozen=True, slots=True)
class PartnerDecoder:
    """The labels of one release. The field names are the keys of LABELS_FILE."""

    roles: dict[str, str]
    countries: dict[str, str]
    gaps: dict[str, str]  # the gap of each company that has one of its own, by root
    gap: str | None = None  # the gap of every company

    @classmethod
    def from_source(cls, source: PartnerSource) -> Self:
        def fetch_labels(name: str) -> dict[str, str]:
            query = t"select codigo, descricao from codigos_rfb where lista = {name} and descricao is not null"
            return dict(source.session.execute(query).fetchall()) if source.is_loaded else {}

        gaps = dict.fromkeys(source.get_unreadable_roots(), PartnerGap.UNREADABLE.value)
        return cls(fetch_labels("qualificacoes"), fetch_labels("paises"), gaps, source.gap)

    def annotate_record(self, record: Record, lines: Iterable[bytes]) -> Record:
        """Set `qsa` of `record` from `lines`. Clients require a list, so `aviso_qsa` says if it may be incomplete."""
        record["qsa"] = [self._decode_partner(line) for line in sorted(lines)]
        record["aviso_qsa"] = self.gap or self.gaps.get(record["cnpj"][:ROOT_LENGTH])
        return record

    def _decode_partner(self, line: bytes) -> Record:
        # fmt: off
        (
            _, partner_type, name, document, role, entry_date, country,
            representative_cpf, representative_name, representative_role, age_band,
        ) = line.decode().split("\0")
        # fmt: on
        return {
            "identificador_de_socio": int(partner_type or 0),
            "nome_socio": name or OMITTED_NAME,
            "cnpj_cpf_do_socio": document,
            "codigo_qualificacao_socio": int(role or 0),
            "qualificacao_socio": self.roles.get(role, ""),
            "data_entrada_sociedade": entry_date or None,
            "codigo_pais": int(country) if country else None,
            "pais": self.countries.get(country),
            "cpf_representante_legal": representative_cpf or "***000000**",
            "nome_representante_legal": representative_name,
            "codigo_qualificacao_representante_legal": int(representative_role or 0),
            "qualificacao_representante_legal": self.roles.get(representative_role or "00", ""),
            "codigo_faixa_etaria": int(age_band or 0),
            "faixa_etaria": AGE_BAND_LABELS.get(age_band, ""),
        }


class PartnerIndex:
    """The partners in the lookup index `directory` of `release` that a server with `settings` may serve."""

    def __init__(self, directory: Path, release: Release, settings: Settings) -> None:
        try:
            self._decoder = PartnerDecoder(**orjson.loads((directory / LABELS_FILE).read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise CorruptIndexError(error) from error
        self._block_store: BlockStore | None = None
        if self._decoder.gap == PartnerGap.NOT_LOADED:
            return
        if not settings.rfb_api_publica and find_restricted_tables(settings.data_paths, release):
            self._block_store, self._decoder = BlockStore(directory / PARTNER_TABLE), replace(self._decoder, gap=None)
        else:
            self._block_store = BlockStore(directory / PARTNER_BRIDGE)

    def annotate_record(self, record: Record) -> Record:
        lines = self._block_store.iter_by_prefix(record["cnpj"][:ROOT_LENGTH]) if self._block_store else ()
        return self._decoder.annotate_record(record, lines)


def annotate_records(source: PartnerSource, records: list[Record]) -> list[Record]:
    """Set `qsa` of `records` from the tables of `source`, for a server that has no index yet."""
    lines_by_root, decoder = defaultdict[str, list[bytes]](list), PartnerDecoder.from_source(source)
    if source.is_loaded:
        partners = source.select_by_roots({record["cnpj"][:ROOT_LENGTH] for record in records})
        for line in source.session.fetch_values(t"select {PARTNER_SQL:sql} from ({partners})"):
            lines_by_root[line[:ROOT_LENGTH]].append(line.encode())
    return [decoder.annotate_record(record, lines_by_root[record["cnpj"][:ROOT_LENGTH]]) for record in records]


def write_partner_index(source: PartnerSource, directory: Path) -> None:
    """Write both block stores, whatever this process may serve, because other servers may share `directory`."""
    public_source, session = replace(source, restricted_tables={}), source.session
    (directory / LABELS_FILE).write_bytes(orjson.dumps(PartnerDecoder.from_source(public_source)))
    if not source.is_loaded:
        return
    (directory / PARTNER_BRIDGE).mkdir()
    write_blocks(directory / PARTNER_BRIDGE, [_read_lines(public_source)])
    if tables := find_restricted_tables(session.gold.data_paths, session.release):
        make_private(directory / PARTNER_TABLE)
        restricted_source = replace(source, restricted_tables=tables)
        write_blocks(
            directory / PARTNER_TABLE, (_read_lines(restricted_source, bucket) for bucket in range(BUCKET_COUNT))
        )


def _read_lines(source: PartnerSource, *buckets: int) -> Iterator[pa.StringArray]:
    query = f"select chr(10) || {PARTNER_SQL} from {source.get_relation(buckets)} where cnpj_raiz is not null"
    return (batch.column(0) for batch in source.session.connection.sql(query).to_arrow_reader(BATCH_ROW_COUNT))
