"""Repair and migrate a writable data directory before a command uses it."""

from itertools import filterfalse

from rfb_assets.storage.catalog import Catalog
from rfb_assets.storage.files import is_read_only, make_read_only, skip_if_disk_full
from rfb_assets.storage.gold import GoldSnapshot
from rfb_assets.storage.gold_mirror import refresh_mirror
from rfb_assets.storage.integrity import get_expected_checksums
from rfb_assets.storage.locks import lock_catalog
from rfb_assets.storage.migrations import add_missing_checksums
from rfb_assets.storage.paths import DataPaths


def repair_data_directory(data_paths: DataPaths) -> None:
    data_paths.create()
    catalog = Catalog.read(data_paths)
    local_checksums = {
        path: checksum for path, checksum in get_expected_checksums(data_paths, catalog).items() if path.exists()
    }
    for path in filterfalse(is_read_only, local_checksums):
        make_read_only(path)
    # Populate the checksum cache, because copying the data directory invalidates the cache entries.
    GoldSnapshot(data_paths, catalog).find_corrupt_files()
    if (
        not all(local_checksums.values())
        or catalog.differs_from_backup(data_paths)
        or data_paths.checksum_cache.is_dirty
    ):
        with skip_if_disk_full("the checksum cache"), lock_catalog(data_paths):
            catalog = Catalog.read(data_paths)
            if add_missing_checksums(data_paths, catalog) or catalog.differs_from_backup(data_paths):
                catalog.write(data_paths)
            data_paths.checksum_cache.save()
    refresh_mirror(data_paths)
