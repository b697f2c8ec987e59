"""Write a query result as CSV, JSON Lines, Parquet or xlsx."""
