"""Test the compose file by running its commands and configuration as local processes, without containers."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress

import httpx
import psutil
import pytest
import yaml
from dagster._core.instance.ref import InstanceRef

from tests.conftest import generate_environment
from tests.support.pipeline import BIN, CHECKOUT, compute_gold_digest, query_gold, read_gold_version, run_rfb
from tests.support.postgres import find_executable, find_free_port, run_postgres_server

SERVICES = yaml.safe_load((CHECKOUT / "docker-compose.yml").read_text())["services"]
IMAGE_WORKDIR = "/srv/rfb"
TIMEOUT_S = 600
JOB = {"repositoryLocationName": "rfb_assets", "repositoryName": "__repository__"}


def test_the_compose_file_follows_the_compose_schema():
    command = [BIN / "check-jsonschema", "--builtin-schema", "vendor.compose-spec", CHECKOUT / "docker-compose.yml"]
    subprocess.run(command, check=True)


def test_only_the_ui_and_the_api_are_published_and_only_on_loopback():
    published = {name: service["ports"] for name, service in SERVICES.items() if "ports" in service}
    address = "${RFB_API_ENDERECO:-127.0.0.1}"
    assert published == {"webserver": ["127.0.0.1:3000:3000"], "api": [address + ":${RFB_API_PORTA:-8000}:8000"]}
    assert f"--published-on={address}" in SERVICES["api"]["command"]


def test_a_directory_of_zips_has_the_same_name_in_the_containers():
    assert f"./zips:{IMAGE_WORKDIR}/zips:ro" in SERVICES["daemon"]["volumes"]


def test_the_github_workflow_follows_its_schema():
    workflow = CHECKOUT / ".github" / "workflows" / "ci.yml"
    subprocess.run([BIN / "check-jsonschema", "--builtin-schema", "vendor.github-workflows", workflow], check=True)


def test_the_image_runs_as_a_user_in_the_directory_that_compose_expects():
    steps = dict(re.findall(r"^(USER|WORKDIR) (.+)", (CHECKOUT / "Dockerfile").read_text(), re.MULTILINE))
    assert steps == {"USER": "rfb", "WORKDIR": IMAGE_WORKDIR}


def run_image_install_step(directory, motherduck):
    """Run the Dockerfile's install step in `directory`, with `pip` and `uv` stubs that print their arguments."""
    dockerfile = (CHECKOUT / "Dockerfile").read_text().replace("\\\n", "")
    command = re.search(r"^ARG MOTHERDUCK=false\nRUN (.+)", dockerfile, re.MULTILINE)[1]
    shutil.copy(CHECKOUT / "requirements.lock", directory)
    stubs = 'pip() { echo pip "$@"; }; uv() { echo uv "$@"; }; '
    environment = {"PATH": os.defpath, "MOTHERDUCK": motherduck}
    return subprocess.run(["sh", "-c", stubs + command], cwd=directory, env=environment, capture_output=True, text=True)


@pytest.mark.skipif(sys.platform != "linux", reason="the step uses GNU sed")
@pytest.mark.parametrize(
    ("motherduck", "expected_extras", "expected_unpinned"),
    [("", "postgres,celery", []), ("false", "postgres,celery", []), ("true", "postgres,celery,motherduck", ["duckdb"])],
)
def test_the_motherduck_build_argument_unpins_only_duckdb(tmp_path, motherduck, expected_extras, expected_unpinned):
    assert run_image_install_step(tmp_path, motherduck).stdout.endswith(f" requirements.lock .[{expected_extras}]\n")
    original, edited = (set((path / "requirements.lock").read_text().splitlines()) for path in (CHECKOUT, tmp_path))
    assert [line.partition("==")[0] for line in original - edited] == expected_unpinned


def test_an_invalid_motherduck_build_argument_fails_the_build(tmp_path):
    result = run_image_install_step(tmp_path, "yes")
    assert (result.returncode, result.stdout) == (1, "") and "must be true or false, got 'yes'" in result.stderr


def test_compose_sets_the_build_argument_when_motherduck_is_configured():
    assert SERVICES["daemon"]["build"]["args"] == {"MOTHERDUCK": "${MOTHERDUCK_BANCO:+true}"}


@pytest.mark.parametrize("workflow", [".github/workflows/ci.yml", "deploy/schedule/github-actions.yml"])
def test_workflows_use_no_action_older_than_v7(workflow):
    majors = re.findall(r"uses: actions/(?:checkout|setup-python)@v(\d+)", (CHECKOUT / workflow).read_text())
    assert min(map(int, majors)) >= 7


