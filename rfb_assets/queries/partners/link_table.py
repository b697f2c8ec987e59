"""The links between companies in memory, searchable by either root. A scan of the bridge for each level is too slow."""

from collections.abc import Collection
from typing import Literal

import numpy as np
import pyarrow as pa

from rfb_assets.identifiers import ROOT_LENGTH
from rfb_assets.queries.session import QuerySession, Row
from rfb_assets.storage.restricted import PARTNER_BRIDGE

LINK_COLUMNS = "cnpj_raiz, cnpj_raiz_socio, qualificacao_socio, dat_entrada"
ROOT_TYPE = f"S{ROOT_LENGTH}"


class LinkTable:
    def __init__(self, session: QuerySession) -> None:
        query = f"select {LINK_COLUMNS} from {session.database.get_relation(PARTNER_BRIDGE)} order by all"
        self._table = session.stream_batches(query, 100_000).read_all().combine_chunks()
        self._indexes = {}
        for column in ("cnpj_raiz", "cnpj_raiz_socio"):
            values = self._table[column].combine_chunks().cast(pa.binary(ROOT_LENGTH))
            roots = np.frombuffer(values.buffers()[1] or b"", ROOT_TYPE, len(values))
            order = roots.argsort(stable=True).astype(np.int32)
            self._indexes[column] = roots[order], order

    def find_links(
        self, column: Literal["cnpj_raiz", "cnpj_raiz_socio"], roots: Collection[str], limit: int
    ) -> list[Row]:
        """Return at most `limit` links whose `column` is in `roots`, sorted by that column and then by the other."""
        (sorted_roots, order), keys = self._indexes[column], np.array(sorted(roots), ROOT_TYPE)
        spans = zip(sorted_roots.searchsorted(keys), sorted_roots.searchsorted(keys, "right"), strict=True)
        indexes = np.concatenate([order[:0], *(order[start:stop] for start, stop in spans)])
        return list(self._table.take(indexes[:limit]).to_pylist())
