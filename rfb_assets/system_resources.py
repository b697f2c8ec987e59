"""The CPU and memory limits of this process, including those of its container."""

import math
import os
from pathlib import Path

import psutil

CGROUP_DIRECTORY = Path("/sys/fs/cgroup")
# Memory reserved for Dagster, dbt, the operating system, and DuckDB's allocations outside its memory limit.
RESERVED_MEMORY_BYTES = 2 * 10**9


def _read_cgroup_limits(*file_names: str) -> list[int]:
    """Return the integers in those cgroup `file_names` that exist. "max" and -1 mean unlimited, and are omitted."""
    tokens = [
        token
        for name in file_names
        if (CGROUP_DIRECTORY / name).is_file()
        for token in (CGROUP_DIRECTORY / name).read_text().split()
    ]
    return [int(token) for token in tokens if token.isdigit()]


def get_cpu_count() -> int:
    visible_cpu_count = os.process_cpu_count() or 1
    match _read_cgroup_limits("cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"):
        case [quota, period]:
            return min(visible_cpu_count, math.ceil(quota / period))
        case _:
            return visible_cpu_count


def get_memory_limit() -> int:
    return min([psutil.virtual_memory().total, *_read_cgroup_limits("memory.max", "memory/memory.limit_in_bytes")])


def get_default_duckdb_memory_limit() -> int:
    total_bytes = get_memory_limit()
    return int(max(total_bytes / 4, (total_bytes - RESERVED_MEMORY_BYTES) * 0.7))
