"""Share a fixed number of worker slots among the zips of a month. A zip uses one slot, plus any idle slots."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Semaphore


class WorkerPool:
    """A pool in which each running thread holds one of `slots`. More threads than cores would thrash the CPU caches."""

    def __init__(self, worker_count: int) -> None:
        self.worker_count = worker_count
        self.slots = Semaphore(worker_count)
        self.executor = ThreadPoolExecutor(worker_count, "convert")

    def submit[In, Out](self, function: Callable[[In], Out], item: In) -> Future[Out]:
        """Run `function(item)` on the executor if a slot is free, and otherwise synchronously on the calling thread."""
        if self.slots.acquire(blocking=False):
            future = self.executor.submit(function, item)
            future.add_done_callback(lambda _: self.slots.release())
        else:
            future = Future()
            future.set_result(function(item))
        return future

    def map[In, Out](self, function: Callable[[In], Out], items: Iterable[In]) -> Iterator[Out]:
        """Yield `function(item)` for each of `items`, in order. Read-ahead is bounded to limit memory use."""
        window: deque[Future[Out]] = deque()
        for item in items:
            window.append(self.submit(function, item))
            while window and (window[0].done() or len(window) > 2 * self.worker_count):
                yield window.popleft().result()
        while window:
            yield window.popleft().result()
