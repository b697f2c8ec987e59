"""Logging configuration for spawned processes, which do not inherit that of their parent."""

import logging


def log_to_stderr() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("rfb_assets").setLevel(logging.INFO)
