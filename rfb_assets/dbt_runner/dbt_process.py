"""Run dbt in a subprocess, and print one JSON line for each finished node and each error.

dagster-dbt's launcher queries the package index for dbt's latest version on every run, and leaves dbt writing to the
build directory after its parent is killed. This module does neither.
"""

import gc
import json
import os
import sys
from threading import Thread
from typing import Any

import psutil


def _exit_with_parent(parent: psutil.Process) -> None:
    parent.wait()
    os._exit(1)


def _print_message(**message: object) -> None:
    sys.stdout.write(json.dumps(message) + "\n")
    sys.stdout.flush()


def _list_exception_types(error: BaseException | None) -> list[str]:
    """Return the class names of `error` and of the exceptions that it wraps."""
    return [type(error).__name__, *_list_exception_types(error.__cause__ or error.__context__)] if error else []


def _report_event(event: Any) -> None:
    if event.info.name == "NodeFinished":
        result = event.data.run_result
        metrics = {"failures": result.num_failures, "seconds": result.execution_time}
        _print_message(node=event.data.node_info.unique_id, status=result.status, message=result.message, **metrics)
    elif event.info.level == "error" and event.info.msg:
        _print_message(error=event.info.msg)
    # dbt's results keep only an exception's text, but it fires events from its `except` blocks, on the same thread.
    if exception_types := _list_exception_types(sys.exception()):
        _print_message(exception_types=exception_types)


if __name__ == "__main__":
    Thread(target=_exit_with_parent, args=[psutil.Process(int(sys.argv[1]))], daemon=True).start()
    # most objects live until the process exits, so frequent garbage collection only adds CPU time
    gc.set_threshold(200_000)
    from dbt.cli.main import dbtRunner

    run: Any = dbtRunner(callbacks=[_report_event]).invoke(sys.argv[2:])
    _print_message(
        queries={result.node.unique_id: result.node.compiled_code for result in run.result or () if result.failures}
    )
    if run.exception:
        _print_message(error=str(run.exception), exception_types=_list_exception_types(run.exception))
    os._exit(0 if run.success else 1)
