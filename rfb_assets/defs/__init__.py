"""The Dagster layer: assets, checks, resources, jobs and sensors."""

# This import must precede pyarrow and duckdb, which load the system's libstdc++. That version can be too old for
# conda's SQLite.
import sqlite3  # noqa: F401
