"""A release in which some establishments have names that were written for the name tests."""

import duckdb

from rfb_assets.storage.catalog import Catalog
from rfb_assets.storage.gold_mirror import refresh_mirror
from tests.queries.conftest import rewrite_registry
from tests.support.pipeline import query_gold

SERRA, VITORIA = 3205002, 3205309
NAMES = [
    *("R. R. BUENO LTDA", "JBS S/A", "C & A CABELEIREIROS", "TAU JIDIMIA", "COMPANHIA PARANAENSE DE ENERGIA"),
    *("ZANOTTI INDUSTRIA E COMERCIO LTDA", "KRUGER IND. E COM. LTDA", "AUTOPECAS WOLFF LTDA", "OTTO BOCK LTDA"),
    "OTORRINOLARINGOLOGISTAS LTDA",
]
HOMONYM = "PADARIA TRIGO DOURADO LTDA"  # One company in Serra and one in Vitória have this name.


def copy_with_names(released, directory):
    """Return a copy of `released` with NAMES and HOMONYM, and the CNPJ of each, keyed by name and municipality."""
    environment = released.copy(directory)
    cnpjs = {}
    for municipality, names in {SERRA: [*NAMES, HOMONYM], VITORIA: [HOMONYM]}.items():
        query = f"select cnpj_completo from estabelecimentos where sk_municipio = {municipality} and eh_matriz"
        rows = query_gold(environment.data_paths, f"{query} and eh_ativa and nome_fantasia is null order by 1")
        cnpjs |= {(name, municipality): rows[index][0] for index, name in enumerate(names)}
    cases = " ".join(f"when '{cnpj}' then {duckdb.ConstantExpression(name)}" for (name, _), cnpj in cnpjs.items())
    replacement = f"case cnpj_completo {cases} else razao_social end as razao_social"
    rewrite_registry(environment.data_paths, Catalog.read(environment.data_paths).current, replacement)
    refresh_mirror(environment.data_paths)
    return environment, cnpjs
