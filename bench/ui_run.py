"""Run a month as the UI does, queued and launched by the daemon, and print the time since submission.

python -m bench --against 'ui=.venv/bin/python -m bench.ui_run {rfb} {bd} {month} {work}'
"""

import sys
import time
from pathlib import Path

from dagster_graphql import DagsterGraphQLClient

from rfb_assets.storage.paths import DataPaths
from tests.support.pipeline import PipelineEnvironment
from tests.support.ui import run_dagster_ui, wait_until

if __name__ == "__main__":
    rfb_directory, bd_directory, month, work_directory = sys.argv[1:]
    with run_dagster_ui(
        PipelineEnvironment(DataPaths(Path(work_directory) / "dados"), Path(rfb_directory), Path(bd_directory), [])
    ) as (
        url,
        instance,
    ):
        client = DagsterGraphQLClient("127.0.0.1", int(url.rpartition(":")[2]))
        start_time = time.perf_counter()
        run_id = client.submit_job_execution("rfb_mensal", tags={"dagster/partition": month})
        wait_until(lambda: instance.get_run_by_id(run_id).is_finished, "the run", timeout_s=3600)
        run = instance.get_run_by_id(run_id)
        print(f"{run.status.name} in {time.perf_counter() - start_time:.1f} s since submission")
    sys.exit(not run.is_success)
