import pytest

from tests.queries.conftest import capture_error, normalize_text, parse_csv_rows, read_parquet_rows


def sort_cnpjs(rows, get_value, *, descending=False):
    """Return the CNPJs of `rows` sorted by `get_value`, with missing values last and ties in CNPJ order."""
    rows = sorted(rows, key=lambda row: row["cnpj_completo"])
    known_rows = sorted((row for row in rows if get_value(row) is not None), key=get_value, reverse=descending)
    return [row["cnpj_completo"] for row in known_rows + [row for row in rows if get_value(row) is None]]


@pytest.mark.parametrize("column", ["capital_social", "dat_inicio_atividade", "cep"])
@pytest.mark.parametrize("direction", ["asc", "desc"])
def test_search_pages_and_export_have_the_same_sort_order(registry, cli, column, direction):
    expected = sort_cnpjs(cli.read_table("estabelecimentos"), lambda row: row[column], descending=direction == "desc")
    fields = {"ordenar": f"{column}:{direction}", "colunas": "cnpj_completo"}
    assert registry.export(**fields)["cnpj_completo"] == expected
    first_page = registry.search(**fields, limit=7)
    second_page = registry.search(**fields, limit=7, cursor=first_page.cursor)
    assert first_page["cnpj_completo"] + second_page["cnpj_completo"] == expected[:14]


@pytest.mark.parametrize("column", ["nome", "municipio"])
def test_text_is_sorted_without_accents_or_case(registry, column):
    rows = list(registry.export(uf="ES,SP"))
    expected = sort_cnpjs(rows, lambda row: row[column] and normalize_text(row[column]))
    assert registry.export(uf="ES,SP", ordenar=column)["cnpj_completo"] == expected
    assert registry.search(uf="ES,SP", ordenar=column, limit=300)["cnpj_completo"] == expected[:300]


def test_a_sorted_name_search_reorders_the_same_matches(registry):
    matches = list(registry.search("armarinho modelo", limit=1024))
    expected = sort_cnpjs(matches, lambda row: row["dat_inicio_atividade"], descending=True)
    assert len(matches) > 2 and expected != [row["cnpj_completo"] for row in matches]
    fields = {"ordenar": "dat_inicio_atividade:desc", "limit": 2}
    first_page = registry.search("armarinho modelo", **fields)
    second_page = registry.search("armarinho modelo", **fields, cursor=first_page.cursor)
    assert first_page["cnpj_completo"] + second_page["cnpj_completo"] == expected[:4]


def test_files_keep_the_order_and_only_the_selected_columns(cli, tmp_path):
    rows = [row for row in cli.read_table("estabelecimentos") if row["uf"] in ("ES", "SP")]
    expected = [
        cnpj
        for uf in ("SP", "ES")
        for cnpj in sort_cnpjs([row for row in rows if row["uf"] == uf], lambda row: row["capital_social"])
    ]
    options = (
        "--uf",
        "ES,SP",
        "--ordenar",
        "uf:desc,capital_social",
        "--colunas",
        "Nome",
        "--colunas",
        "cnpj_completo",
    )
    cli("export", *options, "--out", tmp_path / "leads.parquet")
    exported_rows = read_parquet_rows(tmp_path / "leads.parquet")
    assert list(exported_rows[0]) == ["nome", "cnpj_completo"]
    assert [row["cnpj_completo"] for row in exported_rows] == expected
    assert list(parse_csv_rows(cli("search", *options).stdout)[0]) == ["nome", "cnpj_completo"]


def test_excluded_activities_are_removed_by_prefix_code_and_business_type(registry, cli):
    rows = cli.read_table("estabelecimentos")
    excluded_prefixes = ("56", "4741500", "1091102", "4721102")
    expected = {row["cnpj_completo"] for row in rows if not (row["cnae_principal"] or "").startswith(excluded_prefixes)}
    assert 0 < len(expected) < len(rows)
    assert set(registry.export(exceto_cnae="56,4741-5/00,padaria")["cnpj_completo"]) == expected
    retail_count = sum(row["cnpj_completo"] in expected and (row["cnae_principal"] or "")[:2] == "47" for row in rows)
    assert registry.count(cnae="47", exceto_cnae=["4741500", "padaria"])["estabelecimentos"] == [retail_count]


@pytest.mark.parametrize(
    "fields",
    [
        {"ordenar": "capital"},
        {"ordenar": "nome:up"},
        {"ordenar": "nome,nome:desc"},
        {"colunas": "nome,email"},
        {"colunas": 'nome" from dim_porte --'},
        {"exceto_cnae": "xyzzy"},
        {"exceto_cnae": "0000000"},
    ],
)
def test_an_invalid_value_names_its_field(registry, fields):
    assert [capture_error(registry.search, **fields).field] == list(fields)


def test_a_star_schema_rejects_sorting_and_column_selection(registry, tmp_path):
    assert capture_error(registry.export, tmp_path, star=True, colunas="nome").field == "colunas"


def test_a_cursor_is_rejected_if_the_request_becomes_sorted(registry):
    assert capture_error(registry.search, ordenar="nome", cursor=registry.search(limit=1).cursor).field == "cursor"
