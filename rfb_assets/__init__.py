"""Brazil's CNPJ registry as checked Parquet tables. `rfb_assets.open()` queries them from Python."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from os import PathLike

    from rfb_assets.registry import Registry


def open(folder: str | PathLike[str] | None = None, **settings: Any) -> Registry:
    """Return the registry in `folder`: a data directory or an s3:// URL, which defaults to RAIZ_DADOS.

    Any other setting may be given by its name in lower case, such as `duckdb_threads=2`.
    """
    from rfb_assets.registry import Registry  # imported lazily, because every command imports this package

    return Registry(folder, **settings)
