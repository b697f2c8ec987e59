"""Parse each entry of a user's list as a CNPJ, a root or an invalid value."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum

from rfb_assets.identifiers import CNPJ_LENGTH, CNPJ_PATTERN, CPF_LENGTH, ROOT_LENGTH, is_valid_cnpj, is_valid_cpf
from rfb_assets.queries.cells import ListColumn

# Spreadsheets store a number as text with '0123 or ="0123". Word processors add Unicode spaces and dashes.
WRAPPING_PATTERN = re.compile(r"""^=(?=")|["'\s\u200b-\u200f\u202a-\u202e\ufeff]""")
PUNCTUATION_PATTERN = re.compile(r"[-./\u2010-\u2015]")
SCIENTIFIC_PATTERN = re.compile(r"([0-9])(?:[.,]([0-9]+)E\+?|E\+)([0-9]{1,3})")
INTEGRAL_DECIMAL_PATTERN = re.compile(r"([0-9]+)[.,]00?")
THOUSANDS_PATTERN = re.compile(r"[0-9]{1,3}(,[0-9]{3}){2,}")
PUNCTUATED_CPF_PATTERN = re.compile(r"[0-9]{3}\.[0-9]{3}\.[0-9]{3}-[0-9]{2}")
ROOT_PATTERN = re.compile(r"[0-9A-Z]{2}\.?[0-9A-Z]{3}\.?[0-9A-Z]{3}|[0-9]{1,7}|[0-9]\.[0-9]{3}\.[0-9]{3}")
PLACEHOLDER_ROOT_PATTERN = re.compile(r"""['="]*(([0-9])\2*|[A-Za-z ]+)"?""")
CNPJ_SUFFIX_PATTERN = re.compile(r"/[0-9]{4}-?[0-9]{2}$")
WRONG_CHECK_DIGITS_NOTE = "The check digits are wrong."
ROUNDED_NOTE = "A spreadsheet rounded this number. Copy it again from its source, into a column formatted as text."
CPF_NOTE = "This is a CPF. The registry has companies alone."
ZEROS_RESTORED_NOTE = "Leading zeros were restored."
MALFORMED_NOTE = "Neither a valid CNPJ (14 characters) nor a root (8)."
EMPTY_CELL_NOTE = "The cell is empty."
PLACEHOLDER_NOTE = "A placeholder, not a CNPJ. If it is a root, write it with its dots, as in 00.000.000."
SHORT_NUMBER_NOTE = "A short number among full CNPJs. If it is a root, write all 8 digits."
CPF_OR_CNPJ_NOTE = "This is a valid CPF, and also a CNPJ that lost its zeros. If it is a CNPJ, write all 14 digits."


class LookupStatus(StrEnum):
    FOUND = "encontrado"
    NOT_FOUND = "nao_encontrado"
    REMOVED = "removido"
    UNCHANGED = "sem_mudanca"  # only in `changes`, which does not scan the registry
    UNREADABLE = "ilegivel"
    INVALID = "invalido"
    ROUNDED = "corrompido"
    AMBIGUOUS = "ambiguo"


@dataclass(frozen=True)
class ListEntry:
    """A parsed entry. Both `cnpj` and `root` are set if `text` could be a root or a CNPJ without leading zeros."""

    line: int
    text: str
    cnpj: str | None = None
    root: str | None = None
    problem: LookupStatus | None = None
    note: str | None = None
    sheet: str | None = None


class SkipReason(StrEnum):
    TITLE = "titulo"
    TOTAL = "total"
    REPEATED_HEADER = "cabecalho_repetido"
    MARKUP = "marcacao"
    SHEET = "planilha_sem_lista"


@dataclass(frozen=True)
class SkippedLine:
    """A non-blank line that is not a row of the list. For `SkipReason.SHEET`, it represents the whole sheet."""

    sheet: str | None
    line: int
    reason: SkipReason
    text: str


@dataclass(frozen=True)
class CnpjList:
    entries: list[ListEntry]
    origin: str = ""  # the entries' location in the file, which is shown to the user
    columns: dict[str, ListColumn] = field(default_factory=dict)  # the file's columns, with one cell per entry
    skipped_lines: list[SkippedLine] = field(default_factory=list)

    @classmethod
    def from_values(cls, cnpjs: CnpjList | Iterable[str]) -> CnpjList:
        if isinstance(cnpjs, CnpjList):
            return cnpjs
        entries = [parse_entry(text, line) for line, text in enumerate(cnpjs, 1)]
        return cls(reject_placeholders(entries, expects_roots=len(entries) == 1))


def reject_placeholders(entries: list[ListEntry], *, expects_roots: bool) -> list[ListEntry]:
    """Mark as invalid a root that is a repeated digit or a word, such as 00000000 or PENDENTE.

    00000000 is also the root of Banco do Brasil, so it stays valid if `expects_roots` or if the list is mainly roots.
    """
    is_suspect = [bool(entry.root and PLACEHOLDER_ROOT_PATTERN.fullmatch(entry.text)) for entry in entries]
    if expects_roots or not any(is_suspect):
        return entries
    regular_entries = [entry for entry, suspect in zip(entries, is_suspect, strict=True) if not suspect]
    root_count = sum(bool(entry.root and not entry.cnpj) for entry in regular_entries)
    if root_count > sum(bool(entry.cnpj) for entry in regular_entries):
        return entries
    return [
        replace(entry, cnpj=None, root=None, problem=LookupStatus.INVALID, note=PLACEHOLDER_NOTE) if suspect else entry
        for entry, suspect in zip(entries, is_suspect, strict=True)
    ]


def parse_entry(text: str, line: int = 0, sheet: str | None = None) -> ListEntry:
    cleaned = WRAPPING_PATTERN.sub("", text).upper()
    if scientific := SCIENTIFIC_PATTERN.fullmatch(cleaned):
        if not (cleaned := _expand_scientific_notation(*scientific.groups(""))):
            return ListEntry(line, text, problem=LookupStatus.ROUNDED, note=ROUNDED_NOTE, sheet=sheet)
    elif integral := INTEGRAL_DECIMAL_PATTERN.fullmatch(cleaned):
        cleaned = integral[1]
    elif THOUSANDS_PATTERN.fullmatch(cleaned):
        cleaned = cleaned.replace(",", "")
    unpunctuated = PUNCTUATION_PATTERN.sub("", cleaned)
    if unpunctuated and not unpunctuated.strip("0") and len(unpunctuated) != ROOT_LENGTH:
        return ListEntry(line, text, problem=LookupStatus.INVALID, note=PLACEHOLDER_NOTE, sheet=sheet)
    # Some government systems pad the root to nine digits.
    unpunctuated = unpunctuated[:-CNPJ_LENGTH].lstrip("0") + unpunctuated[-CNPJ_LENGTH:]
    root = unpunctuated.zfill(ROOT_LENGTH) if ROOT_PATTERN.fullmatch(cleaned) else None
    may_have_lost_zeros = (
        cleaned.isdigit() and cleaned[0] != "0" if len(unpunctuated) <= ROOT_LENGTH else unpunctuated.isdigit()
    )
    padded = (
        unpunctuated.zfill(CNPJ_LENGTH)
        if may_have_lost_zeros and not PUNCTUATED_CPF_PATTERN.fullmatch(cleaned)
        else unpunctuated
    )
    cnpj = padded if is_valid_cnpj(padded) else None
    # A CPF may have lost up to two leading zeros. A shorter number is parsed as a root.
    if (
        len(unpunctuated) > ROOT_LENGTH
        and is_valid_cpf(unpunctuated.zfill(CPF_LENGTH))
        and not CNPJ_SUFFIX_PATTERN.search(cleaned)
    ):
        problem, note = (LookupStatus.AMBIGUOUS, CPF_OR_CNPJ_NOTE) if cnpj else (LookupStatus.INVALID, CPF_NOTE)
        return ListEntry(line, text, problem=problem, note=note, sheet=sheet)
    if cnpj or root:
        has_restored_zeros = len(unpunctuated) not in (CNPJ_LENGTH, ROOT_LENGTH)
        return ListEntry(line, text, cnpj, root, note=ZEROS_RESTORED_NOTE if has_restored_zeros else None, sheet=sheet)
    note = WRONG_CHECK_DIGITS_NOTE if CNPJ_PATTERN.fullmatch(unpunctuated) else MALFORMED_NOTE
    return ListEntry(line, text, problem=LookupStatus.INVALID, note=note if cleaned else EMPTY_CELL_NOTE, sheet=sheet)


def _expand_scientific_notation(integer_digit: str, decimals: str, exponent: str) -> str:
    """Return the CNPJ that the number denotes, or "" if it was rounded. Only check digits of 0 may be omitted."""
    digits, length = (integer_digit + decimals).rstrip("0"), int(exponent) + 1
    number = digits.ljust(length, "0")
    is_complete = ROOT_LENGTH < len(digits) <= length <= len(digits) + 2
    return number if is_complete and is_valid_cnpj(number.zfill(CNPJ_LENGTH)) else ""
