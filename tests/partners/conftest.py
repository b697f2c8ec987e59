import pytest

from rfb_assets.synthetic.sanctions import build_sanction_row, write_sanction_lists
from tests.conftest import FIRST_MONTH, open_environment
from tests.http_api.support import create_client, create_settings
from tests.partners.support import SANCTIONED, build_partner_lines, select_company_cnpjs, write_partner_zips
from tests.support.pipeline import run_rfb


@pytest.fixture(scope="session")
def cnpjs_by_name(june):
    return select_company_cnpjs(june.data_paths)


@pytest.fixture(scope="session")
def roots_by_name(cnpjs_by_name):
    return {name: cnpj[:8] for name, cnpj in cnpjs_by_name.items()}


def build_sanction_rows(cnpj):
    for index, person in enumerate(SANCTIONED):
        text, list_name = (
            f"{person.name} {person.punctuated_cpf if index % 3 else person.cpf}",
            ("CEIS", "CNEP")[index % 2],
        )
        yield build_sanction_row(list_name, 3 * index, person.cpf, person.name)
        yield build_sanction_row(list_name, 3 * index + 1, person.cpf, person.name, {"TIPO DE PESSOA": ""})
        yield build_sanction_row(
            list_name, 3 * index + 2, cnpj, text, {"OBSERVAÇÕES": text, "NÚMERO DO PROCESSO": f"12/2026 {text}"}
        )


@pytest.fixture(scope="session")
def partners_environment(build_once, june, cnpjs_by_name):
    """Return a shared, read-only environment in which partners and sanctions were enabled after June's release."""

    def enable_partners_and_sanctions(directory):
        environment = june.copy(directory)
        write_partner_zips(environment.rfb / FIRST_MONTH, build_partner_lines(cnpjs_by_name))
        write_sanction_lists(directory / "cgu", list(build_sanction_rows(cnpjs_by_name["sibling"])))
        env = environment.env | {"RFB_SOCIOS": "true", "RFB_SANCOES": "true", "CGU_ORIGEM": str(directory / "cgu")}
        (directory / "run.log").write_text(run_rfb(env, "run", "--month", FIRST_MONTH).output, encoding="utf-8")

    return open_environment(build_once("partners", enable_partners_and_sanctions), june.months)


@pytest.fixture(scope="package")
def settings(partners_environment, tmp_path_factory):
    return create_settings(partners_environment, tmp_path_factory.mktemp("partner index"))


@pytest.fixture(scope="package")
def client(settings):
    with create_client(settings) as client:
        yield client


@pytest.fixture(scope="package")
def public_client(settings):
    """Return a client of a public server, which shares an index that has the persons."""
    with create_client(settings.model_copy(update={"rfb_api_publica": True})) as client:
        yield client
