"""Parse a zip of CEIS or CNEP into companies' rows. No name or note is read, and no error message quotes a field."""

import csv
import io
import re
import zipfile
import zlib
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any

from rfb_assets.errors import RfbError
from rfb_assets.identifiers import CNPJ_LENGTH, CPF_LENGTH, is_valid_cnpj, is_valid_cpf
from rfb_assets.sources.cgu import SanctionZip, parse_list_date
from rfb_assets.sources.policy import MIB

MAX_CSV_BYTES = 256 * MIB
MAX_INVALID_DATE_SHARE = 0.01
PERSON_TYPE, DOCUMENT, FINE = "TIPO DE PESSOA", "CPF OU CNPJ DO SANCIONADO", "VALOR DA MULTA"
TEXT_HEADERS = {
    "codigo": "CÓDIGO DA SANÇÃO",
    "tipo": "CATEGORIA DA SANÇÃO",
    "abrangencia": "ABRAGÊNCIA DA SANÇÃO",  # CGU's spelling
    "orgao": "ÓRGÃO SANCIONADOR",
    "uf_orgao": "UF ÓRGÃO SANCIONADOR",
    "esfera_orgao": "ESFERA ÓRGÃO SANCIONADOR",
    "processo": "NÚMERO DO PROCESSO",
}
DATE_HEADERS = {"dat_inicio": "DATA INÍCIO SANÇÃO", "dat_fim": "DATA FINAL SANÇÃO"}
MISSING_VALUES = ("", "sem informação")


@dataclass
class ParsedSanctionList:
    list_date: date
    rows: list[dict[str, Any]]
    person_count: int = 0
    unidentified_count: int = (
        0  # the rows that have neither a CNPJ nor a person's type or CPF, such as foreign companies
    )
    invalid_date_count: int = 0


def parse_sanction_zip(sanction_zip: SanctionZip) -> ParsedSanctionList:
    """Return the companies' rows of `sanction_zip`, or raise `RfbError` if it is truncated or its layout changed."""
    member_name, text = _read_member(sanction_zip)
    # A zip that was renamed keeps the date of its member.
    result = ParsedSanctionList(min(sanction_zip.list_date, parse_list_date(member_name) or date.max), [])
    for record in _read_records(sanction_zip.name, text):
        person_type, document = record[PERSON_TYPE].upper(), re.sub(r"[-./\s]", "", record[DOCUMENT]).upper()
        # Without a type, a CPF that is padded with zeros may have a CNPJ's check digits by chance.
        may_be_cpf = person_type != "J" or len(document) != CNPJ_LENGTH
        if person_type == "F" or (may_be_cpf and is_valid_cpf(document.lstrip("0").zfill(CPF_LENGTH))):
            result.person_count += 1
        elif len(document) >= CPF_LENGTH and is_valid_cnpj(cnpj := document.zfill(CNPJ_LENGTH)):
            row = _parse_row(cnpj, record)
            result.rows.append(row)
            result.invalid_date_count += any(
                row[column] is None and record[header].lower() not in MISSING_VALUES
                for column, header in DATE_HEADERS.items()
            )
        else:
            result.unidentified_count += 1
    if len(result.rows) <= result.unidentified_count:
        raise RfbError(
            f"{sanction_zip.name}: expected companies with valid CNPJs, got {len(result.rows):,} with a valid CNPJ "
            f"and {result.unidentified_count:,} without."
        )
    if result.invalid_date_count > max(1, MAX_INVALID_DATE_SHARE * len(result.rows)):
        raise RfbError(
            f"{sanction_zip.name}: expected dates as DD/MM/YYYY, got another format in "
            f"{result.invalid_date_count:,} of {len(result.rows):,} rows."
        )
    return result


def _read_member(sanction_zip: SanctionZip) -> tuple[str, str]:
    """Return the name and the text of the only member of `sanction_zip`."""
    try:
        with zipfile.ZipFile(io.BytesIO(sanction_zip.content)) as archive:
            if len(members := archive.infolist()) != 1 or members[0].file_size > MAX_CSV_BYTES:
                raise RfbError(
                    f"{sanction_zip.name}: expected one CSV of at most {MAX_CSV_BYTES:,} bytes, got {len(members)} "
                    f"members of {sum(member.file_size for member in members):,} bytes."
                )
            return members[0].filename, archive.read(members[0]).decode("cp1252", "replace").replace("\0", "")
    # RuntimeError is zipfile's error for an encrypted member or an unsupported compression method.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise RfbError(f"{sanction_zip.name} is truncated or corrupt: {error}.") from error


def _read_records(zip_name: str, text: str) -> list[dict[str, str]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=";", strict=True)
    try:
        headers = [header.strip().upper().replace("ABRANGÊNCIA", "ABRAGÊNCIA") for header in next(reader, [])]
        required_headers = (PERSON_TYPE, DOCUMENT, *TEXT_HEADERS.values(), *DATE_HEADERS.values())
        if missing_headers := [header for header in required_headers if header not in headers]:
            raise RfbError(f"{zip_name} lacks the columns {', '.join(missing_headers)}. Its layout may have changed.")
        return [dict(zip(headers, map(str.strip, fields), strict=True)) for fields in reader if fields]
    except (csv.Error, ValueError) as error:
        raise RfbError(
            f"{zip_name} is truncated or malformed: line {reader.line_num:,} does not end a complete record."
        ) from error


def _parse_row(cnpj: str, record: dict[str, str]) -> dict[str, Any]:
    texts = {column: " ".join(record[header].split()) for column, header in TEXT_HEADERS.items()}
    # These two fields may name a person, so only their words that contain a digit are kept.
    for column in ("codigo", "processo"):
        texts[column] = " ".join(word for word in texts[column].split() if re.search("[0-9]", word))
    fine = record.get(FINE, "").replace(".", "")
    return {
        "cnpj_completo": cnpj,
        **{column: None if text.lower() in MISSING_VALUES else text for column, text in texts.items()},
        **{column: _parse_date(record[header]) for column, header in DATE_HEADERS.items()},
        "valor_multa": (Decimal(fine.replace(",", ".")) or None) if re.fullmatch(r"\d{1,15}(,\d\d?)?", fine) else None,
    }


def _parse_date(text: str) -> date | None:
    try:
        return date.strptime(text, "%d/%m/%Y")
    except ValueError:
        return None
