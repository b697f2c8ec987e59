"""The wrappers that every step runs in: failure tracking, and the choice between computing and re-emitting."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps

import dagster as dg

from rfb_assets.defs import private_api
from rfb_assets.defs.reemit import reemit_events
from rfb_assets.defs.resources import Events, raise_as_failure
from rfb_assets.pipeline.run_context import RunContext


@contextmanager
def track_step(context: dg.AssetExecutionContext, run: RunContext) -> Iterator[None]:
    """Record a failure of the enclosed step in `run`, and raise an `RfbError` without its traceback."""
    private_api.set_check_partition(context.run, run.month)
    asset_names = [key.to_user_string() for key in context.selected_asset_keys]
    try:
        yield
    except BaseException as error:
        if not any(asset.status == "failed" for asset in run.audit_trail.assets.values()):
            for name in asset_names:
                if run.audit_trail.assets[name].status == "skipped":
                    run.audit_trail.record_asset(name, "failed")
        raise_as_failure(run.record_failure(error))
    run.pending_assets.difference_update(asset_names)


def skip_if_up_to_date(compute: Callable[[dg.AssetExecutionContext, RunContext], Events]) -> Callable[..., Events]:
    """Return a tracked step that calls `compute`, or re-emits its stored events if `run.should_reemit`."""

    @wraps(compute)
    def execute_step(context: dg.AssetExecutionContext, run: RunContext) -> Events:
        with track_step(context, run):
            yield from reemit_events(context, run) if run.should_reemit else compute(context, run)

    return execute_step
