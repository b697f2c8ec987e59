"""Release small registries without dbt, and compute their history in plain Python as the expected result."""

import tempfile
import uuid
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import rfb_assets
from rfb_assets.history.feed_writer import update_history
from rfb_assets.identifiers import BUCKET_COUNT, is_valid_cnpj
from rfb_assets.month import Month
from rfb_assets.pipeline.rollback import roll_back_release
from rfb_assets.storage.catalog import Catalog, ReleaseMetadata
from rfb_assets.storage.paths import DataPaths
from rfb_assets.storage.releases import publish_release
from rfb_assets.storage.retention import prune_data_directory
from tests.queries.conftest import FUNDAO, NUMERIC_CNPJ, CommandRunner, read_parquet_rows
from tests.support.pipeline import PipelineEnvironment

SAO_PAULO = 3550308
MUNICIPALITIES = {SAO_PAULO: ("7107", "SP"), FUNDAO: ("5643", "ES")}
STATUS_LABELS = {2: None, 4: "INAPTA", 8: "BAIXADA"}
STREET_COLUMNS = ("tipo_logradouro", "logradouro", "numero", "complemento")
START_DATE = date(2020, 3, 1)
DEFAULTS = {
    "status": 2,
    "municipality": SAO_PAULO,
    "bairro": "CENTRO",
    "cep": "01001000",
    "numero": "10",
    "porte": 1,
    "razao_social": "OFICINA AZUL LTDA",
    "nature": 2062,
    "simples": False,
    "rejected": None,
}
REJECTED_SCHEMA = pa.schema(dict.fromkeys(("entidade", "cnpj_raiz", "cnpj_ordem"), pa.string()))


def build_cnpj(root, order=1):
    return next(filter(is_valid_cnpj, (f"{root:08}{order:04}{digits:02}" for digits in range(100))))


