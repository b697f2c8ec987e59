"""The build cache of a month: the output files, and the result and cache key of each model and test that passed."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

import pyarrow.parquet as pq
from pydantic import Field

from rfb_assets.dbt_runner.dag import DagNode, include_descendants, load_nodes
from rfb_assets.dbt_runner.database import DATABASE_FILE
from rfb_assets.errors import RfbError
from rfb_assets.month import Month
from rfb_assets.storage.audit_trail import Sample
from rfb_assets.storage.documents import StoredDocument, StoredModel
from rfb_assets.storage.files import compute_digest, flush_file, get_file_signature, list_files, remove_path
from rfb_assets.storage.paths import DataPaths

CACHE_FILE = "_aprovados.json"


class NodeResult(StoredModel):
    status: Literal["success", "pass", "warn", "fail", "error", "skipped"]
    failure_count: int = Field(default=0, alias="failures")
    seconds: float = 0
    message: str = ""
    row_count: int | None = Field(default=None, alias="rows")
    key: str = ""
    # The signature of the node's files. A later change to any of those files invalidates the result.
    signature: str = Field(default="", alias="stamp")

    @property
    def passed(self) -> bool:
        return self.status in ("success", "pass", "warn")


class BuildCacheDocument(StoredDocument):
    results: dict[str, NodeResult] = Field(default={}, alias="aprovados")


class BuildCache:
    """The results in `path` that are valid for `keys`; None accepts any key. Writing requires the month lock."""

    def __init__(self, path: Path, keys: Mapping[str, str] | None = None) -> None:
        self.path, self.keys = path, keys or {}
        self.database_path, self.sample_directory = path / DATABASE_FILE, path / "_amostras"
        self.cached_results: dict[str, NodeResult] = {}
        with suppress(RfbError):  # a corrupt cache file counts as empty
            self.cached_results = (BuildCacheDocument.load(path / CACHE_FILE) or BuildCacheDocument()).results
        self._discard_results(node.id for node in load_nodes().values() if not self._has_valid_result(node))

    def invalidate(self, node_ids: Iterable[str]) -> None:
        """Invalidate `node_ids` and their descendants, and delete all files without a cached result.

        Files are deleted, never overwritten, because a release may have a hard link to them.
        """
        self._discard_results(node_ids)
        BuildCacheDocument(results=self.cached_results).save(self.path / CACHE_FILE)
        self.sample_directory.mkdir(exist_ok=True)
        valid_paths = {
            *(self.path / CACHE_FILE, self.sample_directory),
            *(path for node_id in self.cached_results for path in self._get_output_paths(load_nodes()[node_id])),
            *(self.path.glob(f"{DATABASE_FILE}*") if self.cached_results else ()),
        }
        for path in {*self.path.iterdir(), *self.sample_directory.iterdir()} - valid_paths:
            remove_path(path)

    def record_result(self, node: DagNode, result: NodeResult) -> None:
        """Cache `result` if it passed, with the key, file signature and row count of `node`."""
        if result.passed:
            if not node.is_test and (files := self.get_paths(node)):
                result.row_count = sum(pq.read_metadata(file).num_rows for file in files)
                # Call fsync while dbt is still running, so that the release step does not block on disk I/O.
                for file in files if node.is_gold else ():
                    flush_file(file)
            result.key, result.signature = self.keys[node.id], self._compute_signature(node)
            self.cached_results[node.id] = result
            BuildCacheDocument(results=self.cached_results).save(self.path / CACHE_FILE)

    def get_path(self, node: DagNode) -> Path:
        return (self.sample_directory if node.is_test else self.path) / f"{node.name}.parquet"

    def get_paths(self, node: DagNode) -> list[Path]:
        """Return the files of `node`: the output of a model, or the sample of failing rows of a test."""
        return [file for path in self._get_output_paths(node) for file in list_files(path)]

    def read_sample(self, test: DagNode) -> Sample:
        return [row for file in self.get_paths(test) for row in pq.ParquetFile(file).read().to_pylist()]

    def _get_output_paths(self, node: DagNode) -> list[Path]:
        return [self.get_path(node), self.get_path(node).with_suffix("")]

    def _compute_signature(self, node: DagNode) -> str:
        return compute_digest(
            [(file.name, get_file_signature(file)) for file in self.get_paths(node)], self.database_path.exists()
        )

    def _has_valid_result(self, node: DagNode) -> bool:
        result = self.cached_results.get(node.id)
        return bool(
            result
            and result.key == self.keys.get(node.id, result.key)
            and result.signature == self._compute_signature(node)
        )

    def _discard_results(self, node_ids: Iterable[str]) -> None:
        valid_ids = load_nodes().keys() - include_descendants(node_ids)
        self.cached_results = {
            node_id: result for node_id, result in self.cached_results.items() if node_id in valid_ids
        }


def read_built_models(data_paths: DataPaths, month: Month) -> dict[str, int | None]:
    """Return the row count of each model and seed in the month's build, or None if it has no file. Takes no lock."""
    results = BuildCache(data_paths.get_build_directory(month)).cached_results
    return {
        node.name: results[node.id].row_count
        for node in load_nodes().values()
        if node.id in results and not node.is_test
    }
