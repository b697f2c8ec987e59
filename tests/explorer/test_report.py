import re
from dataclasses import replace
from statistics import mean

import pytest
from bs4 import BeautifulSoup
from typer.testing import CliRunner

import rfb_assets
from rfb_assets.cli.report import app
from rfb_assets.errors import RfbError
from rfb_assets.explorer.charts import render_yearly_chart
from rfb_assets.explorer.language import load_language
from rfb_assets.explorer.report import Report
from rfb_assets.queries.definitions import STUDY
from rfb_assets.queries.engine import QueryEngine
from rfb_assets.queries.market.results import AnnualEvents
from tests.explorer.conftest import ITARANA, LINHARES, VITORIA, get_element_text, read_gold_rows
from tests.queries.market.conftest import CLOTHING_CNAE, LOCKSMITH_CNAE, MARKUP_TEXT

SERRA = 3205002


def build_report(environment, **values):
    with QueryEngine(environment.load_settings()).open_session() as session:
        return Report(STUDY.execute(session, STUDY.request.parse(**values)), session.release)


def parse_report(report):
    return BeautifulSoup(report.html, "html.parser")


def run_report_command(environment, *arguments):
    return CliRunner().invoke(app, ["report", *map(str, arguments)], env=environment.env, catch_exceptions=False)


@pytest.fixture(scope="module")
def serra_report(demo_environment):
    return build_report(demo_environment, cnae=CLOTHING_CNAE, municipio=SERRA)


def test_the_report_starts_with_the_verdict_and_states_its_limitations(demo_environment):
    page = parse_report(build_report(demo_environment, cnae=CLOTHING_CNAE, municipio=VITORIA))
    headings = [get_element_text(heading) for heading in page.select("h2")]
    assert headings[0] == "Vitória tem menos concorrentes do que cidades parecidas."
    assert "O que estes números não dizem" in headings and "Não é uma previsão de vendas" in get_element_text(
        page.select_one(".answer")
    )
    assert "47.81-4-00" in get_element_text(page.select_one(".method"))


def test_a_small_municipality_without_competitors_shows_that_this_is_common_and_the_nearest_one(demo_environment):
    report = build_report(demo_environment, cnae=LOCKSMITH_CNAE, municipio=ITARANA)
    summary = get_element_text(parse_report(report).select_one(".answer"))
    assert "Itarana não tem concorrentes, mas isso é comum em cidades parecidas." in summary
    assert re.search(rf"mais próximo fica em {report.study.municipio.concorrente_mais_proximo}, a [\d,]+ km", summary)


def test_the_metrics_match_the_registry_in_html_and_markdown(demo_environment, serra_report, clothing_stores):
    stores = [store for store in clothing_stores if store["sk_municipio"] == SERRA]
    [municipality] = read_gold_rows(demo_environment, "dim_municipio", f"sk_municipio = {SERRA}")
    age = f"{mean(store['idade_anos'] for store in stores):.1f}".removesuffix(".0").replace(".", ",")
    oldest = min(stores, key=lambda store: store["dat_inicio_atividade"])
    for document in (get_element_text(parse_report(serra_report)), serra_report.markdown.replace("**", "")):
        assert f"Há {len(stores)} concorrentes em atividade." in document
        assert f"{age} de idade média, em anos" in document
        assert f"{municipality['populacao']:_} moradores em".replace("_", ".") in document
        assert (
            f"{round(municipality['populacao'] / len(stores)):_} moradores por concorrente, aqui".replace("_", ".")
            in document
        )
        assert f"{oldest['dat_inicio_atividade']:%d/%m/%Y}" in document


def test_the_report_has_no_internal_names_and_pluralizes_correctly(serra_report):
    single_competitor_study = replace(
        serra_report.study, municipio=replace(serra_report.study.municipio, ativos=1, ativos_por_10k_hab=0.0008)
    )
    page_text = get_element_text(parse_report(replace(serra_report, study=single_competitor_study)).body)
    assert "Há 1 concorrente em atividade." in page_text and "12.500.000 moradores por concorrente" in page_text
    assert serra_report.study.verificacoes and not re.search(r"\w_\w|None|[a-z]\.[A-Z]|\*\*\*", page_text)


def test_the_density_rank_counts_only_municipalities_with_a_competitor(
    serra_report, active_count_by_municipality, demo_environment
):
    municipalities = read_gold_rows(demo_environment, "dim_municipio", "sigla_uf = 'ES'")
    density = {
        municipality["sk_municipio"]: active_count_by_municipality[municipality["sk_municipio"]]
        / municipality["populacao"]
        for municipality in municipalities
    }
    rank, ranked_count = (
        1 + sum(other_density > density[SERRA] for other_density in density.values()),
        sum(map(bool, density.values())),
    )
    assert f"Serra é a {rank}ª das {ranked_count} cidades do estado que têm algum." in get_element_text(
        parse_report(serra_report)
    )


