"""Store or replicate the data directory in an S3-compatible bucket."""
