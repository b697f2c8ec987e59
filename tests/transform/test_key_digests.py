"""Test the key checks on tables with the expected row count. test_blocking_checks.py covers duplicated rows."""

from tests.transform.harness import corrupt_table, get_node, open_build, run_nodes
from tests.transform.small_month import MONTH, OVERRIDES, get_cnpj


def test_changed_or_null_cnpj_fails_the_key_check_of_its_table_only(small_environment, tmp_path):
    build = open_build(small_environment.copy(tmp_path), MONTH, OVERRIDES)
    for table, value in (("fct_estabelecimentos", "'ZZZZZZZZ000100'"), ("bh_empresas", "null")):
        cnpj = f"if(cnpj_completo = '{get_cnpj('plain')}', {value}, cnpj_completo)"
        corrupt_table(build, table, f"select * replace ({cnpj} as cnpj_completo) from t")
    expected = {
        "estabelecimentos_key": ("pass", []),
        "fct_estabelecimentos_key": ("fail", ["the CNPJs differ from those of raw"]),
        "bh_empresas_key": ("fail", ["incomplete"]),
    }

    results = run_nodes(build, "audit_chaves", *expected)

    assert {
        name: (results[name].status, [row["problema"] for row in build.cache.read_sample(get_node(name))])
        for name in expected
    } == expected
