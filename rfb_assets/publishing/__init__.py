"""Publishing gold to PostgreSQL, MotherDuck or a DuckDB file."""
