"""Scan a table for PII before it is released, and mask a sample before it is shown.

The scan does not know which columns were masked: it checks all text, with its own patterns and with `masked`.
A connection passed to this module needs the `masked` macro.
"""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from rfb_assets.identifiers import is_valid_cpf
from rfb_assets.storage.duckdb_sql import build_parquet_scan, connect_duckdb, quote_identifier
from rfb_assets.storage.macros import read_shared_macros

SAMPLE_ROW_COUNT = 20
MAX_PENDING_ROW_GROUPS = 32
_CONTACT_COLUMN = re.compile(
    r"mail|(^|_|tele)(fone|phone)|fax|ddd|celular|contato|whats|cpf|(^|_)tel(\d|_|$)"
    r"|(nome|documento)_(socio|representante)",
    re.IGNORECASE,
)
_STREET_COLUMN = re.compile(r"logradouro|complemento|endereco|\bnumero\b", re.IGNORECASE)

_NON_TEXT_TYPE = re.compile(r"BOOLEAN|U?[A-Z]*INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\)|DATE|TIME[A-Z_ ]*")
_MIN_DIGIT_COUNT = 9
_PII_PATTERNS = {
    "CPF": re.compile(r"(?<!\d)\d{11}(?!\d)|\d{3}\.\d{3}\.\d{3}-\d\d", re.ASCII),
    "e-mail": re.compile(r"\w@[\w-]+\.\w", re.ASCII),
    "phone": re.compile(r"(?<!\d)(\([1-9]{2}\) ?9?|[1-9]{2}[ -]9)\d{4}[ -]?\d{4}(?!\d)", re.ASCII),
}
_PUNCTUATED_NUMBER = re.compile(r"[0-9](?:[ .,/_-]*[0-9])*")
_ANY_NUMBER = re.compile(r"[0-9](?:[^0-9*]{0,3}[0-9]){10,}")
_PARTIAL_CPF = re.compile(r"(?<!\d)\d{9,11}(?!\d)", re.ASCII)
_CPF_GROUPS = re.compile(r"0*\d{3}\D*\d{3}\D*\d{3}\D*\d\d")
_STREET_TYPE = r"^(RUA|AVENIDA|TRAVESSA|ALAMEDA|ESTRADA|RODOVIA) "
_NAME_COLUMNS = ("razao_social", "nome_fantasia")
# These columns are not scanned, because staging excludes a row whose key has the wrong length.
_KEY_COLUMNS = ("cnpj_completo", "cnpj_raiz", "cnpj_raiz_socio")
_LEGAL_ENTITY_NATURES = [code for code in range(1000, 6000) if code != 2135 and code // 1000 != 4]


@dataclass(frozen=True)
class PiiFinding:
    """The location and type of PII, never its value. The field names are the columns of the stored sample."""

    coluna: str
    achado: str
    cnpj_completo: str | None = None
    bloqueia: bool = True


@dataclass
class PiiScanResult:
    finding_count: int = 0
    is_blocking: bool = False
    sample: list[dict[str, object]] = field(default_factory=list)


def scan_for_pii(
    connection: DuckDBPyConnection, files: list[Path], *, is_registry: bool = False, has_private_lineage: bool = False
) -> PiiScanResult:
    """Scan the Parquet `files` of a table. If any finding is blocking, only blocking findings are reported.

    `has_private_lineage` means that the table's SQL reads an address or a contact that the registry has not masked.
    """
    result = PiiScanResult()
    for finding in _find_pii(connection, files, is_registry, has_private_lineage):
        if finding.bloqueia > result.is_blocking:
            # Discard the warnings, so that they do not displace blocking findings from the sample.
            result = PiiScanResult(is_blocking=True)
        if finding.bloqueia == result.is_blocking:
            result.finding_count += 1
            if result.finding_count <= SAMPLE_ROW_COUNT:
                result.sample.append(asdict(finding))
    return result


def _find_pii(
    connection: DuckDBPyConnection, files: list[Path], is_registry: bool, has_private_lineage: bool
) -> Iterator[PiiFinding]:
    table = connection.sql(f"from {build_parquet_scan(*files)}")
    if has_private_lineage:
        yield PiiFinding("*", "an address or contact that does not come from estabelecimentos, or a partner's name")
    yield from (
        PiiFinding(name, "a column named as a contact or a CPF")
        for name in table.columns
        if _CONTACT_COLUMN.search(name)
    )
    types = dict(zip(table.columns, map(str, table.types), strict=True))
    text_columns = [
        name
        for name, data_type in types.items()
        if not _NON_TEXT_TYPE.fullmatch(data_type) and name not in _KEY_COLUMNS
    ]
    with ThreadPoolExecutor(int(connection.sql("select current_setting('threads')").fetchall()[0][0])) as pool:
        for path in files:
            metadata = pq.read_metadata(path)
            scan_row_group = partial(_scan_row_group, connection, path, metadata, text_columns, is_registry)
            for findings in pool.map(scan_row_group, range(metadata.num_row_groups), buffersize=MAX_PENDING_ROW_GROUPS):
                yield from findings


def _scan_row_group(
    connection: DuckDBPyConnection,
    path: Path,
    metadata: pq.FileMetaData,
    text_columns: list[str],
    is_registry: bool,
    row_group_index: int,
) -> list[PiiFinding]:
    # Dictionary-encoded columns are read as dictionaries, so that each distinct value is scanned once.
    chunks = map(metadata.row_group(row_group_index).column, range(metadata.num_columns))
    dictionary_columns = {chunk.path_in_schema for chunk in chunks if chunk.has_dictionary_page} & set(text_columns)
    with pq.ParquetFile(path, metadata=metadata, read_dictionary=dictionary_columns, memory_map=True) as file:
        columns = text_columns + (["sk_natureza_juridica", "opcao_mei"] if is_registry else [])
        row_group = file.read_row_group(row_group_index, columns, use_threads=False)
        home_rows = _find_home_addresses(row_group) if is_registry else ()
        findings = [(row, "logradouro", "a street that may be a home", True) for row in home_rows]
        may_be_person = ~np.isin(row_group["sk_natureza_juridica"] if is_registry else [], _LEGAL_ENTITY_NATURES)
        for name in text_columns:
            if len(rows := _find_candidate_rows(name, column := _to_text(row_group[name].combine_chunks()))):
                values = column.take(rows).to_pylist()
                for row, text, is_unmasked in zip(
                    rows, values, _detect_unmasked_values(connection, values), strict=True
                ):
                    if is_registry and name in _NAME_COLUMNS and may_be_person[row] and _PARTIAL_CPF.search(text):
                        findings.append((row, name, "perhaps a CPF, in a person's name", True))
                    elif pii_type := _find_high_confidence_pii(text) or (
                        "text that masked() would hide" if is_unmasked else None
                    ):
                        findings.append((row, name, pii_type, True))
                    elif pii_type := _find_possible_pii(text):
                        findings.append((row, name, pii_type, False))
        keys = (
            file.read_row_group(row_group_index, _KEY_COLUMNS[:1]).column(0)
            if findings and _KEY_COLUMNS[0] in file.schema.names
            else None
        )
    return [
        PiiFinding(name, pii_type, keys and str(keys[row]), is_blocking)
        for row, name, pii_type, is_blocking in findings
    ]


def _detect_unmasked_values(connection: DuckDBPyConnection, values: list[str]) -> list[bool]:
    with connection.cursor() as cursor:
        return list(cursor.execute("select [masked(t) <> trim(t, ' ') for t in ?]", [values]).fetchall()[0][0])


def _find_home_addresses(registry: pa.Table) -> npt.NDArray[np.intp]:
    """Return the indexes of the rows of `registry` that show a street that may be a home address."""
    street_masks = [registry[name].is_valid() for name in ("tipo_logradouro", "logradouro", "numero", "complemento")]
    may_be_mei = np.asarray(registry["opcao_mei"].fill_null(True), bool)
    is_private = ~np.isin(registry["sk_natureza_juridica"], _LEGAL_ENTITY_NATURES) | may_be_mei
    street_masks.append(pc.match_substring_regex(registry["bairro"].cast(pa.string()), _STREET_TYPE).fill_null(False))
    return np.flatnonzero(np.any(street_masks, axis=0) & is_private)


def _to_text(column: pa.Array) -> pa.Array:
    if (column.dictionary if pa.types.is_dictionary(column.type) else column).type == pa.string():
        return column
    return pa.array([None if value is None else str(value) for value in column.to_pylist()], pa.string())


def _find_candidate_rows(column_name: str, column: pa.Array) -> npt.NDArray[np.intp]:
    """Return the indexes of the rows with an @ or many digits. Counting bytes is several times faster than a regex."""
    if pa.types.is_dictionary(column.type):
        indexes = _find_candidate_rows(column_name, column.dictionary)
        return np.flatnonzero(np.isin(column.indices.fill_null(-1), indexes)) if len(indexes) else indexes
    offsets = np.frombuffer(column.buffers()[1], np.int32, len(column) + 1)
    text = np.frombuffer(column.buffers()[2] or b"", np.uint8, offsets[-1])
    lengths = np.diff(offsets)
    rows = np.searchsorted(offsets, _find_at_signs(text), "right") - 1
    if lengths.max(initial=0) >= _MIN_DIGIT_COUNT:
        non_empty_rows = np.flatnonzero(lengths)
        digits = np.add.reduceat(text - np.uint8(ord("0")) < 10, offsets[non_empty_rows], dtype=np.int32)
        numeric_rows, digits = non_empty_rows[digits >= _MIN_DIGIT_COUNT], digits[digits >= _MIN_DIGIT_COUNT]
        lengths = lengths[numeric_rows]
        is_cnpj = (lengths == 14) & (digits == 14)
        is_cnae_list = column_name.startswith("cnae") & (lengths % 8 == 7) & (digits == lengths - lengths // 8)
        rows = np.concatenate([rows, numeric_rows[~is_cnpj & ~is_cnae_list]])
    return np.unique(rows)


def _find_at_signs(text: npt.NDArray[np.uint8]) -> npt.NDArray[np.intp]:
    """Return the offsets in `text` of each @ or spelled-out @. Each search starts from the rarest character."""
    matches, lower = [], text | np.uint8(0x20)
    for spelling, rarest_index in (("@", 0), ("(at)", 0), ("[at]", 0), ("arroba", 4)):
        expected_bytes = [ord(character) | 0x20 for character in spelling]
        starts = np.flatnonzero(lower == expected_bytes[rarest_index]) - rarest_index
        for offset, byte in enumerate(expected_bytes):
            starts = starts[lower.take(starts + offset, mode="clip") == byte]
        matches.append(starts[starts >= 0])
    return np.concatenate(matches)


def _find_high_confidence_pii(text: str) -> str | None:
    for number in _PUNCTUATED_NUMBER.findall(text):
        for first, last in combinations_with_replacement(re.finditer("[0-9]+", number), 2):
            candidate = number[first.start() : last.end()]
            is_list = "," in candidate and not _CPF_GROUPS.fullmatch(candidate)
            if len(digits := re.sub("[^0-9]", "", candidate)) == 11 and not is_list and is_valid_cpf(digits):
                return "CPF"
    return next((pii_type for pii_type, pattern in _PII_PATTERNS.items() if pattern.search(text)), None)


def _find_possible_pii(text: str) -> str | None:
    """Return the type of possible PII in `text`. This is a warning: 1% of all numbers have valid CPF check digits."""
    for number in _ANY_NUMBER.findall(text):
        digits = re.sub("[^0-9]", "", number)
        if any(is_valid_cpf(digits[start : start + 11]) for start in range(len(digits) - 10)):
            return "perhaps a CPF, among letters or other digits"
    return "perhaps an e-mail" if re.search(r"\w@\w", text) else None


def select_masked_sample(connection: DuckDBPyConnection, query: str) -> DuckDBPyRelation:
    """Return a masked sample of `query`, which may select raw columns. Columns that start with `_` are dropped."""
    rows = connection.sql(f"from ({query}\n) order by all limit {SAMPLE_ROW_COUNT}")
    columns = zip(rows.columns, map(str, rows.types), strict=True)
    return rows.select(
        ", ".join(_build_masked_column(name, data_type) for name, data_type in columns if not name.startswith("_"))
        or "1"
    )


def mask_message(message: str) -> str:
    """Mask the PII in `message`, because an error message may quote the offending value."""
    with connect_duckdb() as connection:
        connection.execute(read_shared_macros())
        masked = connection.execute("select masked(line) from unnest(?) as t (line)", [message.splitlines() or [""]])
        return "\n".join(line or "" for (line,) in masked.fetchall()).strip()


def _build_masked_column(column: str, data_type: str) -> str:
    name = quote_identifier(column)
    if _CONTACT_COLUMN.search(column) or _STREET_COLUMN.search(column):
        return f"'***' as {name}"
    if _NON_TEXT_TYPE.fullmatch(data_type):
        return name
    is_cnpj = f"regexp_full_match({name}::varchar, '[0-9A-Z]{{14}}')" if "cnpj" in column else "false"
    return f"if({is_cnpj}, {name}::varchar, masked({name}::varchar)) as {name}"
