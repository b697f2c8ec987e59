"""The layout of the data directory."""

import logging
import stat
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from rfb_assets.errors import RfbError
from rfb_assets.month import MONTH_PATTERN, Month
from rfb_assets.storage.checksums import ChecksumCache

log = logging.getLogger(__name__)

OWNER_ONLY_MODE = stat.S_IRWXU

# The streets of the row versions. They stay out of gold/, because a later month may make any of them private.
STREETS = "ruas_versoes"


def get_partition_name(month: Month) -> str:
    return f"mes_referencia={month}"


def list_months(directory: Path, suffix: str = "") -> list[Month]:
    """Return the months that have an entry named `YYYY-MM<suffix>` in `directory`, oldest first."""
    names = (path.name.removesuffix(suffix) for path in directory.glob(f"*{suffix}"))
    return sorted(Month(name) for name in names if MONTH_PATTERN.fullmatch(name))


def make_private(directory: Path) -> None:
    # on Windows, the mode passed to mkdir sets an ACL, whereas chmod does not
    directory.mkdir(OWNER_ONLY_MODE, parents=True, exist_ok=True)
    if sys.platform != "win32" and directory.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        try:
            directory.chmod(OWNER_ONLY_MODE)
        except OSError as error:
            log.warning(
                "%s contains personal data, and could not be restricted to its owner: %s.", directory, error.strerror
            )


@dataclass(frozen=True)
class DataPaths:
    root: Path

    @cached_property
    def checksum_cache(self) -> ChecksumCache:
        return ChecksumCache(self.root, self.checksums)

    def __reduce__(self) -> tuple[type[DataPaths], tuple[Path]]:
        """Omit `checksum_cache`, whose lock cannot be pickled."""
        return DataPaths, (self.root,)

    def create(self) -> None:
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            # These directories contain the data that gold masks: persons' addresses, CPFs, phone numbers and e-mail
            # addresses.
            make_private(self.raw)
            if sys.platform != "win32":  # on Windows a released table would inherit the build directory's ACL
                make_private(self.builds)
            for directory in filter(Path.exists, (self.dagster_home, self.restricted, self.history / STREETS)):
                make_private(directory)
        except OSError as error:
            raise RfbError(
                f"Cannot create {self.root}: {error.strerror}. Set RAIZ_DADOS to a writable directory."
            ) from error

    @property
    def raw(self) -> Path:
        return self.root / "raw"

    def get_rfb_partition(self, entity: str, month: Month) -> Path:
        return self.raw / "rfb" / entity / get_partition_name(month)

    def get_bd_partition(self, table: str, month: Month) -> Path:
        return self.raw / "bd" / table / get_partition_name(month)

    def get_rejects_directory(self, entity: str, month: Month) -> Path:
        return self.raw / "_rejeitos" / entity / get_partition_name(month)

    @property
    def manifests(self) -> Path:
        return self.raw / "_manifestos"

    def get_manifest_path(self, month: Month) -> Path:
        return self.manifests / f"{month}.json"

    def get_download_directory(self, month: Month) -> Path:
        return self.raw / "_baixados" / month

    def get_staging_directory(self, month: Month) -> Path:
        """Return the directory for converted files of `month` that have not passed their blocking checks yet."""
        return self.raw / "_preparo" / month

    @property
    def builds(self) -> Path:
        return self.root / "_builds"

    def get_build_directory(self, month: Month) -> Path:
        return self.builds / month

    @property
    def restricted(self) -> Path:
        return self.root / "_restrito"

    @property
    def releases(self) -> Path:
        return self.root / "_releases"

    @property
    def catalog(self) -> Path:
        return self.releases / "catalogo.json"

    @property
    def catalog_backup(self) -> Path:
        return self.history / "catalogo.json"

    @property
    def checksums(self) -> Path:
        return self.root / "_estado" / "somas.json"

    @property
    def derived(self) -> Path:
        return self.root / "_derivados"

    @property
    def history(self) -> Path:
        return self.root / "_historico"

    @property
    def gold(self) -> Path:
        return self.root / "gold"

    @property
    def warehouse(self) -> Path:
        return self.root / "warehouse.duckdb"

    @property
    def warehouse_signature(self) -> Path:
        return self.root / "_estado" / "warehouse.txt"

    def get_report_path(self, month: Month) -> Path:
        return self.root / "relatorios" / f"{month}.html"

    def get_alert_reports_directory(self, watchlist_name: str) -> Path:
        return self.root / "relatorios" / "alertas" / watchlist_name

    @property
    def watchlists(self) -> Path:
        return self.root / "_listas"

    @property
    def secrets_directory(self) -> Path:
        return self.root / "_estado" / "segredos"

    @property
    def attempts(self) -> Path:
        return self.root / "_estado" / "tentativas"

    @property
    def locks(self) -> Path:
        return self.root / "_estado" / "travas"

    @property
    def dagster_home(self) -> Path:
        return self.root / "_dagster"
