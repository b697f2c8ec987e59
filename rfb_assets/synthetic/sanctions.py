"""Write CGU's sanction lists for a generated month, in their real layout, with fictitious persons."""

import csv
import io
import random
import zipfile
from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from itertools import islice
from pathlib import Path

from rfb_assets.identifiers import is_valid_cnpj, is_valid_cpf
from rfb_assets.sources.cgu import get_zip_name
from rfb_assets.storage.sanctions import SANCTION_LISTS, get_brasilia_date

type SanctionRow = dict[str, str]

HEADERS = (
    "CADASTRO;CÓDIGO DA SANÇÃO;TIPO DE PESSOA;CPF OU CNPJ DO SANCIONADO;NOME DO SANCIONADO;"
    "NOME INFORMADO PELO ÓRGÃO SANCIONADOR;RAZÃO SOCIAL - CADASTRO RECEITA;NOME FANTASIA - CADASTRO RECEITA;"
    "NÚMERO DO PROCESSO;CATEGORIA DA SANÇÃO;VALOR DA MULTA;DATA INÍCIO SANÇÃO;DATA FINAL SANÇÃO;DATA PUBLICAÇÃO;"
    "PUBLICAÇÃO;DETALHAMENTO DO MEIO DE PUBLICAÇÃO;DATA DO TRÂNSITO EM JULGADO;ABRAGÊNCIA DA SANÇÃO;"
    "ÓRGÃO SANCIONADOR;UF ÓRGÃO SANCIONADOR;ESFERA ÓRGÃO SANCIONADOR;FUNDAMENTAÇÃO LEGAL;DATA ORIGEM INFORMAÇÃO;"
    "ORIGEM INFORMAÇÕES;OBSERVAÇÕES"
)
CATEGORIES = {
    "CEIS": (
        "Impedimento/proibição de contratar com prazo determinado",
        "Suspensão",
        "Declaração de Inidoneidade com prazo determinado",
    ),
    "CNEP": ("Multa", "Publicação extraordinária da decisão condenatória"),
}
SCOPES = (
    "Em todos os Poderes da Esfera do órgão sancionador",
    "No órgão sancionador",
    "Sem Informação",
    "Todas as Esferas em todos os Poderes",
)
AUTHORITIES = {
    "Prefeitura Municipal de Exemplo": "MUNICIPAL",
    "Secretaria Estadual de Exemplo": "ESTADUAL",
    "Ministério do Exemplo": "FEDERAL",
}
MAX_COMPANY_COUNT = 120


def build_sanction_row(
    list_name: str, code: int, document: str, name: str, fields: Mapping[str, str] | None = None
) -> SanctionRow:
    """Return a row of `list_name` with no end date, on the CPF or CNPJ `document`. `fields` are keyed by header."""
    return {
        "CADASTRO": list_name,
        "CÓDIGO DA SANÇÃO": str(code),
        "TIPO DE PESSOA": "J" if is_valid_cnpj(document) else "F",
        "CPF OU CNPJ DO SANCIONADO": document,
        "NOME DO SANCIONADO": name,
        "NOME INFORMADO PELO ÓRGÃO SANCIONADOR": name,
        "NÚMERO DO PROCESSO": f"{code}/2024",
        "CATEGORIA DA SANÇÃO": CATEGORIES[list_name][0],
        "DATA INÍCIO SANÇÃO": "02/01/2025",
        "ABRAGÊNCIA DA SANÇÃO": SCOPES[0],
        "ÓRGÃO SANCIONADOR": next(iter(AUTHORITIES)),
        "UF ÓRGÃO SANCIONADOR": "ES",
        "ESFERA ÓRGÃO SANCIONADOR": next(iter(AUTHORITIES.values())),
        **(fields or {}),
    }


