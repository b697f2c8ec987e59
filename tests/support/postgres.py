"""A temporary PostgreSQL server on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest


def find_executable(program):
    """Return the path of `program`, also searching Debian's PostgreSQL directory, which is not on the PATH."""
    path = shutil.which(program) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{program}"), default=None)
    if not path:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{program} is not installed")
    return path


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def run_postgres_server(port, login, password):
    """Yield the URL of a server on `port`, with a database named `login`."""
    bin_directory = Path(find_executable("initdb")).resolve().parent
    # PostgreSQL refuses to run as root, and its system user cannot access pytest's temporary directories.
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as server_directory:

        def run_program(program, *arguments):
            env = os.environ | {"PGPASSWORD": password}
            subprocess.run([bin_directory / program, *arguments], user=user, cwd=server_directory, env=env, check=True)

        Path(server_directory, "password").write_text(password)
        for path in (server_directory, Path(server_directory, "password")) if user else ():
            shutil.chown(path, user)
        run_program("initdb", "data", f"-U{login}", "--pwfile=password", "--auth=scram-sha-256", "-EUTF8", "--no-sync")
        run_program("pg_ctl", "start", "-Ddata", "-llog", "-o", f"-h127.0.0.1 -p{port} -k{server_directory} -F")
        try:
            run_program("createdb", "-h127.0.0.1", f"-p{port}", f"-U{login}", login)
            yield f"postgresql://{login}:{password}@127.0.0.1:{port}/{login}"
        finally:
            run_program("pg_ctl", "stop", "-Ddata", "-mimmediate")
