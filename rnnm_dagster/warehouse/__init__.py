"""Where results are kept: table declarations, DuckDB, the cache and publishing."""