class SmallHistory:
    """A data directory whose months are dicts of CNPJ to the values that differ from DEFAULTS.

    `rejected` names the source file whose line is rejected: estabelecimentos, empresas or simples.
    """

    def __init__(self, released, directory):
        self.environment = PipelineEnvironment(DataPaths(directory), released.rfb, released.bd, [])
        self.data_paths, self.cli = self.environment.data_paths, CommandRunner(self.environment)
        self.settings = self.environment.load_settings().model_copy(update={"rfb_meses_retidos": 1})
        self.source = Catalog.read(released.data_paths).current
        self.source_files = self.source.get_paths(released.data_paths)
        registry_paths = self.source.get_registry_paths(released.data_paths)
        self.schema = pa.schema(field.with_nullable(True) for field in pq.read_schema(registry_paths[0]))
        [self.template] = [row for row in read_parquet_rows(registry_paths[0]) if row["cnpj_completo"] == NUMERIC_CNPJ]
        self.values_by_release, self.rows_by_release = {}, {}

    def release_month(self, month, establishments, *, compare=True):
        establishments = {cnpj: DEFAULTS | values for cnpj, values in establishments.items()}
        key, reference_date = uuid.uuid4().hex[:12], Month(month).first_day
        rows = [
            self._build_row(cnpj, establishments, reference_date)
            for cnpj, values in establishments.items()
            if values["rejected"] != "estabelecimentos"
        ]
        rejected = [
            {
                "entidade": entity,
                "cnpj_raiz": cnpj[:8],
                "cnpj_ordem": cnpj[8:12] if entity == "estabelecimentos" else None,
            }
            for cnpj, values in establishments.items()
            if (entity := values["rejected"])
        ]
        tables = {"registros_rejeitados": pa.Table.from_pylist(rejected, REJECTED_SCHEMA)} | {
            f"estabelecimentos/fatia_{bucket:02}": pa.Table.from_pylist(
                [row for row in rows if row["fatia"] == bucket], self.schema
            )
            for bucket in range(BUCKET_COUNT)
        }
        fields = {"id": f"{month}.{key}", "month": month, "build_key": key, "source_digest": key}
        fields |= {
            "reference_date": reference_date,
            "row_counts": self.source.row_counts | {"estabelecimentos": len(rows)},
        }
        metadata = ReleaseMetadata(
            **{name: getattr(self.source, name) for name in ReleaseMetadata.model_fields} | fields
        )
        files = {name: path for name, path in self.source_files.items() if name.endswith(".parquet")}
        files["fct_resumo_mensal.parquet"] = self.source_files["fct_resumo_mensal"]
        self.data_paths.create()
        with tempfile.TemporaryDirectory(dir=self.data_paths.root.parent) as directory:
            for index, (name, table) in enumerate(tables.items()):
                files[f"{name}.parquet"] = Path(directory) / str(index)
                pq.write_table(table, files[f"{name}.parquet"])
            release = publish_release(self.data_paths, metadata, files, key)
        self.values_by_release[release.id], self.rows_by_release[release.id] = establishments, rows
        if compare:
            update_history(self.data_paths, self.settings)
        prune_data_directory(self.data_paths, self.settings)

    def release_months(self, months):
        for month, establishments in months.items():
            self.release_month(month, establishments)
        return self

    def roll_back(self):
        roll_back_release(self.data_paths, self.settings)

    def open_registry(self):
        return rfb_assets.open(self.data_paths.root)

    def list_changes(self, **request):
        """Return the month, CNPJ and type of each change that `request` selects, from the first month on."""
        with self.open_registry() as registry:
            rows = registry.changes(**{"desde": next(iter(self.releases))} | request)
        return sorted((row["mes_referencia"], row["cnpj_completo"], row["tipo"]) for row in rows)

    @property
    def releases(self):
        return Catalog.read(self.data_paths).months

    def _build_row(self, cnpj, establishments, reference_date):
        values = establishments[cnpj]
        status, is_head_office = values["status"], cnpj[8:12] == "0001"
        head_office = establishments.get(build_cnpj(int(cnpj[:8])), {"rejected": "estabelecimentos"})
        is_unknown = head_office["rejected"] == "estabelecimentos"
        head_office_status = "SITUAÇÃO DESCONHECIDA" if is_unknown else STATUS_LABELS[head_office["status"]]
        alerts = [STATUS_LABELS[status], not is_head_office and head_office_status and f"MATRIZ: {head_office_status}"]
        municipio_rfb, uf = MUNICIPALITIES[values["municipality"]]
        row = self.template | {name: values[name] for name in ("bairro", "cep", "numero", "razao_social")}
        row |= {"cnpj_completo": cnpj, "cnpj_raiz": cnpj[:8], "fatia": int(cnpj[0]), "sk_porte": values["porte"]}
        row |= {"sk_situacao_cadastral": status, "eh_ativa": status == 2, "opcao_simples": values["simples"]}
        row |= {"sk_municipio": values["municipality"], "municipio_rfb": municipio_rfb, "uf": uf}
        row |= {"sk_natureza_juridica": values["nature"], "natureza_juridica": str(values["nature"])}
        row |= {"eh_matriz": is_head_office, "matriz_filial": 1 if is_head_office else 2}
        row |= {"alerta": "; ".join(filter(None, alerts)) or None}
        row |= dict.fromkeys(("dat_inicio_atividade", "dat_situacao"), START_DATE)
        row |= dict.fromkeys(("sk_data_inicio_atividade", "sk_data_situacao"), 20200301)
        row["idade_anos"] = round((reference_date - START_DATE).days / 365.25, 1) if status == 2 else None
        if values["rejected"] == "empresas":
            row |= dict.fromkeys(("razao_social", "natureza_juridica", "capital_social", "qualificacao_responsavel"))
            row |= {"motivo_fora_bh": "empresa", "sk_natureza_juridica": -1, "sk_porte": -1}
        if values["rejected"] == "simples":
            row |= {"opcao_simples": None, "opcao_mei": None, "consta_no_simples": True}
        return hide_street(row) if values["rejected"] or values["nature"] == 2135 else row


def hide_street(row):
    return row | dict.fromkeys(STREET_COLUMNS) | ({"bairro": None} if (row["bairro"] or "").startswith("RUA ") else {})
