import shutil
from dataclasses import dataclass
from datetime import timedelta

import pytest

from rfb_assets.pipeline.sanctions import refresh_sanctions
from rfb_assets.sources.policy import DownloadPolicy
from rfb_assets.storage.paths import DataPaths
from rfb_assets.storage.sanctions import get_brasilia_date
from rfb_assets.synthetic.sanctions import build_sanction_row, write_sanction_lists
from tests.support.pipeline import PipelineEnvironment, query_gold

TODAY = get_brasilia_date()
FAST_POLICY = DownloadPolicy(initial_backoff_s=0, max_backoff_s=0)
# The synthetic registry has neither of these companies.
UNREGISTERED_CNPJ, OTHER_UNREGISTERED_CNPJ = "11222333000181", "11444777000161"
START, END, TYPE = "DATA INÍCIO SANÇÃO", "DATA FINAL SANÇÃO", "CATEGORIA DA SANÇÃO"


def format_relative_date(offset):
    return f"{TODAY + timedelta(offset):%d/%m/%Y}"


@dataclass
class SampleCompanies:
    """Active establishments of distinct companies with no alert in the registry, except `closed`."""

    sanctioned: str  # a head office, whose `branch` is the CNPJ in the list
    branch: str
    ended: str
    clean: str
    closed: str
    names: dict

    def build_rows(self):
        return [
            build_sanction_row("CEIS", 1, self.branch, "A", {TYPE: "Suspensão", END: format_relative_date(0)}),
            build_sanction_row("CEIS", 2, self.ended, "B", {TYPE: "Suspensão", END: format_relative_date(-1)}),
            build_sanction_row("CNEP", 3, UNREGISTERED_CNPJ, "C", {"VALOR DA MULTA": "1234,50"}),
        ]


@pytest.fixture(scope="session")
def sample_companies(june):
    def list_cnpjs(condition):
        query = (
            f"select cnpj_completo from estabelecimentos where natureza_juridica = '2062' and {condition} order by 1"
        )
        return [cnpj for (cnpj,) in query_gold(june.data_paths, query)]

    branch = list_cnpjs("not eh_matriz and alerta is null and cnpj_raiz > '1'")[0]
    head_offices = list_cnpjs("eh_matriz and alerta is null and cnpj_raiz > '1'")
    [head_office] = [cnpj for cnpj in head_offices if cnpj[:8] == branch[:8]]
    ended, clean = [cnpj for cnpj in head_offices if cnpj != head_office][:2]
    closed = list_cnpjs("eh_matriz and alerta = 'BAIXADA'")[0]
    names = dict(query_gold(june.data_paths, "select cnpj_completo, razao_social from estabelecimentos"))
    return SampleCompanies(head_office, branch, ended, clean, closed, names)


class SanctionEnvironment(PipelineEnvironment):
    @property
    def env(self):
        return super().env | {"RFB_SANCOES": "true", "CGU_ORIGEM": str(self.cgu_directory)}

    @property
    def cgu_directory(self):
        return self.data_paths.root.parent / "cgu"

    def refresh(self, rows, list_date=None, **options):
        write_sanction_lists(self.cgu_directory, rows, list_date)
        return refresh_sanctions(self.load_settings(), **options)


def copy_release(june, directory):
    ignored_names = shutil.ignore_patterns("warehouse.duckdb", "_dagster", "_builds", "raw")
    shutil.copytree(june.data_paths.root, directory / "dados", ignore=ignored_names)
    return SanctionEnvironment(DataPaths(directory / "dados"), june.rfb, june.bd, june.months)


@pytest.fixture
def environment_without_lists(june, tmp_path):
    """Return a copy of a release, with sanctions enabled and not loaded yet."""
    return copy_release(june, tmp_path)


@pytest.fixture(scope="session")
def sanctions_environment(june, sample_companies, tmp_path_factory):
    """Return a shared, read-only release with the sanctions of `sample_companies`."""
    environment = copy_release(june, tmp_path_factory.mktemp("sanctions"))
    assert not environment.refresh(sample_companies.build_rows()).error_messages
    return environment
