"""Run a parser in a subprocess, which is killed at its memory limit or its timeout.

A workbook is compressed and is parsed by native code, which no thread can interrupt and which aborts its process when
an allocation fails.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.input_files.limits import MEGABYTE, TOO_LARGE_ADVICE, ParseLimits

POLL_INTERVAL_SECONDS = 0.01


def run_with_limits[T](function: Callable[[], T], limits: ParseLimits, file_name: str) -> T:
    """Call the picklable `function` in a subprocess, and return its result or raise its AnswerError."""
    # `multiprocessing` is not used, because it would import the caller's __main__ again.
    command = [sys.executable, "-P", "-m", __name__]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    with tempfile.TemporaryFile() as request, tempfile.TemporaryFile() as response, tempfile.TemporaryFile() as log:
        pickle.dump(function, request)
        request.seek(0)
        with subprocess.Popen(command, stdin=request, stdout=response, stderr=log, env=environment) as process:
            try:
                _wait_for_process(process, limits, file_name)
            finally:
                process.kill()
        if process.returncode:
            log.seek(0)
            last_line = log.read().decode(errors="replace").strip().rpartition("\n")[2]
            message = (
                f"Cannot read {file_name}: the parser exited with status {process.returncode}. The file is corrupt, "
                "or has cells far outside the list. Copy the list to a new .xlsx or CSV file."
            )
            raise AnswerError(Code.INVALID, message) from ChildProcessError(last_line)
        response.seek(0)
        result: T | AnswerError = pickle.load(response)
    if isinstance(result, AnswerError):
        raise result
    return result


def _wait_for_process(process: subprocess.Popen[bytes], limits: ParseLimits, file_name: str) -> None:
    deadline = time.monotonic() + limits.timeout_seconds
    while process.poll() is None:
        if _get_resident_bytes(process.pid) > limits.memory_bytes:
            exceeded_limit = f"memory limit of {limits.memory_bytes // MEGABYTE:,} MB"
        elif time.monotonic() > deadline:
            exceeded_limit = f"timeout of {limits.timeout_seconds:.3g} s"
        else:
            time.sleep(POLL_INTERVAL_SECONDS)
            continue
        raise AnswerError(Code.TOO_LARGE, f"Parsing {file_name} exceeded its {exceeded_limit}. {TOO_LARGE_ADVICE}")


def _get_resident_bytes(pid: int) -> int:
    """Return the resident memory of process `pid`. It is polled because macOS and Windows enforce no memory rlimit."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        # On Windows, a virtual environment's python.exe is a launcher whose child is the interpreter.
        return sum(member.memory_info().rss for member in (process, *(process.children() if psutil.WINDOWS else ())))
    return 0


def _serve_request() -> None:
    try:
        result = pickle.load(sys.stdin.buffer)()
    except AnswerError as error:
        result = error
    pickle.dump(result, sys.stdout.buffer)


if __name__ == "__main__":
    _serve_request()