def kill_process_group(process):
    if process.returncode is None:
        with suppress(ProcessLookupError, psutil.NoSuchProcess):
            children = psutil.Process(process.pid).children(recursive=True)
            os.killpg(process.pid, signal.SIGKILL)
            for child in children:  # Some child processes start their own process group.
                with suppress(psutil.NoSuchProcess):
                    child.kill()
        process.wait()


class ComposeStack(ExitStack):
    """A test double for Docker, which uses `directory` as the image and loopback ports as the network."""

    def __init__(self, directory):
        super().__init__()
        self.directory, self.dotenv, self.processes = directory, {}, {}
        self.ports = {name: find_free_port() for name in ("postgres", "redis", "webserver", "api")}
        shutil.copytree(CHECKOUT / "deploy", directory / "deploy")
        shutil.copy(CHECKOUT / "workspace.yaml", directory)

    def resolve_placeholders(self, text):
        text = re.sub(r"\$\{(\w+):-([^}]*)\}", lambda match: self.dotenv.get(match[1], match[2]), str(text))
        text = re.sub(r"(postgres|redis):\d+", lambda match: f"127.0.0.1:{self.ports[match[1]]}", text)
        served = {"3000": self.ports["webserver"], "8000": self.ports["api"]}
        text = re.sub(r"(?<=[=:])[38]000\b", lambda match: str(served[match[0]]), text)
        return text.replace("0.0.0.0", "127.0.0.1").replace(IMAGE_WORKDIR, str(self.directory))

    def build_environment(self, service):
        service_variables = {
            name: self.resolve_placeholders(value) for name, value in SERVICES[service].get("environment", {}).items()
        }
        return os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"} | self.dotenv | service_variables

    def spawn_process(self, name, command, **options):
        log = self.enter_context((self.directory / f"{name}.log").open("a"))
        process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True, **options)
        self.processes[name] = process
        self.callback(kill_process_group, process)

    def start_service(self, service, *arguments, name=None):
        command = [*map(self.resolve_placeholders, SERVICES[service]["command"]), *arguments]
        self.spawn_process(name or service, command, env=self.build_environment(service), cwd=self.directory)

    def start_worker(self, name):
        self.start_service("worker", f"--hostname=celery@{name}", name=name)

    def wait_until_healthy(self, service, *arguments, program=None):
        _, first, *rest = map(self.resolve_placeholders, SERVICES[service]["healthcheck"]["test"])
        command, env = [program or first, *rest, *arguments], self.build_environment(service)
        self.wait_until(
            f"a healthy {service}", lambda: not subprocess.run(command, env=env, capture_output=True).returncode
        )

    def start_postgres(self):
        port, variables = self.ports["postgres"], self.build_environment("postgres")
        self.enter_context(run_postgres_server(port, variables["POSTGRES_USER"], variables["POSTGRES_PASSWORD"]))
        self.wait_until_healthy("postgres", f"--port={port}", program=find_executable("pg_isready"))

    def wait_until(self, description, condition):
        deadline = time.monotonic() + TIMEOUT_S
        while not (value := condition()):
            dead = [name for name, process in self.processes.items() if process.poll() is not None]
            assert not dead and time.monotonic() < deadline, (
                f"Waiting for {description}; exited: {dead}\n{self.read_logs()}"
            )
            time.sleep(2)
        return value

    def read_logs(self):
        return "\n".join(f"--- {log.name}\n{log.read_text()[-2500:]}" for log in self.directory.glob("*.log"))

    def query_graphql(self, text, **variables):
        url = f"http://127.0.0.1:{self.ports['webserver']}/graphql"
        response = httpx.post(url, json={"query": text, "variables": variables}, timeout=60, trust_env=False).json()
        assert "errors" not in response, response
        return next(iter(response["data"].values()))

    def launch_run(self, month):
        launched = self.query_graphql(
            "mutation($params: ExecutionParams!) { launchRun(executionParams: $params) { __typename } }",
            params={
                "selector": JOB | {"jobName": "rfb_mensal"},
                "executionMetadata": {"tags": [{"key": "dagster/partition", "value": month}]},
            },
        )
        assert launched == {"__typename": "LaunchRunSuccess"}

    def launch_backfill(self, months):
        launched = self.query_graphql(
            """mutation($params: LaunchBackfillParams!) { launchPartitionBackfill(backfillParams: $params) {
                ... on LaunchBackfillSuccess { backfillId } ... on PythonError { message } } }""",
            params={
                "selector": {"partitionSetName": "rfb_mensal_partition_set", "repositorySelector": JOB},
                "partitionNames": months,
            },
        )
        assert "backfillId" in launched, launched
        return launched["backfillId"]

    def list_runs(self):
        runs = self.query_graphql("{ runsOrError { ... on Runs { results { status startTime endTime } } } }")
        return runs["results"][::-1]

    def has_sensor_ticked(self):
        sensor = self.query_graphql(
            """query($sensor: SensorSelector!) { sensorOrError(sensorSelector: $sensor) {
                ... on Sensor { sensorState { ticks(statuses: [SKIPPED, FAILURE]) { status } } } } }""",
            sensor=JOB | {"sensorName": "novo_mes"},
        )
        return sensor["sensorState"]["ticks"]


