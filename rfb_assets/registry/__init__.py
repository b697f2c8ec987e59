"""The Python API: what `rfb_assets.open()` returns, and what its methods return and raise."""

from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.registry.methods import Registry
from rfb_assets.registry.table import Table

__all__ = ["AnswerError", "Code", "Registry", "Table"]
