"""Test the scheduling examples in docs/scheduling.md."""

import configparser
import plistlib
import shutil
import subprocess

import pytest
import yaml

from tests.support.pipeline import BIN, CHECKOUT

RECIPES = CHECKOUT / "deploy" / "schedule"


def read_systemd_commands():
    unit = configparser.ConfigParser()
    unit.read(RECIPES / "rfb.service")
    return [unit["Service"]["ExecStart"].removeprefix(unit["Service"]["WorkingDirectory"] + "/")]


def read_launchd_commands():
    job = plistlib.loads((RECIPES / "rfb-assets.plist").read_bytes())
    return [" ".join(job["ProgramArguments"]).removeprefix(job["WorkingDirectory"] + "/")]


def read_github_commands():
    steps = yaml.safe_load((RECIPES / "github-actions.yml").read_text())["jobs"]["release"]["steps"]
    return [step["run"] for step in steps if "bin/rfb" in step.get("run", "")]


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_units(tmp_path):
    for name in ("rfb.service", "rfb.timer"):
        (tmp_path / name).write_text((RECIPES / name).read_text().replace("/srv/rfb/.venv/bin", str(BIN)))
    result = subprocess.run(["systemd-analyze", "verify", tmp_path / "rfb.timer"], capture_output=True, text=True)
    assert result.returncode == 0 and "rfb." not in result.stderr, result.stderr


def test_the_workflow_follows_githubs_schema():
    command = [BIN / "check-jsonschema", "--builtin-schema", "vendor.github-workflows"]
    subprocess.run([*command, RECIPES / "github-actions.yml"], check=True)


@pytest.mark.journey
def test_each_recipes_commands_work_with_nothing_but_a_dotenv(environment, tmp_path):
    (tmp_path / ".venv").symlink_to(BIN.parent)
    settings = environment.env | {"RFB_ESPERA_S": "0"}
    (tmp_path / ".env").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))

    for command in (*read_systemd_commands(), *read_launchd_commands(), *read_github_commands()):
        subprocess.run(command.split(), cwd=tmp_path, env={"PATH": "/usr/bin:/bin"}, check=True)
        assert (environment.data_paths.gold / "_versao.json").exists()
