from threading import Barrier, Event, current_thread

import pytest

from rfb_assets.ingestion.worker_pool import WorkerPool

TIMEOUT_S = 10


def test_tasks_run_on_the_calling_thread_when_no_slot_is_free():
    pool = WorkerPool(1)
    with pool.slots:
        assert list(pool.map(lambda _: current_thread(), range(3))) == [current_thread()] * 3


def test_single_caller_uses_all_sixteen_workers():
    pool, barrier = WorkerPool(16), Barrier(16, timeout=TIMEOUT_S)
    with pool.slots:
        assert sorted(pool.map(lambda _: barrier.wait(), range(16))) == list(range(16))


def test_results_are_ordered_when_tasks_finish_out_of_order():
    pool, second_finished = WorkerPool(2), Event()

    def process_item(number):
        assert second_finished.wait(TIMEOUT_S) if number == 0 else not second_finished.set()
        return number

    with pool.slots:
        assert list(pool.map(process_item, range(100))) == list(range(100))


def test_worker_error_propagates_to_the_caller_and_releases_its_slot():
    pool = WorkerPool(2)
    with pool.slots:
        with pytest.raises(ZeroDivisionError):
            list(pool.map(lambda number: 1 / number, [0]))
        assert pool.slots.acquire(timeout=TIMEOUT_S)
