"""Benchmarks on a synthetic month. Run `python -m bench --help`."""