def test_the_default_profile_is_a_valid_instance_that_takes_one_run_at_a_time(tmp_path):
    home = ComposeStack(tmp_path).build_environment("daemon")["DAGSTER_HOME"]
    settings = InstanceRef.from_dir(home).settings

    assert settings["concurrency"]["runs"]["max_concurrent_runs"] == 1
    assert settings["telemetry"] == {"enabled": False}


@pytest.mark.parametrize("token", ["", "a-secret-of-some-length"], ids=["by default", "with a token"])
def test_the_api_is_healthy_before_any_release_and_rejects_other_hosts(token, tmp_path):
    with ComposeStack(tmp_path) as stack:
        stack.dotenv = {"RFB_API_TOKEN": token}
        stack.start_service("api", "--workers=1")
        stack.wait_until_healthy("api")

        url = f"http://127.0.0.1:{stack.ports['api']}/api/v1/openapi.json"
        with httpx.Client(headers={"origin": "https://example.test"}, timeout=60, trust_env=False) as client:
            assert client.get(url).status_code == (401 if token else 200)
            response = client.get(url, auth=("rfb", token))
            assert response.status_code == 200 and "access-control-allow-origin" not in response.headers
            assert client.get(url, auth=("rfb", token), headers={"host": "example.test"}).status_code == 400


@pytest.mark.journey
def test_a_backfill_on_two_celery_workers_survives_a_killed_worker_and_equals_the_months_in_order(released, tmp_path):
    find_executable("initdb"), find_executable("redis-server")
    environment = generate_environment(tmp_path / "stack", months=4)
    months, source_directory = [generated.month for generated in environment.months], tmp_path / "offered"
    source_directory.mkdir()

    with ComposeStack(tmp_path / "stack") as stack:
        stack.dotenv = {
            "COMPOSE_PROFILES": "celery",
            "RFB_ORIGEM": str(source_directory),
            "BD_ORIGEM": str(environment.bd),
        }
        stack.start_postgres()
        stack.start_service("redis", "--bind", "127.0.0.1", "--port", str(stack.ports["redis"]))
        stack.start_service("webserver")
        stack.wait_until_healthy("webserver")
        stack.start_service("daemon")
        stack.start_worker("worker-1")
        # The sensor is enabled. Its first tick finds no month, and its next tick is one hour later.
        stack.wait_until("the sensor's first tick", stack.has_sensor_ticked)
        shutil.copytree(environment.rfb, source_directory, dirs_exist_ok=True)

        stack.launch_run(months[0])
        stack.wait_until("a run to kill", lambda: any(environment.data_paths.attempts.glob("*.json")))
        kill_process_group(stack.processes.pop("worker-1"))
        stack.start_worker("worker-1")
        stack.start_worker("worker-2")

        stack.launch_backfill(months[::-1])
        stack.wait_until("the backfill", lambda: sum(bool(run["endTime"]) for run in stack.list_runs()) == 5)
        killed, *runs = stack.list_runs()
        assert [run["status"] for run in (killed, *runs)] == ["FAILURE"] + ["SUCCESS"] * 4, stack.read_logs()

    assert any(first["startTime"] < second["startTime"] < first["endTime"] for first in runs for second in runs)
    for worker in ("worker-1", "worker-2"):
        assert re.search(r"Task execute_job\S+ succeeded", (stack.directory / f"{worker}.log").read_text())

    in_order = released.copy(tmp_path / "in order")
    run_rfb(in_order.env | {"RFB_ORIGEM": str(environment.rfb)}, "run", "--month", f"{months[2]}..{months[3]}")
    assert read_gold_version(environment.data_paths)["mes_referencia"] == months[3]
    assert compute_gold_digest(environment.data_paths) == compute_gold_digest(in_order.data_paths)
    changes = query_gold(
        environment.data_paths, "select count(*) from fct_mudancas group by mes_referencia order by mes_referencia"
    )
    assert changes == [(generated.changes.num_rows,) for generated in environment.months[1:]]
