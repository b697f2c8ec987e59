"""The name index: a tantivy document for each legal or trade name, which points to a line of the lookup index.

A document has no stored text and no relevance score. Its one number is a rank followed by the line's address, so
sorting the names that contain some words by that number puts the closest first, in the same order in every build.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, groupby
from pathlib import Path
from string import ascii_uppercase, digits
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import tantivy
from tantivy import Occur, Query

from rfb_assets.errors import RfbError
from rfb_assets.indexes.block_store import LINES_PER_BLOCK, BlockStore
from rfb_assets.indexes.file_reader import CorruptIndexError
from rfb_assets.indexes.name_words import STOP_WORDS, normalize_lines
from rfb_assets.indexes.vocabulary import Vocabulary, write_vocabulary
from rfb_assets.storage.files import compute_sha256, flush_file, get_file_signature, list_files

WORDS_FIELD, KEY_FIELD = "w", "k"
ADDRESS_BITS = 28
# A rank's bits are, from the highest: a branch's legal name, the word count, a branch, and an inactive establishment.
BRANCH_LEGAL_NAME_RANK, WORD_RANK, MAX_RANKED_WORD_COUNT = 32, 4, 7
# Each shard is a separate index with one segment, so nothing is merged, and one is saved while the next is filled.
BATCHES_PER_SHARD = 260
WRITER_HEAP_BYTES = 10**9
MANIFEST_FILE = "manifest.json"
# The columns that `write_name_index` reads. Location terms are in lower case, so that no word of a name equals one.
NAME_COLUMNS_SQL = """
    cnpj_completo,
    concat(chr(10), ' ', replace(razao_social, chr(10), ' '), ' ') as legal_name,
    chr(10) || ' ' || replace(nullif(nome_fantasia, razao_social), chr(10), ' ') || ' ' as trade_name,
    concat('m', sk_municipio, ' u', regexp_extract(uf, '^[A-Z]+')) as location,
    if(eh_matriz, 0, 2) + if(eh_ativa, 0, 1) as status_rank"""

SCHEMA = (
    tantivy.SchemaBuilder()
    .add_text_field(WORDS_FIELD, tokenizer_name="whitespace", index_option="basic")
    .add_unsigned_field(KEY_FIELD, fast=True)
    .build()
)


class CorruptNameIndexError(CorruptIndexError):
    """A file of the name index, as opposed to the lookup index, is missing, truncated or modified."""


def get_location_terms(municipality_keys: Iterable[int] | None, states: Iterable[str]) -> list[str] | None:
    """Return the terms of `municipality_keys`, or else those of `states`. None means no location filter."""
    if municipality_keys is not None:
        return [f"m{key}" for key in municipality_keys]
    return [f"u{state}" for state in states] or None


class NameIndex:
    def __init__(self, directory: Path) -> None:
        try:
            _verify_files(directory)
            self.vocabulary = Vocabulary(directory)
            self._searchers = [_open_searcher(path) for path in sorted(directory.glob("shard-*"))]
        except (OSError, ValueError, EOFError) as error:
            if "Lockfile" in str(error):  # tantivy locks a file to open an index, even for reading.
                message = f"Expected write access to {directory}, got: {error}. Set RFB_PASTA_INDICE."
                raise RfbError(message) from error
            raise CorruptNameIndexError(error) from error
        self.name_count = sum(searcher.num_docs for searcher in self._searchers)

    def find_addresses(self, clauses: Iterable[Collection[str]], limit: int, *, stop_early: bool = False) -> list[int]:
        """Return the line addresses of the first `limit` names, by rank, that have a term of each of `clauses`.

        With `stop_early`, the remaining shards are skipped once `limit` names are found.
        """
        query = Query.boolean_query([(Occur.Must, _build_any_term_query(terms)) for terms in clauses])
        keys: list[int] = []
        for searcher in self._searchers:
            try:
                hits = searcher.search(query, limit, False, KEY_FIELD, order=tantivy.Order.Asc).hits
            except BaseException as error:
                # A Rust panic is a BaseException of a class that cannot be imported.
                if isinstance(error, ValueError) or type(error).__name__ == "PanicException":
                    raise CorruptNameIndexError(error) from error
                raise
            keys += [key for key, _ in hits]
            if stop_early and len(keys) >= limit:
                break
        return [key % 2**ADDRESS_BITS for key in sorted(keys)[:limit]]


def _build_any_term_query(terms: Collection[str]) -> Query:
    queries = [Query.term_query(SCHEMA, WORDS_FIELD, term, "basic") for term in terms]
    return queries[0] if len(queries) == 1 else Query.boolean_query([(Occur.Should, query) for query in queries])


def _open_searcher(directory: Path) -> tantivy.Searcher:
    index = tantivy.Index.open(str(directory))
    index.config_reader("manual")  # The default policy polls the directory from a thread.
    return index.searcher()


def _verify_files(directory: Path) -> None:
    """Raise unless every file has its recorded content. A file is hashed only if its size or mtime changed."""
    for name, (size, mtime_ns, expected_hash) in orjson.loads((directory / MANIFEST_FILE).read_bytes()).items():
        is_unchanged = get_file_signature(directory / name) == (size, mtime_ns)
        if not is_unchanged and (actual_hash := compute_sha256(directory / name)) != expected_hash:
            raise ValueError(f"{name}: expected SHA-256 {expected_hash}, got {actual_hash}")


def write_name_index(directory: Path, batches: Iterable[pa.RecordBatch], block_store: BlockStore) -> None:
    """Index `batches`, which have the columns of NAME_COLUMNS_SQL, in `directory`.

    They must be the same batches of rows as those from which `block_store` was written.
    """
    document_batches = enumerate(_prefetch_batches(_iter_documents(batches, block_store)))
    with ThreadPoolExecutor(1) as executor:
        commits = []
        for number, shard in groupby(document_batches, lambda item: item[0] // BATCHES_PER_SHARD):
            (shard_directory := directory / f"shard-{number:02}").mkdir()
            writer = tantivy.Index(SCHEMA, str(shard_directory)).writer(WRITER_HEAP_BYTES, num_threads=1)
            for document in chain.from_iterable(documents for _, documents in shard):
                writer.add_json(document)
            commits.append(executor.submit(_commit_shard, writer, shard_directory))
        results = [commit.result() for commit in commits]
    write_vocabulary(directory, [_tabulate_counts([]), *(counts for counts, _ in results)])
    entries = [*chain.from_iterable(files for _, files in results), *map(_flush_and_hash, directory.glob("*.npy"))]
    manifest = {path.relative_to(directory).as_posix(): entry for path, entry in entries}
    (directory / MANIFEST_FILE).write_bytes(orjson.dumps(manifest))
    flush_file(directory / MANIFEST_FILE)


def _prefetch_batches(batches: Iterator[list[str]]) -> Iterator[list[str]]:
    """Yield `batches`, while a thread computes the next one. `add_json` takes most of the calling thread's time."""
    with ThreadPoolExecutor(1) as executor:
        pending: Future[list[str]] = executor.submit(next, batches, [])
        while batch := pending.result():
            pending = executor.submit(next, batches, [])
            yield batch


