"""Convert source zips and CSV files to raw Parquet."""
