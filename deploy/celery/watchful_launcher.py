"""Detect a dead worker. Celery keeps its task in the STARTED state, so the run would hold its queue slot."""

from dagster import DagsterRun
from dagster._core.launcher import CheckRunHealthResult, WorkerStatus
from dagster_celery.launcher import CeleryRunLauncher
from dagster_celery.tags import DAGSTER_CELERY_TASK_ID_TAG

INSPECT_TIMEOUT_S = 30


class HealthCheckingCeleryRunLauncher(CeleryRunLauncher):
    def terminate(self, run_id: str) -> bool:
        run = self._instance.get_run_by_id(run_id)
        if run and DAGSTER_CELERY_TASK_ID_TAG not in run.tags:
            self._instance.report_run_canceling(run)  # `rfb run` polls this status, and exits
            return True
        return super().terminate(run_id)

    def check_run_worker_health(self, run: DagsterRun) -> CheckRunHealthResult:
        if not (task_id := run.tags.get(DAGSTER_CELERY_TASK_ID_TAG)):
            return CheckRunHealthResult(WorkerStatus.RUNNING)  # `rfb run` started it, outside Celery
        task = self.celery.backend.get_task_meta(task_id)
        if task["status"] == "STARTED":
            worker = task["result"]["hostname"]
            responses = self.celery.control.inspect([worker], timeout=INSPECT_TIMEOUT_S).query_task(task_id) or {}
            if task_id not in responses.get(worker, {}):
                return CheckRunHealthResult(WorkerStatus.FAILED, f"Worker {worker} no longer reports task {task_id}.")
        return super().check_run_worker_health(run)
