"""Run the manual's `sh` blocks on the demo data. `console` and `bash` blocks need other data or services."""

import os
import re
import subprocess
import sys

import pytest

from tests.support.pipeline import BIN, CHECKOUT

PAGES = [*sorted(CHECKOUT.glob("*.md")), *sorted(CHECKOUT.glob("docs/*.md"))]
LINK = re.compile(r"\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)")


def find_code_blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text(encoding="utf-8"))


def extract_rfb_script(page):
    return "".join(block for block in find_code_blocks(page, "sh") if re.search("^rfb ", block, re.MULTILINE))


def run_command(command, directory):
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_ORIGEM")}
    environment["PATH"] = f"{BIN}{os.pathsep}{environment['PATH']}"
    result = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-4000:]
    return result.stdout


@pytest.fixture(scope="module")
def demo_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("manual")
    assert "serve --demo" in run_command([BIN / "rfb", "demo"], directory)
    return directory / "dados-demo"


@pytest.mark.journey
@pytest.mark.parametrize("page", [page for page in PAGES if extract_rfb_script(page)], ids=lambda page: page.name)
def test_the_commands_of_a_page_run(page, demo_directory):
    run_command(["bash", "-euxc", extract_rfb_script(page)], demo_directory)


@pytest.mark.journey
def test_the_python_examples_run(demo_directory):
    (example,) = find_code_blocks(CHECKOUT / "README.md", "python")
    assert "CASA DAS CORES" in run_command([sys.executable, "-c", f"{example}print(shops['nome'][0])"], demo_directory)
    examples = "".join(find_code_blocks(CHECKOUT / "docs" / "python.md", "python"))
    assert "municipio ('Fundão/ES'" in run_command([sys.executable, "-c", examples], demo_directory.parent)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_has_a_target(page):
    for name, anchor in LINK.findall(page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall("^#+ (.+)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], name
