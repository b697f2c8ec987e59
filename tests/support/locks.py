from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from rfb_assets.storage.locks import lock_month


@contextmanager
def lock_month_in_thread(data_paths, month):
    """Hold the lock of `month` in another thread, to simulate another process that holds the lock."""
    lock = lock_month(data_paths, month)
    with ThreadPoolExecutor(1) as executor:
        executor.submit(lock.__enter__).result()
        try:
            yield
        finally:
            executor.submit(lock.__exit__, None, None, None).result()
