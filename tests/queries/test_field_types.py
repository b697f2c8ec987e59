"""No character of a filter's value, and no value of an option, is silently ignored."""

from collections import Counter

import pytest
import typer
from typer.testing import CliRunner

from rfb_assets.cli import app
from rfb_assets.identifiers import parse_cep, parse_cnae, parse_legal_nature
from tests.queries.conftest import capture_error, normalize_text


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *[("cnae", value) for value in ("-47", "−47", "+47", "!47", "47,-4741", "-padaria", -47)],
        *[("cnae", value) for value in ("47-", "47-41", "47 41", "47/41", ".47", "4.7", "47*")],
        *[("cep", value) for value in ("-29", "29-", "29-18", "29 18")],
        *[("natureza", value) for value in ("-2062", "2-1", "20.62")],
        *[("uf", "-ES"), ("municipio", "-Serra"), ("bairro", "!centro"), ("perto_de", "-Serra")],
        *[("situacao", "-1"), ("situacao", "<>ativa"), ("porte", ">1"), ("situacao_especial", "~falido")],
    ],
)
def test_a_sign_or_a_misplaced_separator_is_an_error(registry, field, value):
    error = capture_error(registry.count, **{field: value})
    assert error.field == field and str(value).split(",")[-1] in error.message


def test_a_negative_code_is_an_error_on_the_command_line(cli):
    assert "--cnae: '-47' starts with '-'" in cli.get_error_message("count", "--cnae=-47")


@pytest.mark.parametrize(
    ("parse", "texts", "expected"),
    [
        (parse_cnae, ["4741500", "4741-5/00", "47.41-5-00", "47.41.5.00", "4741 5 00", " 4741-500 "], "4741500"),
        (parse_cnae, ["111301", "111-3/01", "1.11-3/01", "01.11-3/01"], "0111301"),
        (parse_cnae, ["47415", "47.41-5"], "47415"),
        (parse_cnae, ["474", "47.4"], "474"),
        (parse_cep, ["29185000", "29185-000", "29.185-000", "29185 000"], "29185000"),
        (parse_cep, ["29185", "29.185"], "29185"),
        (parse_cep, ["1001000", "1001-000"], "1001000"),
        (parse_legal_nature, ["2062", "206-2", "206.2"], "2062"),
    ],
)
def test_a_code_is_parsed_in_its_usual_masks(parse, texts, expected):
    assert [parse(text) for text in texts] == [expected] * len(texts)


def test_bairros_of_one_name_are_counted_by_municipality(cli, registry):
    rows = [
        row
        for row in cli.read_table("estabelecimentos")
        if normalize_text(row["bairro"]) == "CENTRO" and row["uf"] == "ES"
    ]
    expected = Counter(str(row["sk_municipio"]) for row in rows if row["sk_municipio"] > 0)
    counts = registry.count("bairro", municipio=list(expected))
    assert len(expected) > 1
    assert {
        row["id_municipio_ibge"]: row["estabelecimentos"] for row in counts if row["bairro"] == "CENTRO"
    } == expected


def list_single_options():
    for name, command in typer.main.get_command(app).commands.items():
        for option in command.params:
            if option.param_type_name == "option" and not option.multiple:
                yield name, option.opts[0], option.is_flag


def test_every_single_valued_option_of_every_command_rejects_a_repeat(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options, command = list(list_single_options()), typer.main.get_command(app)
    assert {("serve", "--port", False), ("count", "--raio", False), ("export", "--exceto", False)} <= set(options)
    for name, flag, is_flag in options:
        with pytest.raises(Exception, match=f"{flag}.* takes one value, and was given 2 times"):
            command.commands[name].make_context(name, [flag, flag] if is_flag else [flag, "1", f"{flag}=2"])


def test_a_flag_and_its_negation_are_a_usage_error(released):
    result = CliRunner().invoke(app, ["count", "--mei", "--no-mei"], env=released.env)
    assert result.exit_code == 2 and "takes one value" in result.output
