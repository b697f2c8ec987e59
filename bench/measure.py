"""Measurement of the time, memory and disk usage of a command's whole process tree."""

import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

MEMORY_INTERVAL_S = 0.1
DISK_INTERVAL_S = 0.5
TAIL_LINE_COUNT = 8
MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Measurement:
    command: list[str]
    exit_code: int
    wall_s: float
    cpu_s: float
    peak_memory_bytes: int
    peak_disk_bytes: int
    output_tail: str


def measure_disk_usage(directories: Iterable[Path]) -> int:
    """Return the disk usage of `directories`. A file with several hard links counts once."""
    sizes = {}
    for directory in directories:
        for parent, _, names in os.walk(directory):
            for name in names:
                with suppress(FileNotFoundError):
                    status = Path(parent, name).lstat()
                    sizes[status.st_dev, status.st_ino] = status.st_blocks * 512
    return sum(sizes.values())


def measure_resident_bytes(root: psutil.Process) -> int:
    total = 0
    with suppress(psutil.Error):
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.Error):
                total += process.memory_info().rss
    return total


class _ResourceSampler(threading.Thread):
    def __init__(self, pid: int, directories: Sequence[Path]) -> None:
        super().__init__(daemon=True)
        self._root, self._directories, self._stop_event = psutil.Process(pid), directories, threading.Event()
        self.peak_memory_bytes = self.peak_disk_bytes = 0

    def run(self) -> None:
        next_disk_sample_time = 0.0
        while not self._stop_event.wait(MEMORY_INTERVAL_S):
            self.peak_memory_bytes = max(self.peak_memory_bytes, measure_resident_bytes(self._root))
            if time.monotonic() >= next_disk_sample_time:
                self.peak_disk_bytes = max(self.peak_disk_bytes, measure_disk_usage(self._directories))
                next_disk_sample_time = time.monotonic() + DISK_INTERVAL_S

    def stop_sampling(self) -> None:
        self._stop_event.set()
        self.join()
        self.peak_disk_bytes = max(self.peak_disk_bytes, measure_disk_usage(self._directories))


def measure_command(
    command: Sequence[str], directories: Sequence[Path], env: Mapping[str, str] | None = None, cwd: Path | None = None
) -> Measurement:
    """Run `command` and return its Measurement, including the disk usage of `directories` during the run."""
    os.sync()  # Flush pending disk writes, so that the previous command's writes are not included in the duration.
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        start_time = time.perf_counter()
        with subprocess.Popen(
            command, env=env, cwd=cwd, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT
        ) as process:
            sampler = _ResourceSampler(process.pid, directories)
            sampler.start()
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        wall_s = time.perf_counter() - start_time
        sampler.stop_sampling()
        output.seek(0)
        tail = "".join(deque(output, TAIL_LINE_COUNT))
    # ru_maxrss captures memory peaks between samples. A child process inherits its parent's ru_maxrss, so the value is
    # valid only if it exceeds the parent's.
    exceeds_parent_peak = usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Measurement(
        command=list(command),
        exit_code=process.returncode,
        wall_s=round(wall_s, 3),
        cpu_s=round(usage.ru_utime + usage.ru_stime, 3),
        peak_memory_bytes=max(sampler.peak_memory_bytes, usage.ru_maxrss * MAXRSS_UNIT if exceeds_parent_peak else 0),
        peak_disk_bytes=sampler.peak_disk_bytes,
        output_tail=tail,
    )
