"""The Dagster code location."""

import dagster as dg

from rfb_assets.defs.builder import build_all_definitions
from rfb_assets.settings import Settings


@dg.definitions
def defs() -> dg.Definitions:
    return build_all_definitions(Settings.load())