def test_names_are_escaped_and_the_report_loads_no_resources(demo_environment):
    report = build_report(demo_environment, cnae=CLOTHING_CNAE, municipio=LINHARES)
    page = parse_report(report)
    assert MARKUP_TEXT in get_element_text(page) and page.select("svg path")
    assert not page.select("script, link, img, iframe, form, [src], [href]") and "url(" not in report.html
    assert r"\<script\>alert(1)\</script\> \| \[a\](b) \*x\*" in report.markdown
    assert not re.search(r"(?<!\\)<", report.markdown)


def test_the_report_equals_the_study_page_without_its_controls(client, serra_report):
    query = f"?cnae={CLOTHING_CNAE}&municipio={SERRA}"
    assert client.get(f"/estudo/relatorio{query}").text == serra_report.html
    explorer_page = client.get_page(f"/estudo{query}").main
    for control in explorer_page.select(".button, .filters"):
        control.decompose()
    assert get_element_text(explorer_page) == get_element_text(parse_report(serra_report).main)


@pytest.mark.parametrize(
    ("arguments", "expected_prefix"),
    [
        ("--out a.html", '<!doctype html>\n<html lang="pt-BR">'),
        ("--out a.md --municipio Serra --uf ES --cnae 4741-5/00 --raio 0 --fornecedores 4679601,2071100", "Estudo de"),
        ("--out a.MD --cnae 1091102 --cnae 4721102 --idioma en", "Market study\n\n# Padaria"),
    ],
)
def test_the_command_writes_each_format_and_language(
    demo_environment, tmp_path, monkeypatch, arguments, expected_prefix
):
    monkeypatch.chdir(tmp_path)
    assert run_report_command(demo_environment, *arguments.split()).exit_code == 0
    assert next(tmp_path.iterdir()).read_text(encoding="utf-8").startswith(expected_prefix)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("--raio nan", "--raio"), ("--raio -1", "--raio"), ("--uf ES", "rfb where"), ("--out a.pdf", "ends in .html")],
)
def test_invalid_arguments_are_rejected_without_writing_a_file(
    demo_environment, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(RfbError, match=message):
        run_report_command(demo_environment, *arguments.split(), *([] if "--out" in arguments else ["--out", "a.html"]))
    assert not list(tmp_path.iterdir())


def test_the_real_sample_has_a_report_for_a_capital_and_for_an_empty_market(released_sample):
    assert "Há " in build_report(released_sample, cnae="4781400", municipio="São Paulo/SP").markdown
    remote_markdown = build_report(released_sample, cnae="4789004", municipio="Novo Airão/AM").markdown
    assert "nem aberto nem fechado" in remote_markdown and re.search(
        r"mais próximo fica em .*, a \*\*[\d.]{3,} km", remote_markdown
    )


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--cnae 1091102 --cnae 4721102 --municipio Sorocaba/SP", "Há 2 concorrentes em atividade."),
        ("--cnae 4789004 --municipio 3550308", "São Paulo é a 5ª das 5 cidades do estado que têm algum."),
    ],
)
def test_the_real_samples_reports_have_the_known_values(released_sample, tmp_path, arguments, expected):
    run_report_command(released_sample, "--out", tmp_path / "a.md", *arguments.split())
    assert expected in (tmp_path / "a.md").read_text(encoding="utf-8")


def test_vila_velha_is_about_4_km_from_vitoria(released_sample):
    page = parse_report(build_report(released_sample, cnae="4781400", municipio="Vitória/ES"))
    row = page.find(string="Vila Velha/ES").find_parent("tr")
    assert 3 <= float(get_element_text(row.td).replace(",", ".")) <= 5


def test_the_python_api_returns_and_writes_the_same_report(demo_environment, serra_report, tmp_path):
    with rfb_assets.open(demo_environment.data_paths.root) as registry:
        assert registry.report(CLOTHING_CNAE, SERRA).html == serra_report.html
        registry.report(CLOTHING_CNAE, SERRA, out=tmp_path / "a.md")
        with pytest.raises(RfbError, match="idioma: Expected a supported language, got 'fr'"):
            registry.report(CLOTHING_CNAE, SERRA, idioma="fr")
    assert (tmp_path / "a.md").read_text(encoding="utf-8") == serra_report.markdown


def test_a_run_writes_the_configured_cases_report(demo_environment):
    [report_path] = demo_environment.data_paths.root.glob("relatorios/*.html")
    assert get_element_text(BeautifulSoup(report_path.read_text(encoding="utf-8"), "html.parser").h1).endswith(
        "em Fundão/ES"
    )


def test_a_chart_of_small_counts_has_integer_ticks():
    years = [AnnualEvents(2024, 0, 0, 0, 0), AnnualEvents(2025, 0, 0, 0, 0), AnnualEvents(2026, 1, 0, 0, 0)]
    labels = BeautifulSoup(render_yearly_chart(years, load_language("pt")), "html.parser").select("text")
    assert sorted(map(get_element_text, labels)) == ["0", "1", "2026"]
