"""Run dbt for one month in its build directory, and cache the results of the nodes that pass."""
