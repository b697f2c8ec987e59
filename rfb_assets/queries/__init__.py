"""Queries on released gold. `definitions.py` registers them."""
