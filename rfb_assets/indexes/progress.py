"""The progress bar of an index build."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

type ProgressCallback = Callable[[int], object]
"""A function that is called with the number of rows that were just indexed."""


@contextmanager
def show_progress(row_count: int) -> Iterator[ProgressCallback]:
    """Show a bar of `row_count` steps on standard error, and yield the function that advances it."""
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), redirect_stdout=False, refresh_per_second=2) as progress:
        yield partial(progress.advance, progress.add_task("Indexing the registry", total=row_count))