def write_sanction_lists(directory: Path, rows: Iterable[SanctionRow], list_date: date | None = None) -> None:
    """Replace the zips in `directory` with a zip of `rows` for each list. `list_date` defaults to today."""
    rows = list(rows)
    directory.mkdir(parents=True, exist_ok=True)
    for list_name in SANCTION_LISTS:
        for old_path in directory.glob(f"*_{list_name}.zip"):
            old_path.unlink()
        headers = [header for header in HEADERS.split(";") if list_name == "CNEP" or header != "VALOR DA MULTA"]
        writer = csv.DictWriter(text := io.StringIO(), headers, delimiter=";", quoting=csv.QUOTE_ALL)
        writer.writeheader()
        writer.writerows(row for row in rows if row["CADASTRO"] == list_name)
        path = directory / get_zip_name(list_name, list_date or get_brasilia_date())
        with zipfile.ZipFile(path, "w") as archive:
            member = zipfile.ZipInfo(path.with_suffix(".csv").name)
            archive.writestr(member, text.getvalue().encode("cp1252"), zipfile.ZIP_DEFLATED)


def generate_sanctions(directory: Path, *, seed: int = 0) -> list[str]:
    """Write today's lists in `directory`/cgu, for establishments of the first month in `directory`/rfb.

    Return the CNPJs that have a sanction in force. Every fifth sanction of CEIS has ended.
    """
    rng, today, rows, cnpjs_in_force = random.Random(seed), get_brasilia_date(), [], []
    for index, cnpj in enumerate(read_active_cnpjs(directory)[:MAX_COMPANY_COUNT]):
        list_name = "CNEP" if index % 4 == 1 else "CEIS"
        has_ended = list_name == "CEIS" and index % 5 == 2
        authority = rng.choice(list(AUTHORITIES))
        fields = {
            "CATEGORIA DA SANÇÃO": (category := rng.choice(CATEGORIES[list_name])),
            "ABRAGÊNCIA DA SANÇÃO": rng.choice(SCOPES),
            "ÓRGÃO SANCIONADOR": authority,
            "ESFERA ÓRGÃO SANCIONADOR": AUTHORITIES[authority],
            "DATA INÍCIO SANÇÃO": f"{today - timedelta(rng.randint(100, 700)):%d/%m/%Y}",
        }
        if list_name == "CEIS":
            end_date = today + timedelta(rng.randint(-99, -1) if has_ended else rng.randint(60, 900))
            fields["DATA FINAL SANÇÃO"] = f"{end_date:%d/%m/%Y}"
        else:
            fields["VALOR DA MULTA"] = f"{rng.randint(6_000, 900_000) if category == 'Multa' else 0},00"
        rows.append(build_sanction_row(list_name, 100_000 + 2 * index, cnpj, f"EMPRESA {index} LTDA", fields))
        if index % 2:
            cpf = _generate_cpf(rng)
            rows[-1]["OBSERVAÇÕES"] = f'Representada por "PESSOA FICTICIA {index}";\r\nCPF {cpf}'
            rows.append(build_sanction_row(list_name, 100_001 + 2 * index, cpf, f"PESSOA FICTICIA {index}", fields))
        if not has_ended:
            cnpjs_in_force.append(cnpj)
    write_sanction_lists(directory / "cgu", rows)
    return cnpjs_in_force


def read_active_cnpjs(directory: Path) -> list[str]:
    """Return the CNPJ of one active establishment for each root in the first lines of a shard in `directory`/rfb."""
    with (
        zipfile.ZipFile(min(directory.glob("rfb/*/Estabelecimentos0.zip"))) as archive,
        archive.open(archive.namelist()[0]) as member,
    ):
        lines = [line.decode("latin-1").replace('"', "").split(";") for line in islice(member, 1000)]
    cnpjs_by_root = {fields[0]: "".join(fields[:3]) for fields in lines if fields[5:6] == ["02"]}
    return list(filter(is_valid_cnpj, cnpjs_by_root.values()))


def _generate_cpf(rng: random.Random) -> str:
    base = rng.randrange(10**8, 10**9)
    return next(filter(is_valid_cpf, (f"{base}{digits:02}" for digits in range(100))))
