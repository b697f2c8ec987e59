"""Write a month of zips and BD tables from explicit rows, independently of the synthetic data generator."""

import csv
import gzip
import zipfile
from dataclasses import dataclass, field

from rfb_assets.source_schemas import BD_TABLES, MIN_SHARDS, RFB_ENTITIES

DEFAULT_RECORDS = {
    "empresas": {
        "razao_social": "Padaria Pão Bom Ltda",
        "natureza_jur": "2062",
        "qualificacao_resp": "49",
        "capital_soc": "1000,50",
        "porte": "01",
    },
    "estabelecimentos": {
        "cnpj_ordem": "0001",
        "ind_matriz_filial": "1",
        "situacao": "02",
        "mot_situacao": "00",
        "dat_situacao": "20150228",
        "dat_inicio_atividade": "20150228",
        "cnae_principal": "4781400",
        "tip_logradouro": "RUA",
        "logradouro": "DO SOL",
        "num_logradouro": "7",
        "compl_logradouro": "SALA 1",
        "bairro": "CENTRO",
        "cep": "01001000",
        "uf": "SP",
        "municipio": "7107",
        "ddd1": "11",
        "tel1": "55550100",
        "email": "ninguem@example.com",
    },
    "simples": {
        "opcao_simples": "S",
        "dat_opcao_simples": "20150228",
        "dat_exclusao_simples": "00000000",
        "opcao_mei": "N",
        "dat_opcao_mei": "00000000",
        "dat_exclusao_mei": "00000000",
    },
}


@dataclass
class CompanyRecords:
    """The records of one CNPJ root. Each record is a dict of overrides of DEFAULT_RECORDS."""

    estabelecimentos: list = field(default_factory=lambda: [{}])
    empresas: list = field(default_factory=lambda: [{}])
    simples: list = field(default_factory=list)
    root: str | None = None


def append_check_digits(base):
    for weights in ("543298765432", "6543298765432"):
        remainder = (
            sum((ord(character) - 48) * int(weight) for character, weight in zip(base, weights, strict=True)) % 11
        )
        base += str(0 if remainder < 2 else 11 - remainder)
    return base


def assign_roots(companies):
    """Return a CNPJ root for each label of `companies`.

    The roots cover every first digit, and so every numeric bucket.
    """
    return {
        label: company.root or f"{index % 10}7{index:06}" for index, (label, company) in enumerate(companies.items())
    }


def build_records(entity, companies):
    for label, root in assign_roots(companies).items():
        for overrides in getattr(companies[label], entity):
            record = {"cnpj_raiz": root, **DEFAULT_RECORDS[entity], **overrides}
            if entity == "estabelecimentos":
                record.setdefault("cnpj_dv", append_check_digits(root + record["cnpj_ordem"].strip().zfill(4))[-2:])
            yield [record.get(column, "") for column in RFB_ENTITIES[entity].columns]


def write_month(environment, extract_date, companies, lookups, bd, order=list):
    """Write the zips and BD tables. Records are sharded round-robin, so duplicates are in different files."""
    directory = environment.rfb / f"{extract_date:%Y-%m}"
    directory.mkdir(parents=True)
    member_name = f"K3241.D{extract_date.year % 10}{extract_date:%m%d}.CSV"
    for name, entity in RFB_ENTITIES.items():
        rows = list(order(list(build_records(name, companies)) if entity.is_large else lookups[name]))
        shard_count = MIN_SHARDS if entity.is_sharded else 1
        for shard in range(shard_count):
            lines = (
                ";".join('"' + value.replace('"', '""') + '"' for value in row) for row in rows[shard::shard_count]
            )
            with zipfile.ZipFile(directory / entity.get_zip_name(shard), "w", zipfile.ZIP_DEFLATED) as archive:
                archive.writestr(member_name, "".join(f"{line}\n" for line in lines).encode("latin-1"))
    environment.bd.mkdir(exist_ok=True)
    for name, rows in bd.items():
        with gzip.open(environment.bd / f"{name}.csv.gz", "wt", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([BD_TABLES[name].columns, *order(rows)])