type ManifestEntry = tuple[Path, tuple[int, int, str]]


def _commit_shard(writer: tantivy.IndexWriter, directory: Path) -> tuple[pa.Table, list[ManifestEntry]]:
    """Save the shard in `directory`, and return the frequencies of its words and the manifest entries of its files."""
    writer.commit()
    writer.wait_merging_threads()
    searcher = _open_searcher(directory)
    counts = [_tabulate_counts(searcher.terms_with_prefix(WORDS_FIELD, first)) for first in digits + ascii_uppercase]
    files = [path for path in list_files(directory) if not path.name.startswith(".")]
    return pa.concat_tables(counts), list(map(_flush_and_hash, files))


def _tabulate_counts(counts: Sequence[tuple[str, int]]) -> pa.Table:
    return pa.Table.from_struct_array(pa.array(counts, pa.struct({"word": pa.string(), "count": pa.int32()})))


def _flush_and_hash(path: Path) -> ManifestEntry:
    flush_file(path)
    status = path.stat()
    return path, (status.st_size, status.st_mtime_ns, compute_sha256(path))


def _iter_documents(batches: Iterable[pa.RecordBatch], block_store: BlockStore) -> Iterator[list[str]]:
    """Yield the JSON documents of each of `batches`."""
    first_address = 0
    for batch in filter(len, batches):
        addresses = first_address + np.arange(len(batch))
        expected, actual = batch["cnpj_completo"][-1].as_py(), block_store.get_line(int(addresses[-1])).split(b"\0")[0]
        if expected != actual.decode():
            raise CorruptIndexError(f"line {addresses[-1]}: expected CNPJ {expected}, got {actual.decode()}")
        ranks, has_trade_name = batch["status_rank"].to_numpy().astype(np.int64), batch["trade_name"].is_valid()
        trade_rows, trade_indexes = batch.filter(has_trade_name), pc.indices_nonzero(has_trade_name).to_numpy()
        yield _format_documents(batch, "legal_name", ranks + (ranks >= 2) * BRANCH_LEGAL_NAME_RANK, addresses) + (
            _format_documents(trade_rows, "trade_name", ranks[trade_indexes], addresses[trade_indexes])
        )
        first_address += len(batch) + -len(batch) % LINES_PER_BLOCK


def _format_documents(rows: pa.RecordBatch, name_column: str, ranks: Any, addresses: Any) -> list[str]:
    if not len(rows):
        return []
    text = normalize_lines(_concatenate_strings(rows[name_column]))
    words = pc.split_pattern(pc.split_pattern(pa.array([text], pa.string()), "\n").flatten()[1:], " ")
    is_indexed = pc.invert(pc.is_in(words.values, pa.array(["", *STOP_WORDS])))
    offsets = np.append(0, is_indexed.to_numpy(zero_copy_only=False).cumsum())[words.offsets.to_numpy()]
    names = pc.binary_join(pa.ListArray.from_arrays(offsets, words.values.filter(is_indexed)), " ")
    keys = (ranks + WORD_RANK * np.minimum(np.diff(offsets), MAX_RANKED_WORD_COUNT)) << ADDRESS_BITS | addresses
    parts = f'{{"{WORDS_FIELD}":"', names, " ", rows["location"], f'","{KEY_FIELD}":', pa.array(keys).cast(pa.string())
    return _concatenate_strings(pc.binary_join_element_wise(*parts, "}\n", "")).splitlines()


def _concatenate_strings(strings: pa.StringArray) -> str:
    return str(pc.binary_join(pa.ListArray.from_arrays([0, len(strings)], strings), "")[0].as_py())
