"""PII that is injected into three months of zips appears in no output."""

import random
import re
import sqlite3
import zipfile
from contextlib import closing
from datetime import date

import pyarrow.parquet as pq
import pytest

from rfb_assets.storage.paths import DataPaths
from tests.quality.pii_generator import generate_pii_text, generate_word, normalize_text
from tests.support.pipeline import query_gold, rewrite_zip, run_rfb
from tests.transform.harness import create_environment
from tests.transform.small_month import BD, DEFAULT_CNAE, LOOKUPS
from tests.transform.source_writer import CompanyRecords, write_month

pytestmark = pytest.mark.journey

SEED, COMPANY_COUNT = 11, 400
TEXT_FIELDS = ("nome_fantasia", "bairro", "cidade_exterior", "sit_especial")
STREET_FIELDS = ("logradouro", "num_logradouro", "compl_logradouro")
CODE_FIELDS = ("cnaes_secundarios", "cnae_principal", "mot_situacao", "pais", "municipio", "uf", "cep", "situacao")
MEI = {"opcao_mei": "S", "dat_opcao_mei": "20160101"}
OWNERS = {  # Maps each owner type to its `empresas` rows and its `simples` rows.
    "legal entity": ([{}], []),
    "no company": ([], []),
    "mei": ([{}], [MEI]),
    **{nature: ([{"natureza_jur": nature}], []) for nature in ("2135", "4014", "0000", "9999", "")},
}


class PiiInjector:
    def __init__(self):
        self.rng, self.pii_values = random.Random(SEED), set()

    def generate_text(self):
        text, pii_values = generate_pii_text(self.rng)
        self.pii_values |= {pii_value.normalized for pii_value in pii_values}
        return text

    def find_pii(self, text):
        """Return the injected PII values in `text`. Substring lookups are faster than one search per value."""
        runs = set(re.findall(r"[0-9]{10,}|[A-Z]{12,}", normalize_text(text)))
        windows = (
            run[offset : offset + size]
            for run in runs
            for size in (10, 11, 12)
            for offset in range(len(run) - size + 1)
        )
        return self.pii_values.intersection(windows)

    def generate_home_address(self):
        address = {line: generate_word(self.rng) for line in STREET_FIELDS}
        self.pii_values |= set(address.values())
        return address

    def generate_company(self):
        """Return a company whose owner type, names and address are random, and therefore differ between months."""
        owner = self.rng.choice([*OWNERS, "legal entity", "legal entity"])
        companies, simples = OWNERS[owner]
        address = (
            {line: f"SOL {self.generate_text()}" for line in STREET_FIELDS}
            if owner == "legal entity"
            else self.generate_home_address()
        )
        fields = {name: self.generate_text() for name in (*TEXT_FIELDS, "email", "tel1")} | address
        company = {"razao_social": self.generate_text(), "ente_fed_resp": self.generate_text()}
        if self.rng.random() < 0.2:  # Simulate a record with shifted fields.
            fields[self.rng.choice(CODE_FIELDS)] = self.generate_text()
            company[self.rng.choice(["porte", "qualificacao_resp", "capital_soc"])] = self.generate_text()
        return CompanyRecords([fields], [overrides | company for overrides in companies], simples or [{}])

    def write_month(self, environment, day):
        companies = {index: self.generate_company() for index in range(COMPANY_COUNT + 40 * day.month)}
        write_month(environment, day, companies, LOOKUPS, BD)
        for name in ("Empresas1.zip", "Estabelecimentos1.zip"):
            malformed = f'"17000001";"{self.generate_text()}";"{self.generate_home_address()["logradouro"]}"\n'.encode(
                "latin-1"
            )
            rewrite_zip(environment.rfb / f"{day:%Y-%m}" / name, lambda data, record=malformed: data + record)


def read_file_text(file):
    if file.suffix == ".parquet":
        return "\n".join(str(value) for column in pq.ParquetFile(file).read().columns for value in column.to_pylist())
    if file.suffix == ".xlsx":
        with zipfile.ZipFile(file) as workbook:
            return "\n".join(workbook.read(name).decode() for name in workbook.namelist())
    if file.suffix == ".db":
        with closing(sqlite3.connect(file)) as database:
            return "\n".join(database.iterdump())
    return file.read_text(encoding="utf-8", errors="replace")


def export_all_outputs(environment, output_directory):
    output_directory.mkdir()
    for name in ("all.csv", "all.xlsx", "all.jsonl"):
        run_rfb(environment.env, "export", "--out", output_directory / name)
    run_rfb(environment.env, "export", "--star", "--out", output_directory / "star")
    run_rfb(environment.env, "changes", "--out", output_directory / "changes.csv")
    for name in ("report.html", "report.md"):
        run_rfb(
            environment.env,
            "report",
            "--cnae",
            DEFAULT_CNAE,
            "--municipio",
            "São Paulo",
            "--out",
            output_directory / name,
        )


def test_no_injected_cpf_phone_email_or_home_address_is_in_any_output(tmp_path):
    environment, injector, output_directory = create_environment(tmp_path), PiiInjector(), tmp_path / "out"
    data_paths = environment.data_paths
    for day in (date(2025, 1, 11), date(2025, 2, 8)):
        injector.write_month(environment, day)
    console_output = run_rfb(environment.env, "run", "--month", "2025-01", "--month", "2025-02").output
    export_all_outputs(environment, output_directory)
    assert query_gold(data_paths, "select count(*) > 50 from fct_mudancas where tipo = 'razao_social'") == [(True,)]
    assert "***" in read_file_text(output_directory / "report.html"), (
        "the report has no masked name, so it does not exercise the mask"
    )

    injector.write_month(environment, date(2025, 3, 8))
    (environment.rfb / "2025-03" / "Empresas3.zip").unlink()
    incomplete_paths = DataPaths(tmp_path / "incomplete")  # An incomplete month never replaces a complete month.
    env = environment.env | {"RAIZ_DADOS": str(incomplete_paths.root)}
    console_output += run_rfb(env, "run", "--month", "2025-03", "--allow-incomplete").output
    run_rfb(env, "export", "--out", output_directory / "incomplete.parquet")
    (output_directory / "printed.txt").write_text(console_output, encoding="utf-8")
    assert query_gold(data_paths, "select count(logradouro) > 50 from estabelecimentos") == [(True,)]

    def find_pii_leaks(*directories):
        files = [file for directory in directories for file in directory.rglob("*") if file.is_file()]
        files = [file for file in files if not file.name.endswith(("-wal", "-shm"))]
        return {(file, pii_value) for file in files for pii_value in injector.find_pii(read_file_text(file))}

    assert "ASSETCHECKEVALUATION" in "".join(
        normalize_text(read_file_text(file)) for file in data_paths.dagster_home.rglob("*.db")
    )
    # Raw is unmasked, so this assertion verifies that `find_pii_leaks` detects the injected values.
    assert len({pii_value for _, pii_value in find_pii_leaks(data_paths.raw)}) > len(injector.pii_values) / 2
    public_directories = [output_directory, data_paths.get_report_path("2025-02").parent]
    for paths in (data_paths, incomplete_paths):
        public_directories += [paths.gold, paths.releases, paths.dagster_home, *paths.builds.glob("*/_amostras")]
    assert find_pii_leaks(*public_directories) == set()
